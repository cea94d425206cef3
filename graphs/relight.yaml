# The same video with another pulse in it: rppg-engine run relight -i in.mp4 -o out.mp4 --set relight.bpm=120
# Either end may be an rtsp:// address.
version: 1

nodes:
  camera:
    type: video
    audio: true
  face:
    type: face_tracker
    max_faces: 16
    inputs: {frame: camera.frame}
  relight:
    type: relight
    inputs: {frame: camera.frame, face: face.face}
  readout:
    type: terminal
    inputs: {progress: relight.frame}
  output:
    type: video_writer
    inputs: {frame: relight.frame}
