"""Relighting a whole data set to known pulses. Each target gets a folder of results, and one manifest lists them."""

import mimetypes
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rppg_engine.engine import RunError, UsageError
from rppg_engine.engine.files.output import OutputFolder, write_file
from rppg_engine.nodes.relight import targets
from rppg_engine.nodes.sinks.formats import csv_header, csv_line
from rppg_engine.nodes.video.files import VideoFile
from rppg_engine.tools.inputs import expand_inputs, is_pattern
from rppg_engine.tools.running.batch.files import run_items
from rppg_engine.tools.running.batch.results import Item
from rppg_engine.tools.running.jobs import Job
from rppg_engine.training.datasets.reference import Reference
from rppg_engine.training.datasets.videos import Clip, load_clips

_REFERENCE_HZ = 100
# Without a face nothing is written, and the reference would be untrue.
_LEAST_FACE_SHARE = "0.9"
_CHOSEN_HERE = ("relight.bpm", "relight.waveform", "relight.factor", "output.path")
_COLUMNS = ("video", "reference", "person", "skin_tone", "kind", "target")


class _Target(NamedTuple):
    name: str
    setting: dict[str, str]
    pulse: targets.Target


def augment(
    data: Sequence[str], rates: Sequence[float], waveforms: Sequence[str], settings: Mapping[str, str], folder: Path
) -> None:
    """Finished videos are skipped when this is repeated. One that fails is named, and left out of the manifest."""
    if chosen := [key for key in _CHOSEN_HERE if key in settings]:
        raise UsageError(f"--set {chosen[0]}: give the targets with --bpm and --waveform, and the folder with -o")
    wanted = _targets(rates, [Path(path) for path in expand_inputs(waveforms)])
    clips = list({clip.video.resolve(): clip for text in data for clip in _clips(text)}.values())
    for clip in clips:
        if folder.resolve() in clip.video.resolve().parents:
            raise UsageError(f"-o {folder} holds the input {clip.video}; give the results a folder of their own")
    names = _file_names([clip.name for clip in clips])
    groups = [name for name in dict.fromkeys(name for clip in clips for name in clip.groups) if name not in _COLUMNS]
    jobs = [
        Job("relight", {"relight.min_face_share": _LEAST_FACE_SHARE, **settings, **each.setting}) for each in wanted
    ]
    graphs = [job.load() for job in jobs]
    lines, failed = [], 0
    with OutputFolder(folder) as output:
        for target, job, graph in zip(wanted, jobs, graphs, strict=True):
            items = [Item(str(clip.video), folder / target.name / f"{names[i]}.mp4") for i, clip in enumerate(clips)]
            failures = run_items(job, graph, items, folder / target.name).failed
            failed += len(failures)
            for clip, item in zip(clips, items, strict=True):
                if item not in failures:
                    files = (path.relative_to(folder).as_posix() for path in _with_reference(item.result, target))
                    labels = clip.person, clip.skin_tone, "rendered" if clip.rendered else "implanted", target.name
                    lines.append(csv_line([*files, *labels, *(clip.groups.get(name, "") for name in groups)]))
        if lines:
            output.write({"manifest.csv": csv_header([*_COLUMNS, *groups]) + b"".join(lines)})
            print(f"Wrote {folder / 'manifest.csv'} with {len(lines)} videos", file=sys.stderr)
    if failed:
        raise RunError(f"{failed} of {failed + len(lines)} videos failed, and are left out of the manifest")


def _targets(rates: Sequence[float], waveforms: Sequence[Path]) -> list[_Target]:
    low, high = targets.BPM_RANGE
    if not rates and not waveforms:
        raise UsageError("give at least one --bpm or --waveform")
    if outside := [bpm for bpm in rates if not low <= bpm <= high]:
        raise UsageError(f"--bpm {outside[0]:g}: give {low:g} to {high:g}")
    fixed = {f"bpm-{bpm:g}": bpm for bpm in rates}
    names = _file_names([path.name for path in waveforms])
    return [_Target(name, {"relight.bpm": str(bpm)}, targets.fixed_rate(bpm)) for name, bpm in fixed.items()] + [
        _Target(f"waveform-{name}", {"relight.waveform": str(path)}, targets.waveform(path))
        for name, path in zip(names, waveforms, strict=True)
    ]


def _clips(text: str) -> Iterator[Clip]:
    """A video needs no reference, since it gets a new one. Names that agree up to the first - are one person's."""
    for path in map(Path, expand_inputs([text])):
        if path.is_file() and (mimetypes.guess_type(path)[0] or "").startswith("video/"):
            try:
                yield from load_clips(path)
            except UsageError:
                yield Clip(path.name, path, Reference(), path.stem.partition("-")[0])
        elif not is_pattern(text):
            yield from load_clips(path)
        else:
            raise UsageError(f"{text} matches {path}, which is not a video")


def _file_names(names: Sequence[str]) -> list[str]:
    """Plain names without folder or extension, numbered where they would clash."""
    seen: Counter[str] = Counter()
    plain = []
    for name in names:
        stem = re.sub(r"[^\w-]+", "_", re.sub(r"\.\w+$", "", name)).strip("_") or "video"
        seen[stem.casefold()] += 1
        plain.append(stem if (count := seen[stem.casefold()]) == 1 else f"{stem}~{count}")
    return plain


def _with_reference(video: Path, target: _Target) -> tuple[Path, Path]:
    with VideoFile(video) as file:
        times = np.arange(0, (file.duration() or 0) + 2 / _REFERENCE_HZ, 1 / _REFERENCE_HZ)
    rows = "".join(f"{time:.2f},{target.pulse(time):.5f}\n" for time in times.tolist())
    write_file(reference := video.with_suffix(".ppg.csv"), f"t,ppg\n{rows}", private=False, keep_earlier=False)
    return video, reference
