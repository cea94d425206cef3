"""Progress bars and tables, the same in every command."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """`items`, counted on a bar while stderr is a terminal. Lines printed to stderr meanwhile appear above it."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(items, total, description=description)


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, aligned: bool = True) -> str:
    """Floats get two decimals. Not `aligned` suits cells of prose, where padding would make every line long."""
    from tabulate import tabulate

    def text(cell: object) -> str:
        return f"{cell:.2f}" if isinstance(cell, float) else str(cell).replace("|", "\\|").replace("\n", " ")

    cells = [[text(cell) for cell in row] for row in rows]
    table = tabulate(cells, [text(each) for each in headings], "github", disable_numparse=True)
    return table if aligned else re.sub(r"(?<=\|)-+(?=\|)", " --- ", re.sub(r" {2,}\|", " |", table))
