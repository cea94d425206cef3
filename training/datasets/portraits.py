"""The people of a folder of portraits, and the one split between those who are fitted on and those who are reported."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rppg_engine.engine import UsageError
from rppg_engine.nodes.tables import read_table

Split = Literal["tuning", "held-out"]

_PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")
# With this salt the Face Research Lab London Set has 27 of its 77 people held out, 4 of the darkest 8 among them.
_SPLIT_SALT = "23"


@dataclass(frozen=True)
class Person:
    id: str
    portraits: tuple[Path, ...]
    """In order of name, which puts `neutral` before `smiling`."""
    labels: dict[str, str]
    """The person's row of `people.csv`, if the folder has one."""

    @property
    def split(self) -> Split:
        """Depends on the id alone, so nobody changes sides when the folder gains or loses people."""
        return "held-out" if hashlib.sha256(f"{_SPLIT_SALT}:{self.id}".encode()).digest()[0] % 3 == 0 else "tuning"


def people(folder: Path, split: Split | None = None) -> list[Person]:
    """The people whose pictures are named `ID.jpg` or `ID-ANYTHING.jpg`, in order of id."""
    portraits: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in _PICTURE_SUFFIXES:
            portraits.setdefault(path.stem.partition("-")[0], []).append(path)
    if not portraits:
        raise UsageError(f"{folder}: not a folder with portraits ({', '.join(_PICTURE_SUFFIXES)})")
    labels = _labels(folder / "people.csv")
    everyone = [Person(name, tuple(paths), labels.get(name.lstrip("0"), {})) for name, paths in portraits.items()]
    return [person for person in everyone if split in (None, person.split)]


def _labels(path: Path) -> dict[str, dict[str, str]]:
    """By id without its leading zeros, which spreadsheets drop."""
    if not path.exists():
        return {}
    table = read_table(path, [("id", "face_id", "person")])
    columns = [column for column in table.columns if column != "id"]
    return {
        row.text("id").lstrip("0"): {name.removeprefix("face_"): row.get(name) for name in columns} for row in table
    }
