"""Finding faces and reducing their skin to colour samples."""

NODES: dict[str, str] = {
    "face_tracker": "tracker:FaceTracker",
    "skin_mask": "skin:SkinMask",
    "face_roi": "roi:FaceRoi",
    "face_crop": "crop:FaceCrop",
    "box_roi": "box:BoxRoi",
    "overlay": "overlay:Overlay",
}
