# Heart rate from the skin colours that send_traces publishes. -i takes its address, with #NAME for one of several.
version: 1

nodes:
  traces:
    type: zeromq_subscribe
  window:
    type: sliding_window
    inputs: {sample: traces.sample}
  pulse:
    type: extractor
    inputs: {window: window.window}
  rate:
    type: heart_rate
    inputs: {pulse: pulse.pulse, window: window.window}
  record:
    type: record
    inputs: {heart_rate: rate.heart_rate}
  readout:
    type: terminal
    inputs: {records: record.records}
  output:
    type: record_writer
    inputs: {records: record.records}
