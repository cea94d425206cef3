# Heart rate, its variability and the breathing rate for each face, once a second.
version: 1
include: traces

nodes:
  pulse:
    type: extractor
    inputs: {window: window.window}
  rate:
    type: heart_rate
    inputs: {pulse: pulse.pulse, window: window.window}
  hrv:
    type: variability
    inputs: {heart_rate: rate.heart_rate}
  breathing:
    type: breathing
    inputs: {heart_rate: rate.heart_rate, window: window.window}
  record:
    type: record
    inputs: {heart_rate: rate.heart_rate, variability: hrv.variability, breathing: breathing.breathing}
  readout:
    type: terminal
    inputs: {records: record.records}
  output:
    type: record_writer
    inputs: {records: record.records}
