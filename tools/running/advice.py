"""What a record's status means, in words for the person at the camera."""

from typing import NamedTuple


class Advice(NamedTuple):
    why: str
    remedy: str = ""


_BY_STATUS = {
    "ok": Advice("Measuring"),
    "starting": Advice("Starting"),
    "warming_up": Advice("Collecting the first window", "Keep still and face the camera for about ten seconds."),
    "no_face": Advice("No face in view", "Aim the camera at head height, and light the face from the front."),
    "face_lost": Advice("The face was lost", "Turn towards the camera, and keep hands off the face."),
    "face_too_small": Advice("The face is too small", "Move closer, zoom in, or use the camera's main stream."),
    "out_of_frame": Advice("The face is partly out of view", "Move it towards the middle of the picture."),
    "no_skin": Advice("Too little bare skin", "Uncover the forehead and cheeks."),
    "no_forehead": Advice("The forehead is covered"),
    "implausible": Advice("The estimate is outside the plausible range"),
    "low_quality": Advice(
        "The pulse is too faint to trust",
        "Keep still, add steady light and raise the camera's bit rate.",
    ),
    "low_frame_rate": Advice(
        "Too few frames arrive", "Set 20 to 30 fps, and add light so that the shutter stays fast."
    ),
    "flicker": Advice(
        "The light flickers at a heart's rate", "Turn off screens and dimmed lamps, and lock the exposure."
    ),
    "motion": Advice("The head moves in time with the signal", "Keep the head still, and fix the camera firmly."),
    "out_of_range": Advice("The rate is outside the range that is measured"),
    "gap": Advice("Too many frames are missing", "Check the network, and shorten the camera's keyframe interval."),
    "overloaded": Advice("This machine is running late", "Use fewer cameras, or a lower resolution or frame rate."),
    "disconnected": Advice("No video from the camera", "It is being retried. Check its power, cable and address."),
    "stalled": Advice("No records are arriving", "The source has ended or is being restarted; see the log."),
    "no_records": Advice("This graph gives no records"),
}


def explain(status: str) -> Advice:
    return _BY_STATUS.get(status) or Advice(status.replace("_", " ").capitalize())
