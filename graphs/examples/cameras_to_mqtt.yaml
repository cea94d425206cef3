# Two cameras to an MQTT broker, where Home Assistant finds them. Their addresses, which hold passwords, come from
# the environment:
#   DOOR_CAMERA=rtsp://... DESK_CAMERA=rtsp://... rppg-engine run examples/cameras_to_mqtt
version: 1
include: heart_rate

sources:
  door: ${DOOR_CAMERA}
  desk: ${DESK_CAMERA}

nodes:
  mqtt:
    type: mqtt
    host: 127.0.0.1
    inputs: {records: record.records}
