# The video with the measured skin, the patches and the readings drawn on it:
#   rppg-engine run graphs/examples/overlay.yaml -i in.mp4 -o out.mp4
version: 1
include: traces

nodes:
  pulse:
    type: extractor
    inputs: {window: window.window}
  rate:
    type: heart_rate
    inputs: {pulse: pulse.pulse, window: window.window}
  record:
    type: record
    inputs: {heart_rate: rate.heart_rate}
  overlay:
    type: overlay
    inputs: {frame: camera.frame, face: face.face, skin: skin.skin, records: record.records}
  readout:
    type: terminal
    inputs: {records: record.records}
  output:
    type: video_writer
    crf: 20
    inputs: {frame: overlay.frame}
