# The front end that the other graphs include: from video to a window of skin colours for each face.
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
  window:
    type: sliding_window
    inputs: {sample: roi.sample}
