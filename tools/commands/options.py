"""Arguments that several commands take."""

from typing import Annotated

import typer

GraphArgument = Annotated[
    str, typer.Argument(metavar="GRAPH", help="A graph file, or a shipped graph: bp_live, heart_rate, relight.")
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="NODE.PARAM=VALUE", help="Change a parameter. Repeatable.")
]


def parse_settings(settings: list[str] | None, option: str = "--set", form: str = "NODE.PARAM=VALUE") -> dict[str, str]:
    from rppg_engine.engine import UsageError

    pairs = [setting.partition("=") for setting in settings or []]
    for key, equals, _ in pairs:
        if not equals:
            raise UsageError(f"{option} {key}: write {form}")
    return {key: value for key, _, value in pairs}
