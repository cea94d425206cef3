"""What `train bp --data` may name, and the dataset that it becomes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rppg_engine.engine import UsageError
from rppg_engine.engine.display import progress
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.nodes.pressure.wording import State
from rppg_engine.nodes.tables import TableError
from rppg_engine.training.datasets import mcd
from rppg_engine.training.pressure import camera, contact, manifest, noise, videos
from rppg_engine.training.pressure.checkpoints import Checkpoints
from rppg_engine.training.pressure.examples import Dataset
from rppg_engine.training.pressure.manifest import LabelledVideo

_MCD_STATES: dict[str, State] = {"before": "resting", "after": "post-exercise"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ContactData:
    sources: list[contact.Source]
    checks: list[contact.Source]
    noise: Sequence[Path]

    def dataset(self, graph: Graph, samples: int, stretch: float, seed: int, checkpoints: Checkpoints) -> Dataset:
        if not stretch:
            raise UsageError("contact PPG is trained on as mean beats, so observer.stretch cannot be 0")
        faces = list(noise.face_noise(self.noise, graph, checkpoints)) or noise.white_noise()
        dataset = camera.contact_dataset(self.sources, self.checks, faces, samples, stretch, seed)
        if not dataset.by_source:
            log.warning("with under three sources, the gain is measured on their own sensors, and may be too high")
        return dataset

    def describe_noise(self) -> str:
        return f"the faces in {', '.join(each.stem for each in self.noise)}" if self.noise else "white"


@dataclass(frozen=True)
class VideoData:
    name: str
    recordings: list[LabelledVideo]

    def dataset(self, graph: Graph, checkpoints: Checkpoints) -> Dataset:
        return videos.video_dataset(self.name, progress(self.recordings, "Reading videos"), graph, checkpoints)


def is_mcd(path: Path) -> bool:
    return (path / mcd.INDEX).exists() or path.name == mcd.INDEX


def read_data(data: Sequence[Path], checks: Sequence[Path], noise: Sequence[Path]) -> ContactData | VideoData:
    """Read and check every table before any slow work."""
    kinds = [contact.recognise(path) for path in (*data, *checks)]
    if all(kinds[: len(data)]):
        if len(set(kinds)) < len(kinds):
            raise UsageError("each contact-PPG set may be named once, with either --data or --check")
        found = ContactData([*map(contact.read_source, data)], [*map(contact.read_source, checks)], noise)
        videos.require_people(sum(len(source.subjects) for source in found.sources), "with a clean pulse")
        return found
    if len(data) > 1 or checks or noise:
        raise UsageError("several --data, --check and --noise are for contact PPG; list all videos in one manifest")
    recordings = _read_videos(data[0])
    videos.require_people(len({each.person for each in recordings}), "in the table")
    return VideoData("MCD-rPPG" if is_mcd(data[0]) else "manifest", recordings)


def _read_videos(path: Path) -> list[LabelledVideo]:
    if is_mcd(path):
        return read_mcd(path if path.is_dir() else path.parent)
    if path.is_dir() and not (path / manifest.FILE_NAME).exists():
        raise UsageError(f"{path}: holds no {manifest.FILE_NAME}, no MCD-rPPG {mcd.INDEX} and no known contact-PPG set")
    return manifest.read_manifest(path)


def read_mcd(folder: Path) -> list[LabelledVideo]:
    """A row with an impossible pressure or fact is left out, since the table is not the user's to mend."""
    recordings, found = [], mcd.read_mcd(folder)
    if not {"upper_ap", "lower_ap"} <= found[0].row.table.columns.keys():
        raise TableError(f"{folder / mcd.INDEX}: found no columns upper_ap and lower_ap")
    for each in found:
        row, state = each.row, _MCD_STATES.get(each.groups.get("step", ""))
        try:
            cuff, facts = (row.number("upper_ap"), row.number("lower_ap")), manifest.row_person(row)
            if cause := manifest.implausible(*cuff):
                raise row.error(cause)
        except TableError as error:
            log.warning("%s; left out", error)
            continue
        origin = f"{row.table.path}, line {row.line}"
        recordings.append(
            LabelledVideo(origin, each.person, each.video, cuff, state, facts, each.groups.get("camera", ""))
        )
    return recordings
