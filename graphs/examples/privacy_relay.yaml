# Republishes a camera with a made-up, wandering pulse in place of each person's own:
#   CAMERA=rtsp://... RELAY=rtsp://127.0.0.1:8554/private rppg-engine run examples/privacy_relay
version: 1
include: relight

sources:
  camera: ${CAMERA}

nodes:
  output:
    path: ${RELAY}
