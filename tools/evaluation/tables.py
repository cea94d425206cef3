"""A report as tables of text, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rppg_engine.tools.evaluation.report import Result

# Heading: field of `Figures` and its format.
_COLUMNS = {
    "Windows": ("windows", "d"),
    "Answered": ("coverage", ".1%"),
    "MAE": ("mae", ".2f"),
    "RMSE": ("rmse", ".2f"),
    "r": ("pearson_r", ".3f"),
    "PTE6": ("pte6", ".1%"),
    ">5 off": ("over_5", ".1%"),
    "±10 or silent": ("silent_or_within_10", ".1%"),
    "Ungated ±5": ("ungated_right", ".1%"),
    "SNR dB": ("snr_db", ".1f"),
}
_PULSELESS_COLUMNS = {"Windows": ("windows", "d"), "False readings": ("answered", "d"), "Share": ("coverage", ".1%")}


class TextTable(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    """The first cell of each is a label and the others are numbers."""
    main: bool
    """A summary, as against one of the many breakdowns."""


def text_tables(results: Sequence[Result], kind: str) -> Iterator[TextTable]:
    """The tables of one kind of input. The main ones compare the methods, and break the first one down by group."""
    for pulse in (True, False):
        rows = [result for result in results if result.input == kind and result.pulse == pulse]
        if not rows:
            continue
        title = f"{kind.capitalize()} video{'' if pulse else ' without a pulse'}"
        yield _table(title, "Method", [(row.method, row) for row in rows if row.group == "all"], main=True)
        for method in dict.fromkeys(row.method for row in rows):
            own = [row for row in rows if row.method == method and row.group != "all"]
            groups = [(f"{row.group.replace('_', ' ')}: {row.value}", row) for row in own if row.group != "clip"]
            clips = [(row.value, row) for row in own if row.group == "clip"]
            first = method == rows[0].method
            if groups:
                yield _table(f"{title}: {method} by group", "Group", groups, main=first)
            if len(clips) > 1:
                yield _table(f"{title}: {method} by clip", "Clip", clips, main=first and not groups)


def _table(title: str, heading: str, rows: list[tuple[str, Result]], main: bool) -> TextTable:
    columns = _COLUMNS if rows[0][1].pulse else _PULSELESS_COLUMNS
    cells = [
        [label, str(row.people), *(_cell(getattr(row.figures, name), form) for name, form in columns.values())]
        for label, row in rows
    ]
    return TextTable(title, [heading, "People", *columns], cells, main)


def _cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)
