"""MCD-rPPG as downloaded: `db.csv` has one row for each video."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rppg_engine.engine import RunError
from rppg_engine.nodes.tables import Row, read_table
from rppg_engine.nodes.video.files import VideoFile
from rppg_engine.training.datasets.labels import label
from rppg_engine.training.datasets.reference import Reference

INDEX = "db.csv"
_GROUPS = ("step", "camera", "view")


@dataclass(frozen=True)
class McdVideo:
    video: Path
    person: str
    groups: dict[str, str]
    """`step` (`before` or `after` exercise), `camera` and `view`."""
    row: Row
    """The rest: `age`, `sex`, `height`, `weight`, `upper_ap`, `lower_ap` and `pulse`."""

    def reference(self) -> Reference:
        """The contact PPG. `ppg_sync` has one line for each frame, with the value first."""
        path = self.row.file("ppg_sync")
        try:
            ppg = np.loadtxt(path, usecols=0, ndmin=1, encoding="utf-8-sig")
            with VideoFile(self.video) as video:
                return Reference.sampled(np.arange(len(ppg)) / video.frame_rate(), ppg)
        except (OSError, ValueError) as error:
            raise self.row.error(f"{path} is not one PPG value for each frame ({error})") from None
        except RunError as error:
            raise self.row.error(str(error)) from None


def read_mcd(folder: Path) -> list[McdVideo]:
    """The rows whose video is there, since people often download a part. At least one has to be."""
    rows = read_table(folder / INDEX, ["patient_id", "video"]).rows
    present = [row for row in rows if (folder / row.text("video")).exists()] or rows
    return [
        McdVideo(
            row.file("video"),
            label(row.text("patient_id")),
            {name: label(row.get(name)) for name in _GROUPS if row.get(name)},
            row,
        )
        for row in present
    ]
