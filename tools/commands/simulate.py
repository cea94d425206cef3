"""`rppg-engine simulate`."""

from os.path import realpath
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

Codec = Literal["h264", "hevc", "vp8", "vp9", "mjpeg", "lossless"]
_CLIP, _SUITE = "One clip", "The suite"
_SUITE_TAKES = ("output", "seconds", "codec", "crf", "seed", "suite", "split", "people", "strength", "face_width")
_INTO_TAKES = ("output", "codec", "crf", "seed", "into", "pulse", "harmonics", "variability", "strength", "recoil")


def _clip_option(text: str, **limits: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=_CLIP, **limits)


def simulate(
    context: typer.Context,
    output: Annotated[Path, typer.Option("--output", "-o", help="The video to write; with --suite, a folder.")],
    seconds: Annotated[float, typer.Option(min=0.1, max=3600, help="Length of a clip.")] = 20,
    codec: Annotated[Codec, typer.Option(help="The codec.")] = "h264",
    crf: Annotated[int, typer.Option(min=0, max=51, help="Compression. 0 keeps the pulse whole; 23 is usual.")] = 0,
    seed: Annotated[int, typer.Option(min=0, help="Fixes motion, noise and loss.")] = 0,
    into: Annotated[Path | None, _clip_option("Real video to implant the pulse into, in place of a portrait.")] = None,
    portrait: Annotated[list[Path] | None, _clip_option("A picture of a face. Repeat for people side by side.")] = None,
    pulse: Annotated[
        list[str] | None, _clip_option("72, a sweep such as 60..90, a CSV of t and ppg, or none. One per person.")
    ] = None,
    harmonics: Annotated[str, _clip_option("Amplitudes from the fundamental up.")] = "1,0.4,0.15",
    variability: Annotated[float, _clip_option("RMS wandering, as a share of the rate.", min=0, max=0.2)] = 0,
    strength: Annotated[
        float | None,
        _clip_option("RMS of the pulse, as a share of green: 0.002, or with --into 0.001 to 0.005.", min=0, max=0.1),
    ] = None,
    recoil: Annotated[float, _clip_option("RMS of the head's move at each beat, in face widths.", min=0, max=0.01)] = 0,
    breathing: Annotated[str | None, _clip_option("Breaths a minute, or a CSV of t and resp.")] = None,
    breath_depth: Annotated[float, _clip_option("RMS of the shoulders' rise, in face widths.", min=0, max=0.1)] = 0.004,
    size: Annotated[str, _clip_option("Width and height in pixels.")] = "640x480",
    fps: Annotated[float, _clip_option("Frames per second.", min=1, max=240)] = 30,
    face_width: Annotated[float | None, _clip_option("In pixels.", min=8, max=4096)] = None,
    motion: Annotated[float, _clip_option("0 is a photograph, 1 is lively talk.", min=0, max=2)] = 0.08,
    motion_from: Annotated[Path | None, _clip_option("A video whose head movement is replayed.")] = None,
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
    """Make video with a known pulse, from a portrait or from real video, and write the truth beside it."""
    from rppg_engine.engine import UsageError
    from rppg_engine.nodes.simulation.clip import truth_path, write_clip
    from rppg_engine.nodes.simulation.scene import Scene, Subject
    from rppg_engine.nodes.simulation.trajectory import Trajectory
    from rppg_engine.tools import simulating
    from rppg_engine.tools.inputs import require

    for option in context.command.params:
        value, flag = context.params.get(option.name or "", option.default), option.opts[0]
        if suite and option.name not in _SUITE_TAKES and value not in (option.default, ()):
            raise UsageError(f"{flag} does not apply to --suite, which sets its own scenes")
        if into and option.name not in _INTO_TAKES and value not in (option.default, ()):
            raise UsageError(f"{flag} does not apply to --into, which keeps the video's own picture and length")
    if suite:
        require(suite)
        simulating.write_suite(suite, split, people, output, seconds, codec, crf, seed, strength, face_width)
        return

    pulses = pulse or ["72"] * len(portrait or [None])
    portraits: list[Path | None] = [*portrait] if portrait else [None] * len(pulses)
    if len(portraits) != len(pulses) or len(pulses) > 8:
        raise UsageError("give one --pulse for each --portrait, and at most 8")
    if output.is_dir():
        raise UsageError(f"{output} is a folder; name a video, such as clip.mp4")
    tables = [Path(text) for text in filter(None, [*pulses, breathing]) if simulating.names_a_table(text)]
    for source in (sources := [*(portrait or []), *filter(None, [into, motion_from]), *tables]):
        for path in (output, truth_path(output)):
            if realpath(path) == realpath(source) or (path.exists() and source.exists() and path.samefile(source)):
                raise UsageError(f"{source} is an input and would be overwritten; -o names the video to write")
    require(sources)
    shape = simulating.parse_numbers(harmonics, "--harmonics")
    if into:
        if len(pulses) > 1:
            raise UsageError("--into takes one --pulse, which every face gets")
        wanted = simulating.parse_pulse(pulses[0], simulating.length_of(into), shape, variability)
        depth = simulating.random_depth(seed) if strength is None else strength
        simulating.implant_into(into, output, Subject(None, wanted, depth, recoil=recoil), codec, crf, seed)
        return
    depth = Subject.strength if strength is None else strength
    breath = None if breathing is None else simulating.parse_breathing(breathing)
    movement: dict[str, Any] = {"recoil": recoil, "breath": breath, "breath_depth": breath_depth}
    subjects = (
        Subject(picture, simulating.parse_pulse(text, seconds, shape, variability), depth, **movement)
        for picture, text in zip(portraits, pulses, strict=True)
    )
    scene = Scene(
        tuple(subjects),
        seconds=seconds,
        size=simulating.parse_size(size),
        fps=fps,
        face_width=face_width,
        motion=motion,
        trajectory=Trajectory.read(motion_from) if motion_from else None,
        nod_hz=nod_hz,
        light=light,
        flicker=flicker,
        flicker_hz=flicker_hz,
        flicker_warmth=flicker_warmth,
        steps=tuple(map(simulating.parse_step, step or [])),
        grey=grey,
        noise=noise,
        loss=loss,
        jitter=jitter,
        seed=seed,
    )
    write_clip(output, scene, codec, crf)
    typer.echo(f"Wrote {output} and {truth_path(output)}", err=True)
