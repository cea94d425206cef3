"""Which file each input's result gets."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rppg_engine.engine import UsageError
from rppg_engine.engine.files.output import Output, partial_name
from rppg_engine.tools.inputs import expand_inputs, is_pattern


@dataclass(frozen=True)
class Item:
    source: str
    result: Path

    @property
    def unfinished(self) -> Path:
        """Where the result lies while it is written, and what is kept of an input that broke."""
        return self.result.with_suffix(f".unfinished{self.result.suffix}")

    def settle(self, succeeded: bool) -> None:
        with Output(self.result) as output:
            if succeeded:
                if self.result.exists():
                    shutil.copymode(self.result, self.unfinished)
                shutil.move(self.unfinished, output.draft)
                return
            # Its writer died, or leaves a video unpublished.
            with Output(self.unfinished):
                if partial_name(self.unfinished).exists():
                    partial_name(self.unfinished).replace(self.unfinished)
            if self.unfinished.exists() and not self.unfinished.stat().st_size:
                self.unfinished.unlink()


def plan_items(inputs: Sequence[str], folder: Path, suffix: str | None) -> list[Item]:
    """Results mirror the folders below a pattern's fixed start. With no `suffix`, a result keeps its input's."""
    items: dict[Path, Item] = {}
    for text in inputs:
        path = Path(text).expanduser()
        start = next(parent for parent in (*path.parents, Path()) if not is_pattern(str(parent)))
        for source in expand_inputs([text]):
            if is_pattern(text) and folder.resolve() in Path(source).resolve().parents:
                if folder.resolve() in (start.resolve(), *start.resolve().parents):
                    raise UsageError(f"-o {folder} holds the inputs; give the results a folder of their own")
                continue  # An earlier run's result.
            name = Path(source).relative_to(start) if is_pattern(text) else Path(Path(source).absolute().name)
            item = Item(source, folder / f"{name}{suffix or ''}")
            other = items.setdefault(item.result, item)
            if Path(other.source).resolve() != Path(source).resolve():
                both = f"{other.source} and {source} would both be written to {item.result}"
                raise UsageError(f"{both}; give one quoted pattern that covers them, such as 'archive/**/*.mp4'")
    sources = {Path(item.source).resolve() for item in items.values()}
    for item in items.values():
        if sources & {item.result.resolve(), item.unfinished.resolve()}:
            raise UsageError(f"{item.result} is an input of this run, so it cannot be an output")
    return list(items.values())
