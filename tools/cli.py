"""The `rppg-engine` command."""

import importlib
import os
import sys

import typer

# Name on the command line: module and function under `commands/`.
COMMANDS: dict[str, str] = {
    "simulate": "simulate:simulate",
}


def main() -> None:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(lambda: None)
    for name, target in COMMANDS.items():
        module, function = target.split(":")
        app.command(name)(getattr(importlib.import_module(f"rppg_engine.tools.commands.{module}"), function))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.exit(app())
