# The graph that the systemd unit runs. ${NAME} comes from secrets.env.
version: 1
include: bp_live

sources:
  bedroom: rtsp://viewer:${CAMERA_PASSWORD}@192.0.2.10/stream1
  study: rtsp://viewer:${CAMERA_PASSWORD}@192.0.2.11/stream1

nodes:
  output:
    keep: 10
  broker:
    type: mqtt
    inputs: {records: record.records}
