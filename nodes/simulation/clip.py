"""A rendered scene, or real video with an implanted pulse, as a file with its truth beside it."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from numpy.typing import NDArray

from rppg_engine.engine import UsageError
from rppg_engine.engine.files.output import Output
from rppg_engine.nodes.pulse.recorded import Recording
from rppg_engine.nodes.simulation.implant import DITHER, Blood, SkinChart, charted_frames, implant
from rppg_engine.nodes.simulation.portrait import load_portrait
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.nodes.simulation.scene import Scene, Subject
from rppg_engine.nodes.simulation.sensor import Sensor
from rppg_engine.nodes.simulation.skin import tone_of
from rppg_engine.nodes.video.files import VideoFile

TRUTH_VERSION = 1
VIDEO_SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".webm")
DEFAULT_CRF = 0
"""H.264 is then lossless, as the public data sets are. Loss takes much of the pulse out of a small face."""
_TRUTH_HZ = 60
_TIME_BASE = Fraction(1, 60_000)


class Codec(NamedTuple):
    encoder: str
    pixels: str
    options: dict[str, str]
    """`{crf}` stands for the quality."""


CODECS = {
    "h264": Codec("libx264", "yuv420p", {"crf": "{crf}", "preset": "superfast"}),
    "hevc": Codec(
        "libx265",
        "yuv420p",
        {"crf": "{crf}", "preset": "superfast", "x265-params": "log-level=none:pools=none:frame-threads=1"},
    ),
    "vp8": Codec("libvpx", "yuv420p", {"crf": "{crf}", "b": "100M", "deadline": "realtime", "cpu-used": "4"}),
    "vp9": Codec("libvpx-vp9", "yuv420p", {"crf": "{crf}", "b": "0", "deadline": "realtime", "cpu-used": "8"}),
    "mjpeg": Codec("mjpeg", "yuvj420p", {"qmin": "2", "qmax": "2"}),
    "lossless": Codec("libx264", "yuv444p", {"qp": "0", "preset": "ultrafast"}),
}


def truth_path(video: Path) -> Path:
    return video.with_suffix(".truth.json")


def write_clip(path: Path, scene: Scene, codec: str = "h264", crf: int = DEFAULT_CRF) -> Path:
    """Render `scene` to `path`, and write its truth to `truth_path(path)`."""
    settings = {field.name: getattr(scene, field.name) for field in dataclasses.fields(scene)}
    settings |= {"trajectory": scene.trajectory and scene.trajectory.name, "codec": codec, "crf": crf}
    subjects = [
        _subject_truth(subject, load_portrait(subject.portrait).tone, scene.seconds)
        for subject in settings.pop("subjects")
    ]
    with _truth_of(path, scene.subjects) as truth:
        write_video(path, Renderer(scene).frames(), scene.fps, codec, crf)
        truth |= {"scene": settings, "subjects": subjects}
    return path


def write_implanted(
    path: Path, footage: Path, subject: Subject, codec: str = "h264", crf: int = DEFAULT_CRF, seed: int = 0
) -> Path:
    """Write the real video `footage` with `subject`'s pulse on every face, and its truth to `truth_path(path)`."""
    with VideoFile(footage) as video:
        fps = video.frame_rate()
    tones: list[float] = []
    seconds = 0.0

    def frames() -> Iterator[tuple[float, NDArray[np.uint8], dict[int, SkinChart]]]:
        nonlocal seconds
        for time, rgb, charts in charted_frames(footage):
            if isinstance(subject.pulse, Recording) and subject.pulse.seconds < time - 1 / fps:
                raise UsageError(f"the PPG lasts {subject.pulse.seconds:.2f} s, and {footage} is longer")
            tones.extend(tone_of(chart.colour) for chart in charts.values())
            seconds = time + 1 / fps
            yield time, rgb, charts
        if not tones:
            raise UsageError(f"{footage}: found no face to give a pulse")

    blood = Blood(subject.pulse or np.zeros_like, subject.strength, np.random.default_rng(seed), subject.recoil)
    # Cameras and phones code with more care than the preset that keeps rendering quick.
    preset = {"preset": "medium"} if codec == "h264" and crf else {}
    with _truth_of(path, [subject]) as truth:
        write_video(path, implant(frames(), blood, Sensor(DITHER, seed=seed)), fps, codec, crf, private=True, **preset)
        settings = {"seconds": seconds, "fps": fps, "seed": seed, "codec": codec, "crf": crf}
        painted = _subject_truth(subject, float(np.median(tones)), seconds) | {"colour": blood.colour.round(3).tolist()}
        truth |= {"footage": footage.name, "scene": settings, "subjects": [painted]}
    return path


@contextmanager
def _truth_of(path: Path, subjects: Sequence[Subject]) -> Iterator[dict[str, Any]]:
    """A truth to fill while the video `path` is written."""
    # The truth is written last, so a video that is newer than it came from somewhere else.
    if path.exists() and not (truth_path(path).exists() and truth_path(path).stat().st_mtime >= path.stat().st_mtime):
        raise UsageError(f"{path} exists and is not a rendered clip; choose another name, or delete it")
    with Output(truth_path(path), private=False) as truth_file:
        _refuse_changing_a_shared_truth(path, subjects)
        truth: dict[str, Any] = {"version": TRUTH_VERSION}
        yield truth
        truth_file.draft.write_text(json.dumps(truth) + "\n", encoding="utf-8")


def _refuse_changing_a_shared_truth(path: Path, subjects: Sequence[Subject]) -> None:
    """Videos whose names differ only in the extension have one truth file."""
    others = [other for other in map(path.with_suffix, VIDEO_SUFFIXES) if other != path and other.exists()]
    if not others:
        return
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):  # Then there is no truth to lose.
        old = json.loads(truth_path(path).read_bytes())
        pulses = [_subject_truth(each, 0.0, old["scene"]["seconds"])["ppg"] for each in subjects]
        if pulses != [each["ppg"] for each in old["subjects"]]:
            raise UsageError(f"{truth_path(path)} is the truth of {others[0]}, with another pulse; choose another name")


def write_video(
    path: Path,
    frames: Iterable[tuple[float, NDArray[np.uint8]]],
    fps: float = 30.0,
    codec: str = "h264",
    crf: int = DEFAULT_CRF,
    *,
    private: bool = False,
    **encoder_options: str,
) -> Path:
    """Encode RGB `frames` at their own times, by `crf` or by a bit rate such as `b="600k"`.

    The file takes its name only when it is whole.
    """
    encoder, pixels, options = CODECS[codec]
    if "b" in encoder_options:
        options = {name: value for name, value in options.items() if name != "crf"}
    elif codec == "h264" and crf == 0:
        options = CODECS["lossless"].options
    try:
        with (
            Output(path, private=private) as output,
            av.open(str(output.draft.absolute()), "w", options={"fflags": "+bitexact"}) as container,
        ):
            stream: Any = container.add_stream(
                encoder,
                Fraction(fps).limit_denominator(1001),
                {name: value.format(crf=crf) for name, value in options.items()} | encoder_options,
            )
            context = stream.codec_context
            context.pix_fmt, context.time_base, context.thread_count = pixels, _TIME_BASE, 1
            context.colorspace = Colorspace.ITU601
            context.color_range = ColorRange.JPEG if codec == "mjpeg" else ColorRange.MPEG
            for time, rgb in frames:
                if not context.is_open:
                    # Subsampled colour needs even sides.
                    context.height, context.width = (side // 2 * 2 for side in rgb.shape[:2])
                frame = av.VideoFrame.from_ndarray(rgb[: context.height, : context.width], format="rgb24")
                frame.pts, frame.time_base = round(time / _TIME_BASE), _TIME_BASE
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    except (av.FFmpegError, ValueError) as error:
        raise UsageError(f"{path}: cannot write {codec} under this extension; .mkv takes any codec ({error})") from None
    return path


def _subject_truth(subject: Subject, tone: float, seconds: float) -> dict[str, Any]:
    times = np.arange(round(seconds * _TRUTH_HZ) + 1) / _TRUTH_HZ
    pulse = subject.pulse
    return {
        "portrait": subject.portrait.name if subject.portrait else None,
        "skin_tone": round(tone, 1),
        "strength": subject.strength,
        "rhythm": dataclasses.asdict(pulse) if isinstance(pulse, Rhythm) else None,
        "rate_hz": _TRUTH_HZ,
        "ppg": pulse(times).round(3).tolist() if pulse else None,
        "beats": pulse.beats(times).round(4).tolist() if isinstance(pulse, Rhythm) else None,
        "breath": subject.breath(times).round(3).tolist() if subject.breath else None,
    }
