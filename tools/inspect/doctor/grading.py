"""What a survey says about a camera. Only the pulse itself is proof; the other findings say where to look."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from rppg_engine.nodes.records.statuses import Status
from rppg_engine.tools.inspect.doctor import Finding, Grade
from rppg_engine.tools.inspect.doctor.survey import GOOD_SHARE, Survey
from rppg_engine.tools.running.advice import explain

# Each pair is the least that is usable, and the least that is good.
FPS = (8, 15)
BITS_PER_PIXEL = (0.02, 0.1)
FACE_PIXELS = (24, 80)
SKIN_GREEN = (15, 50)
READINGS_SHARE = (0.01, GOOD_SHARE)
MOST_CLIPPED = 0.1


def grade_survey(survey: Survey) -> list[Finding]:
    findings = list(_findings(survey))
    if findings[-1].grade == "FAIL":
        return findings
    # A pulse came through, so nothing else is fatal.
    return [each._replace(grade="weak") if each.grade == "FAIL" else each for each in findings]


def _findings(survey: Survey) -> Iterator[Finding]:
    if len(survey.times) < 2:
        yield Finding("video", "FAIL", "no frames came", "Check the address, and set a keyframe each second.")
        return
    fps = survey.fps()
    figure = f"{fps:.1f} fps, longest pause {1000 * np.diff(survey.times).max():.0f} ms"
    remedy = "Set 20 to 30 fps, and add light so that the camera does not slow its shutter."
    yield Finding("frame rate", _grade(fps, FPS), figure, remedy)
    if survey.bits_per_second:
        width, height = survey.size
        density = survey.bits_per_second / fps / width / height
        figure = f"{survey.bits_per_second / 1e6:.2f} Mb/s at {width}x{height}, {density:.2f} bits a pixel"
        needed = BITS_PER_PIXEL[1] * fps * width * height / 1e6
        remedy = f"Compression erases the pulse: set a constant {needed:.1f} Mb/s or more, and no smart codec."
        yield Finding("bit rate", _grade(density, BITS_PER_PIXEL), figure, remedy)
    if lost := sum(survey.counters[name] for name in ("frames_damaged", "frames_stale", "shed_keyframe_jump")):
        yield Finding("delivery", "weak", f"{lost} frames damaged or late", "Use a cable, and RTSP over TCP.")
    if not survey.colours:
        yield Finding("face size", "FAIL", "no face with bare skin in view", explain(Status.NO_FACE).remedy)
        return
    face = float(np.median(survey.widths))
    figure = f"{face:.0f} px wide, in {len(survey.widths) / len(survey.times):.0%} of frames"
    yield Finding("face size", _grade(face, FACE_PIXELS), figure, explain(Status.FACE_TOO_SMALL).remedy)
    yield _light(survey)
    yield _pulse(survey)


def _grade(value: float, limits: tuple[float, float]) -> Grade:
    return "ok" if value >= limits[1] else "weak" if value >= limits[0] else "FAIL"


def _light(survey: Survey) -> Finding:
    colour, clipped = np.median(survey.colours, axis=0), float(np.median(survey.clipped))
    figure = f"skin at {colour[1]:.0f} of 255 in green, {clipped:.0%} burnt out"
    if np.ptp(colour) < 2:
        return Finding("light", "FAIL", "the picture has no colour", "Turn night vision off, and add white light.")
    if clipped > MOST_CLIPPED:
        return Finding("light", "weak", figure, "Lower the exposure, or soften the light.")
    return Finding("light", _grade(colour[1], SKIN_GREEN), figure, "Add steady light from the front.")


def _pulse(survey: Survey) -> Finding:
    windows = survey.windows()
    seconds = {row["t"] for row in windows}
    if not seconds:
        return Finding("pulse", "FAIL", "no face stayed for a whole window", "Watch for longer, with --seconds.")
    readings = [row for row in windows if row["status"] == Status.OK]
    share = survey.share_read()
    figure = f"a reading in {share:.0%} of {len(seconds)} windows"
    if readings:
        figure += f", median {np.median([row['hr_bpm'] for row in readings]):.0f} bpm"
    causes = Counter(row["status"] for row in windows if row["status"] != Status.OK)
    advice = explain(max(causes, key=causes.__getitem__, default="ok"))
    return Finding("pulse", _grade(share, READINGS_SHARE), figure, f"{advice.why}. {advice.remedy}")
