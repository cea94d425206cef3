# A neural extractor in place of the default one. For a published net, export it to ONNX and set the five lines
# below to what it was trained on. small_net.py wrote this one. It needs the `onnx` extra.
version: 1
include: heart_rate

nodes:
  crop:
    type: face_crop
    size: 36
    inputs: {frame: camera.frame, face: face.face, sample: roi.sample}
  window:
    inputs: {sample: crop.sample}
  pulse:
    type: onnx
    model: small_net.onnx
    layout: NCTHW
    scaling: difference
    frames: 128
    output: slope
    inputs: {window: window.window}
