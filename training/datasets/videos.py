"""Videos with their references: UBFC-rPPG, PURE, MCD-rPPG, a CSV manifest, or videos with one beside them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from rppg_engine.engine import UsageError
from rppg_engine.engine.files.output import without_copies
from rppg_engine.nodes.simulation.clip import TRUTH_VERSION, VIDEO_SUFFIXES, truth_path
from rppg_engine.nodes.tables import Row, read_table, read_waveform
from rppg_engine.training.datasets import mcd
from rppg_engine.training.datasets.labels import label
from rppg_engine.training.datasets.reference import Reference

Kind = Literal["real", "implanted", "rendered"]
"""A person's own pulse, a known pulse painted on real video, or an animated portrait."""

_BESIDE = (".truth.json", ".ppg.csv")
_REFERENCE_COLUMNS = ("reference", "ppg")
_RATE_COLUMNS = ("hr_bpm", "mean_hr_bpm", "bpm", "hr")
_NOT_GROUPS = ("video", "person", "skin_tone", "t", *_REFERENCE_COLUMNS, *_RATE_COLUMNS)
_PURE_SETUPS = {
    "01": "steady",
    "02": "talking",
    "03": "slow translation",
    "04": "fast translation",
    "05": "small rotation",
    "06": "medium rotation",
}


@dataclass(frozen=True)
class Clip:
    name: str
    video: Path
    """A video file or a folder of frames."""
    reference: Reference
    person: str
    groups: dict[str, str] = field(default_factory=dict)
    """Labels to report by, such as `condition`."""
    skin_tone: float | None = None
    """On any scale on which lower is darker."""
    kind: Kind = "real"

    @property
    def rendered(self) -> bool:
        return self.kind == "rendered"


def load_clips(path: Path) -> list[Clip]:
    """The clips of a manifest, a video, or a folder in any of the known layouts."""
    if not path.exists():
        raise UsageError(f"{path}: no such file or folder")
    if path.name == mcd.INDEX or (path / mcd.INDEX).exists():
        return _mcd(path if path.is_dir() else path.parent)
    if path.is_file():
        return _manifest(path) if path.suffix.lower() in (".csv", ".tsv", ".txt") else [_video(path)]
    if (path / "manifest.csv").exists():
        return _manifest(path / "manifest.csv")
    clips = [*_ubfc_1(path), *_ubfc_2(path), *_pure(path)]
    videos = [video for video in sorted(path.glob("[!.]*")) if video.suffix.lower() in VIDEO_SUFFIXES]
    if not (clips := clips or [_video(video) for video in videos if _beside(video)]):
        raise UsageError(
            f"{path}: found no manifest.csv, no UBFC-rPPG, PURE or MCD-rPPG recording, "
            f"and no video with a {' or '.join(_BESIDE)} beside it"
        )
    return clips


def find_videos(paths: Sequence[Path]) -> list[Path]:
    """The videos that `paths` name, each a file, a folder, or a pattern for file names."""
    videos: list[Path] = []
    for path in paths:
        found = [path] if path.is_file() else path.glob("[!.]*") if path.is_dir() else path.parent.glob(path.name)
        found = sorted(each for each in found if each == path or each.suffix.lower() in VIDEO_SUFFIXES)
        if not (found := without_copies(found, path)):
            raise UsageError(f"{path}: found no video")
        videos += found
    return list(dict.fromkeys(videos))


def _beside(video: Path) -> Path | None:
    return next(filter(Path.exists, map(video.with_suffix, _BESIDE)), None)


def _video(video: Path, reference: Path | None = None) -> Clip:
    if not (reference := reference or _beside(video)):
        raise UsageError(f"{video}: no reference; expected {' or '.join(video.stem + suffix for suffix in _BESIDE)}")
    if reference.suffix.lower() != ".json":
        return Clip(video.name, video, Reference(*read_waveform(reference)), video.stem)
    with _reading(reference, "a truth file of `simulate`"):
        truth = json.loads(reference.read_bytes())
        if truth["version"] != TRUTH_VERSION:
            raise UsageError(f"{reference}: format version {truth['version']}; this release reads {TRUTH_VERSION}")
        if len(truth["subjects"]) != 1:
            raise UsageError(f"{reference}: {len(truth['subjects'])} people, but a clip is scored against one pulse")
        subject = truth["subjects"][0]
        known = Reference()
        if subject["ppg"]:
            known = Reference.sampled(np.arange(len(subject["ppg"])) / subject["rate_hz"], subject["ppg"])
            known = replace(known, beats=np.array(subject["beats"], float) if subject["beats"] else None)
        footage = truth.get("footage")
        person = Path(footage or subject["portrait"] or "sample").stem.partition("-")[0]
        kind: Kind = "implanted" if footage else "rendered"
        return Clip(video.name, video, known, person, skin_tone=subject["skin_tone"], kind=kind)


def _manifest(path: Path) -> list[Clip]:
    clips: dict[Path, Clip] = {}
    for row in read_table(path, [("video", "file", "path")]):
        clip = _manifest_row(row)
        known = clips.setdefault(clip.video.resolve(), clip)
        if known is not clip:
            earlier, added = known.reference.window_bpm, clip.reference.window_bpm
            if not earlier or not added or earlier.keys() & added:
                advice = "; each of its rows needs a `t` of its own" if earlier or added else ""
                raise row.error(f"{clip.name} is listed twice{advice}")
            earlier.update(added)
    return list(clips.values())


def _manifest_row(row: Row) -> Clip:
    video = row.file("video")
    reference = next((row.file(column) for column in _REFERENCE_COLUMNS if row.get(column)), None)
    bpm = next((rate for column in _RATE_COLUMNS if (rate := row.optional_number(column)) is not None), None)
    if row.get("t") and (reference or bpm is None):
        raise row.error("`t` goes with the rate of that window in `hr_bpm`, and with no `reference`")
    if reference or bpm is None:
        try:
            clip = _video(video, reference)
        except UsageError as error:
            raise row.error(str(error)) from None
    elif bpm == 0 or 20 <= bpm <= 300:
        end = row.optional_number("t") if bpm else None
        known = Reference(mean_bpm=bpm or None) if end is None else Reference(window_bpm={round(end, 3): bpm})
        clip = Clip(video.name, video, known, video.stem)
    else:
        raise row.error(f"the rate is {bpm:g} bpm; give 20 to 300, or 0 for no pulse")
    tone = row.optional_number("skin_tone")
    groups = [column for column in row.table.columns if column not in _NOT_GROUPS and row.get(column)]
    if stated := next((kind for kind in get_args(Kind) if kind == label(row.get("kind"))), None):
        clip = replace(clip, kind=stated)
        groups.remove("kind")
    return replace(
        clip,
        name=row.text("video").replace("\\", "/").removeprefix("./"),
        person=label(row.get("person")) or clip.person,
        groups={column: label(row.get(column)) for column in groups},
        skin_tone=clip.skin_tone if tone is None else tone,
        kind=_kind(video) if clip.kind == "real" else clip.kind,
    )


def _kind(video: Path) -> Kind:
    if not (path := truth_path(video)).exists():
        return "real"
    with _reading(path, "a truth file of `simulate`"):
        return "implanted" if "footage" in json.loads(path.read_bytes()) else "rendered"


def _mcd(folder: Path) -> list[Clip]:
    return [
        Clip(each.video.name, each.video, each.reference(), each.person, {"dataset": "MCD-rPPG", **each.groups})
        for each in mcd.read_mcd(folder)
    ]


def _ubfc_1(folder: Path) -> Iterator[Clip]:
    for path in sorted(folder.rglob("[!.]*.xmp")):
        table = read_table(path, ["ms", "hr", "spo2", "ppg"], header=False)
        with _reading(path, "a reference of UBFC-rPPG 1"):
            reference = Reference.sampled(table.numbers("ms") / 1000, table.numbers("ppg"))
        yield _ubfc_clip(path.parent, reference, "UBFC-rPPG 1")


def _ubfc_2(folder: Path) -> Iterator[Clip]:
    for path in sorted(folder.rglob("ground_truth.txt")):
        with _reading(path, "three rows of PPG, heart rate and seconds"):
            ppg, _, seconds = np.loadtxt(path, encoding="utf-8-sig", ndmin=2)
            reference = Reference.sampled(seconds, ppg)
        yield _ubfc_clip(path.parent, reference, "UBFC-rPPG 2")


def _ubfc_clip(folder: Path, reference: Reference, dataset: str) -> Clip:
    videos = list(folder.glob("[!.]*.avi"))
    if len(videos) != 1:
        raise UsageError(f"{folder}: expected one .avi beside the reference, found {len(videos)}")
    name = folder.resolve().name
    return Clip(name, videos[0], reference, name, {"dataset": dataset})


def _pure(folder: Path) -> Iterator[Clip]:
    for path in sorted(folder.rglob("[0-9][0-9]-[0-9][0-9].json")):
        beside = path.with_suffix("")
        frames = [frame for place in (beside, beside / path.stem) for frame in sorted(place.glob("Image*.png"))]
        if not frames:
            raise UsageError(f"{beside}: found no frames named Image<nanoseconds>.png")
        with _reading(path, "a reference of PURE"):
            start = int(frames[0].stem.removeprefix("Image"))
            samples = json.loads(path.read_bytes())["/FullPackage"]
            reference = Reference.sampled(
                [(sample["Timestamp"] - start) / 1e9 for sample in samples],
                [sample["Value"]["waveform"] for sample in samples],
            )
        person, setup = path.stem.split("-")
        groups = {"dataset": "PURE", "condition": _PURE_SETUPS.get(setup, setup)}
        yield Clip(path.stem, frames[0].parent, reference, person, groups)


@contextmanager
def _reading(path: Path, expected: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{path}: not {expected} ({type(error).__name__}: {error})") from None
