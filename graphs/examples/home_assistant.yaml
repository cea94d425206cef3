# bp_live, with each source a device in Home Assistant. --set broker.host=NAME picks a broker on another machine.
version: 1
include: bp_live

nodes:
  broker:
    type: mqtt
    inputs: {records: record.records}
