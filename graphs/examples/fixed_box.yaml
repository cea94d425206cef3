# Heart rate from a fixed box, by default the whole frame, for skin without a face.
version: 1

nodes:
  camera: {type: video}
  roi: {type: box_roi, inputs: {frame: camera}}
  window: {type: sliding_window, inputs: {sample: roi}}
  pulse: {type: extractor, inputs: {window: window}}
  rate: {type: heart_rate, inputs: {pulse: pulse, window: window}}
  record: {type: record, inputs: {heart_rate: rate}}
  readout: {type: terminal, inputs: {records: record}}
  output: {type: record_writer, inputs: {records: record}}
