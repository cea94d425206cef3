# For the box beside the camera: sends each face's skin colours, and no picture, to receive_traces.
# Beyond loopback, the sender also needs an address, a secret_key and its subscribers.
version: 1

nodes:
  camera:
    type: video
  face:
    type: face_tracker
    inputs: {frame: camera.frame}
  skin:
    type: skin_mask
    inputs: {face: face.face}
  roi:
    type: face_roi
    inputs: {face: face.face, skin: skin.skin}
  sender:
    type: zeromq_publish
    inputs: {value: roi.sample}
