"""`rppg-engine simulate`."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rppg_engine.engine import RunError, UsageError

if TYPE_CHECKING:
    from rppg_engine.nodes.simulation.pulses import Recording, Rhythm
    from rppg_engine.nodes.simulation.scene import Step

_CLIP, _SUITE = "One clip", "The suite"
_SUITE_TAKES = ("output", "seconds", "codec", "crf", "seed", "suite", "split", "people")
_LARGEST_SIDE = 4096


def _clip_option(text: str, **limits: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=_CLIP, **limits)


def simulate(
    context: typer.Context,
    output: Annotated[Path, typer.Option("--output", "-o", help="The video to write; with --suite, a folder.")],
    seconds: Annotated[float, typer.Option(min=0.1, max=3600, help="Length of a clip.")] = 20,
    codec: Annotated[Literal["h264", "hevc", "vp9", "mjpeg", "lossless"], typer.Option(help="The codec.")] = "h264",
    crf: Annotated[int, typer.Option(min=0, max=51, help="Compression. 0 keeps the pulse whole; 23 is usual.")] = 0,
    seed: Annotated[int, typer.Option(min=0, help="Fixes motion, noise and loss.")] = 0,
    portrait: Annotated[list[Path] | None, _clip_option("A picture of a face. Repeat for people side by side.")] = None,
    pulse: Annotated[
        list[str] | None, _clip_option("72, a sweep such as 60..90, a CSV of t and ppg, or none. One per person.")
    ] = None,
    harmonics: Annotated[str, _clip_option("Amplitudes from the fundamental up.")] = "1,0.4,0.15",
    variability: Annotated[float, _clip_option("RMS wandering, as a share of the rate.", min=0, max=0.2)] = 0,
    strength: Annotated[float, _clip_option("RMS of the pulse, as a share of green.", min=0, max=0.1)] = 0.002,
    size: Annotated[str, _clip_option("Width and height in pixels.")] = "640x480",
    fps: Annotated[float, _clip_option("Frames per second.", min=1, max=240)] = 30,
    face_width: Annotated[float | None, _clip_option("In pixels.", min=8, max=_LARGEST_SIDE)] = None,
    motion: Annotated[float, _clip_option("0 is a photograph, 1 is lively talk.", min=0, max=2)] = 0.08,
    nod_hz: Annotated[float, _clip_option("A steady nod at this frequency.", min=0, max=10)] = 0,
    light: Annotated[float, _clip_option("Multiplies the pixel values.", min=0, max=4)] = 1,
    flicker: Annotated[float, _clip_option("A lamp's flicker, as a share of the pixel value.", min=0, max=1)] = 0,
    flicker_hz: Annotated[float, _clip_option("The flicker's frequency.", min=0, max=1000)] = 1.4,
    flicker_warmth: Annotated[float, _clip_option("More flicker in red, less in blue.", min=-1, max=1)] = 0,
    step: Annotated[list[str] | None, _clip_option("SECONDS:GAIN for exposure, SECONDS:R,G,B for colour.")] = None,
    grey: Annotated[bool, _clip_option("A camera without colour.")] = False,
    noise: Annotated[float, _clip_option("Sensor noise in 8-bit steps.", min=0, max=50)] = 1.2,
    loss: Annotated[float, _clip_option("The share of frames lost.", min=0, max=0.9)] = 0,
    jitter: Annotated[float, _clip_option("Timing error in frame periods.", min=0, max=0.45)] = 0,
    suite: Annotated[
        Path | None, typer.Option(help="Render the test suite from this folder of portraits.", rich_help_panel=_SUITE)
    ] = None,
    split: Annotated[
        Literal["held-out", "tuning"], typer.Option(help="Whose portraits to use.", rich_help_panel=_SUITE)
    ] = "held-out",
    people: Annotated[
        int | None, typer.Option(min=1, help="Use only the first so many.", rich_help_panel=_SUITE)
    ] = None,
) -> None:
    """Render video of a portrait with a known pulse, and write the truth beside it."""
    for option in context.command.params:
        value, flag = context.params[option.name or ""], option.opts[0]
        if isinstance(value, float) and math.isnan(value):
            raise UsageError(f"{flag} is not a number")
        if suite and option.name not in _SUITE_TAKES and value not in (option.default, ()):
            raise UsageError(f"{flag} does not apply to --suite, which sets its own scenes")
    if suite:
        _write_suite(suite, split, people, output, seconds, codec, crf, seed)
        return

    from rppg_engine.nodes.simulation.clip import truth_path, write_clip
    from rppg_engine.nodes.simulation.scene import Scene, Subject

    pulses = pulse or ["72"] * len(portrait or [None])
    portraits: list[Path | None] = [*portrait] if portrait else [None] * len(pulses)
    if len(portraits) != len(pulses) or len(pulses) > 8:
        raise UsageError("give one --pulse for each --portrait, and at most 8")
    if output.is_dir():
        raise UsageError(f"{output} is a folder; name a video, such as clip.mp4")
    for source in filter(Path.exists, [*(portrait or []), *map(Path, pulses)]):
        if any(path.exists() and path.samefile(source) for path in (output, truth_path(output))):
            raise UsageError(f"{source} is an input and would be overwritten")
    shape = _numbers(harmonics, "--harmonics")
    subjects = (
        Subject(picture, _pulse(text, seconds, shape, variability), strength)
        for picture, text in zip(portraits, pulses, strict=True)
    )
    scene = Scene(
        tuple(subjects),
        seconds=seconds,
        size=_size(size),
        fps=fps,
        face_width=face_width,
        motion=motion,
        nod_hz=nod_hz,
        light=light,
        flicker=flicker,
        flicker_hz=flicker_hz,
        flicker_warmth=flicker_warmth,
        steps=tuple(map(_step, step or [])),
        grey=grey,
        noise=noise,
        loss=loss,
        jitter=jitter,
        seed=seed,
    )
    write_clip(output, scene, codec, crf)
    typer.echo(f"Wrote {output} and {truth_path(output)}", err=True)


def _write_suite(
    faces: Path,
    split: Literal["held-out", "tuning"],
    count: int | None,
    folder: Path,
    seconds: float,
    codec: str,
    crf: int,
    seed: int,
) -> None:
    from rich.console import Console
    from rich.progress import track

    from rppg_engine.training.datasets.portraits import people
    from rppg_engine.training.datasets.suite import plan_suite, render_suite

    if not (entries := plan_suite(people(faces, split)[:count], seconds, seed)):
        raise UsageError(f"{faces}: nobody in it belongs to the {split} split")
    if (folder / "manifest.csv").exists() and not any(folder.glob("*.truth.json")):
        raise UsageError(f"{folder} holds a manifest.csv that is not a rendered suite's; name another folder")
    console = Console(stderr=True)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        clips = render_suite(entries, folder, codec, crf)
        written = list(track(clips, "Rendering", len(entries), console=console, disable=not console.is_terminal))
    except OSError as error:
        raise RunError(f"{folder}: {error.strerror}") from None
    typer.echo(f"Wrote {len(written)} clips and {folder / 'manifest.csv'}", err=True)


def _numbers(text: str, option: str, separator: str = ",") -> tuple[float, ...]:
    parts = text.split(separator)
    if not all(re.fullmatch(r"\s*(\d{1,6}(\.\d+)?|\.\d+)\s*", part) for part in parts):
        raise UsageError(f"{option}: cannot read {text!r}; see --help for the form")
    return tuple(map(float, parts))


def _pulse(text: str, seconds: float, harmonics: tuple[float, ...], variability: float) -> "Rhythm | Recording | None":
    from rppg_engine.nodes.simulation.pulses import Recording, Rhythm

    if text.lower() == "none":
        return None
    if not re.fullmatch(r"[\d.,-]+", text):
        return Recording.read(Path(text))
    rates = _numbers(text, "--pulse", "..")
    if len(rates) > 2 or not all(20 <= rate <= 300 for rate in rates):
        raise UsageError(f"--pulse {text}: give one rate or two, from 20 to 300 bpm")
    if not any(harmonics):
        raise UsageError("--harmonics are all 0; for no pulse, use --pulse none")
    return Rhythm(rates[0], (rates[-1] - rates[0]) / seconds, harmonics, variability)


def _size(text: str) -> tuple[int, int]:
    sides = _numbers(text.lower(), "--size", "x")
    if len(sides) != 2 or any(side % 2 or not 32 <= side <= _LARGEST_SIDE for side in sides):
        raise UsageError(f"--size {text}: give WIDTHxHEIGHT in even numbers from 32 to {_LARGEST_SIDE}")
    return int(sides[0]), int(sides[1])


def _step(text: str) -> "Step":
    from rppg_engine.nodes.simulation.scene import Step

    match _numbers(text.replace(":", ",", 1), "--step") if ":" in text else ():
        case (time, gain):
            return Step(time, (gain, gain, gain))
        case (time, red, green, blue):
            return Step(time, (red, green, blue))
    raise UsageError(f"--step {text}: give SECONDS:GAIN or SECONDS:R,G,B")
