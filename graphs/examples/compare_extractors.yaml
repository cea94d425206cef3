# The seven extractors side by side on the same windows. Each record's `label` names its method.
#   rppg-engine run examples/compare_extractors -i face.mp4 -o compared.csv
#   rppg-engine report compared.csv
version: 1
include: traces

nodes:
  green: {type: extractor, method: green, inputs: {window: window}}
  chrom: {type: extractor, method: chrom, inputs: {window: window}}
  pos: {type: extractor, method: pos, inputs: {window: window}}
  pbv: {type: extractor, method: pbv, inputs: {window: window}}
  lgi: {type: extractor, method: lgi, inputs: {window: window}}
  ica: {type: extractor, method: ica, inputs: {window: window}}
  omit: {type: extractor, method: omit, inputs: {window: window}}

  green_rate: {type: heart_rate, inputs: {pulse: green, window: window}}
  chrom_rate: {type: heart_rate, inputs: {pulse: chrom, window: window}}
  pos_rate: {type: heart_rate, inputs: {pulse: pos, window: window}}
  pbv_rate: {type: heart_rate, inputs: {pulse: pbv, window: window}}
  lgi_rate: {type: heart_rate, inputs: {pulse: lgi, window: window}}
  ica_rate: {type: heart_rate, inputs: {pulse: ica, window: window}}
  omit_rate: {type: heart_rate, inputs: {pulse: omit, window: window}}

  # Each record node passes on the records of the one before.
  green_record: {type: record, label: green, inputs: {heart_rate: green_rate}}
  chrom_record: {type: record, label: chrom, inputs: {heart_rate: chrom_rate, records: green_record}}
  pos_record: {type: record, label: pos, inputs: {heart_rate: pos_rate, records: chrom_record}}
  pbv_record: {type: record, label: pbv, inputs: {heart_rate: pbv_rate, records: pos_record}}
  lgi_record: {type: record, label: lgi, inputs: {heart_rate: lgi_rate, records: pbv_record}}
  ica_record: {type: record, label: ica, inputs: {heart_rate: ica_rate, records: lgi_record}}
  omit_record: {type: record, label: omit, inputs: {heart_rate: omit_rate, records: ica_record}}

  readout: {type: terminal, inputs: {records: omit_record}}
  output: {type: record_writer, inputs: {records: omit_record}}
