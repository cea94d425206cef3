"""Arguments that several commands take."""

import os
import re
from functools import reduce
from pathlib import Path
from typing import Annotated

import typer

GraphArgument = Annotated[
    str, typer.Argument(metavar="GRAPH", help="A graph file, or a shipped graph: bp_live, heart_rate, relight.")
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="NODE.PARAM=VALUE", help="Change a parameter. Repeatable.")
]
FormatOption = Annotated[
    str | None, typer.Option("--format", metavar="EXTENSION", help="Of the files in an output folder, such as csv.")
]


def _seconds(text: str) -> float:
    parts = re.fullmatch(r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?(\d{1,9}(?:\.\d*)?|\.\d+)", text)
    if parts is None:
        raise typer.BadParameter(f"{text!r} is not a time such as 90, 1:30 or 0:01:30.5")
    first, *rest = (float(part) for part in parts.groups() if part)
    if any(part >= 60 for part in rest):
        raise typer.BadParameter(f"{text!r} has 60 or more after a colon")
    return reduce(lambda larger, part: 60 * larger + part, rest, first)


StartOption = Annotated[
    float | None, typer.Option(parser=_seconds, metavar="TIME", help="Read from here on: seconds, or as in 1:30.")
]
EndOption = Annotated[float | None, typer.Option(parser=_seconds, metavar="TIME", help="Read up to here.")]


def output_folder(output: str | None, suffix: str | None) -> Path | None:
    """The folder that `-o` names, if it names one."""
    from rppg_engine.engine import UsageError

    if output is not None and (output.endswith("/") or os.path.isdir(output)):  # noqa: PTH112
        return Path(output)
    if suffix:
        raise UsageError("--format is for an output folder; a file's extension picks its format")
    return None


def parse_settings(settings: list[str] | None, option: str = "--set", form: str = "NODE.PARAM=VALUE") -> dict[str, str]:
    from rppg_engine.engine import UsageError

    pairs = [setting.partition("=") for setting in settings or []]
    for key, equals, _ in pairs:
        if not equals:
            raise UsageError(f"{option} {key}: write {form}")
    return {key: value for key, _, value in pairs}
