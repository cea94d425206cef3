"""A rendered scene as a video file, with its truth beside it."""

import dataclasses
import json
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from numpy.typing import NDArray

from rppg_engine.engine import UsageError
from rppg_engine.engine.files.output import Output
from rppg_engine.nodes.simulation.portrait import load_portrait
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.nodes.simulation.scene import Scene, Subject

TRUTH_VERSION = 1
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
    "vp9": Codec("libvpx-vp9", "yuv420p", {"crf": "{crf}", "b": "0", "deadline": "realtime", "cpu-used": "8"}),
    "mjpeg": Codec("mjpeg", "yuvj420p", {"qmin": "2", "qmax": "2"}),
    "lossless": Codec("libx264", "yuv444p", {"qp": "0", "preset": "ultrafast"}),
}


def truth_path(video: Path) -> Path:
    return video.with_suffix(".truth.json")


def write_clip(path: Path, scene: Scene, codec: str = "h264", crf: int = DEFAULT_CRF) -> Path:
    """Render `scene` to `path`, and write its truth to `truth_path(path)`."""
    # The truth is written last, so a video that is newer than it came from somewhere else.
    if path.exists() and not (truth_path(path).exists() and truth_path(path).stat().st_mtime >= path.stat().st_mtime):
        raise UsageError(f"{path} exists and is not a rendered clip; choose another name, or delete it")
    settings = {field.name: getattr(scene, field.name) for field in dataclasses.fields(scene)}
    subjects = [_subject_truth(subject, scene.seconds) for subject in settings.pop("subjects")]
    truth = {"version": TRUTH_VERSION, "scene": settings | {"codec": codec, "crf": crf}, "subjects": subjects}
    with Output(truth_path(path), private=False) as truth_file:
        write_video(path, Renderer(scene).frames(), scene.fps, codec, crf)
        truth_file.draft.write_text(json.dumps(truth) + "\n", encoding="utf-8")
    return path


def write_video(
    path: Path,
    frames: Iterable[tuple[float, NDArray[np.uint8]]],
    fps: float = 30.0,
    codec: str = "h264",
    crf: int = DEFAULT_CRF,
    **encoder_options: str,
) -> Path:
    """Encode RGB `frames` at their own times. The file takes its name only when it is whole."""
    encoder, pixels, options = CODECS[codec]
    if codec == "h264" and crf == 0:
        options = CODECS["lossless"].options
    try:
        with (
            Output(path, private=False) as output,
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
                    context.height, context.width, _ = rgb.shape
                frame = av.VideoFrame.from_ndarray(rgb, format="rgb24")
                frame.pts, frame.time_base = round(time / _TIME_BASE), _TIME_BASE
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    except (av.FFmpegError, ValueError) as error:
        raise UsageError(f"{path}: cannot write {codec} under this extension; .mkv takes any codec ({error})") from None
    return path


def _subject_truth(subject: Subject, seconds: float) -> dict[str, Any]:
    times = np.arange(round(seconds * _TRUTH_HZ) + 1) / _TRUTH_HZ
    pulse = subject.pulse
    return {
        "portrait": subject.portrait.name if subject.portrait else None,
        "skin_tone": round(load_portrait(subject.portrait).tone, 1),
        "strength": subject.strength,
        "rhythm": dataclasses.asdict(pulse) if isinstance(pulse, Rhythm) else None,
        "rate_hz": _TRUTH_HZ,
        "ppg": pulse(times).round(3).tolist() if pulse else None,
        "beats": pulse.beats(times).round(4).tolist() if isinstance(pulse, Rhythm) else None,
    }
