"""Why a record has a value or lacks one, defined once. The docs, the terminal and the live page follow from it.

A status is its own text, so `Skip(Status.GAP)` is `Skip("gap")`. A custom node may give any other reason.
"""

from enum import StrEnum
from typing import Self


class Status(StrEnum):
    """Each entry: the text in a record, its meaning for the docs, and words and a remedy for the person in view."""

    meaning: str
    why: str
    remedy: str

    def __new__(cls, text: str, meaning: str = "", why: str = "", remedy: str = "") -> Self:
        status = str.__new__(cls, text)
        status._value_, status.meaning, status.why, status.remedy = text, meaning, why, remedy
        return status

    OK = "ok", "There is a value", "Measuring"
    WARMING_UP = (
        "warming_up",
        "The window is not full yet",
        "Collecting the first window",
        "Keep still and face the camera for about ten seconds.",
    )

    TOO_SHORT = (
        "too_short",
        "[`measure`](measure.md) only: the face was not seen for long enough",
        "The face was not seen for long enough",
        "A rate takes 10 s, and variability and breathing up to 30 s.",
    )

    # The face
    NO_FACE = (
        "no_face",
        "Nobody is in view",
        "No face in view",
        "Aim the camera at head height, and light the face from the front.",
    )
    FACE_LOST = (
        "face_lost",
        "The [face](faces.md) is hidden or turned away",
        "The face was lost",
        "Turn towards the camera, and keep hands off the face.",
    )
    FACE_TOO_SMALL = (
        "face_too_small",
        "The face has too few pixels",
        "The face is too small",
        "Move closer, zoom in, or use the camera's main stream.",
    )
    OUT_OF_FRAME = (
        "out_of_frame",
        "Too much of the face lies outside the picture",
        "The face is partly out of view",
        "Move it towards the middle of the picture.",
    )
    NO_SKIN = (
        "no_skin",
        "The face shows little bare skin",
        "Too little bare skin",
        "Uncover the forehead and cheeks.",
    )

    # The signal
    LOW_QUALITY = (
        "low_quality",
        "The signal does not support a value",
        "The pulse is too faint to trust",
        "Keep still, add steady light and raise the camera's bit rate.",
    )
    FLICKER = (
        "flicker",
        "The strongest rhythm follows the light",
        "The light flickers at a heart's rate",
        "Turn off screens and dimmed lamps, and lock the exposure.",
    )
    MOTION = (
        "motion",
        "The strongest rhythm follows the head",
        "The head moves in time with the signal",
        "Keep the head still, and fix the camera firmly.",
    )
    IRREGULAR = "irregular", "The beats are too uneven for one value", "The beats are uneven"
    OUT_OF_RANGE = (
        "out_of_range",
        "The rhythm lies outside the rates that are read",
        "The rate is outside the range that is measured",
    )

    # The source and the machine
    LOW_FRAME_RATE = (
        "low_frame_rate",
        "Too few frames arrive to carry this rate",
        "Too few frames arrive",
        "Set 20 to 30 fps, and add light so that the shutter stays fast.",
    )
    GAP = (
        "gap",
        "Frames are missing from the window",
        "Too many frames are missing",
        "Check the network, and shorten the camera's keyframe interval.",
    )
    DISCONNECTED = (
        "disconnected",
        "The camera sends nothing",
        "No video from the camera",
        "It is being retried. Check its power, cable and address.",
    )
    PASSWORD_REFUSED = (
        "password_refused",
        "The camera turns down the login",
        "The camera refused the user name or password",
        "Correct them and start again. Trying on would lock the account; the log has the details.",
    )
    OVERLOADED = (
        "overloaded",
        "The reading would have come later than `max_latency`",
        "This machine is running late",
        "Use fewer cameras, or a lower resolution or frame rate.",
    )

    # Breathing
    NO_BREATHS_SEEN = (
        "no_breaths_seen",
        "`breathing_status` only: no rhythm stands out. It does not mean that the person is not breathing",
        "No breathing rhythm stands out",
        "Keep still and silent, with the shoulders in view.",
    )

    # Blood pressure
    UNINFORMATIVE = (
        "uninformative",
        "`bp_status` only: nothing is known of the person and the pulse adds nothing, so it would be the mean of all",
        "The pulse alone tells nothing of the pressure",
        "With one person in view, set bp.age, bp.sex, bp.height_cm and bp.weight_kg, or calibrate with a cuff.",
    )
    UNDER_AGE = "under_age", "`bp_status` only: `bp.age` is under 18", "No pressure is estimated under the age of 18"
    NO_FOREHEAD = (
        "no_forehead",
        "`bp_status` only: hair, a cap or lost frames leave no usable observation",
        "The forehead is covered",
    )
    SHORT_WINDOW = "short_window", "`bp_status` only: the window is under 4 s", "The window is too short"
    IMPLAUSIBLE = (
        "implausible",
        "`bp_status` only: SBP came out no higher than DBP",
        "The estimate is outside the plausible range",
    )


STATUSES: dict[str, Status] = {status.value: status for status in Status}
