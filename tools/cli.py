"""The `rppg-engine` command."""

import importlib
import os
import sys
import threading
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

# By heading in `--help`. Name on the command line: module and function under `commands/`. A space makes a subcommand.
TASKS: dict[str, dict[str, str]] = {
    "Read vital signs": {
        "measure": "measure:measure",
        "run": "run:run",
        "report": "report:report",
        "calibrate": "calibrate:calibrate",
    },
    "Set up a machine": {
        "doctor": "doctor:doctor",
        "models fetch": "models:fetch",
        "keygen": "keygen:keygen",
    },
    "Write graphs": {
        "check": "graphs:check",
        "draw": "graphs:draw",
        "nodes": "graphs:nodes",
        "fields": "graphs:fields",
        "schema": "graphs:schema",
    },
    "Evaluate and train": {
        "simulate": "simulate:simulate",
        "augment": "augment:augment",
        "evaluate": "evaluate:evaluate",
        "train pulse": "train_pulse:train_pulse",
        "train bp": "train_bp:train_bp",
        "train relight": "train_relight:train_relight",
        "bp render": "bp:render",
        "bp score": "bp:score",
        "bp prior": "bp:prior",
    },
    "Developers' rigs": {
        "bench": "bench:bench",
        "soak": "soak:soak",
        "gpu-check": "gpu_check:gpu_check",
    },
}
COMMANDS = {name: target for commands in TASKS.values() for name, target in commands.items()}
GROUPS = {
    "bp": "Check blood-pressure weights on video, or fit the prior.",
    "models": "Manage the face models.",
    "train": "Train weights.",
}


class _ByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, commands in TASKS.items():
            names = dict.fromkeys(name.split()[0] for name in commands)
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names]
            with formatter.section(heading):
                formatter.write_dl(rows)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"rppg-engine {version('rppg-engine')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _app(wanted: str | None) -> typer.Typer:
    """The command tree. With `wanted`, only that command is imported."""
    app = typer.Typer(
        cls=_ByTask,
        help="Vital signs from face video. Not a medical device.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_options)
    groups = {"": app}
    names = [name for name in COMMANDS if name.split()[0] == wanted] or COMMANDS
    for name in names:
        group, _, command = name.rpartition(" ")
        if group not in groups:
            groups[group] = typer.Typer(help=GROUPS[group], no_args_is_help=True, rich_markup_mode=None)
            app.add_typer(groups[group], name=group)
        module, function = COMMANDS[name].split(":")
        # `run` has its own words for a source that lacks its -i.
        register = groups[group].command(command, context_settings={"allow_extra_args": name == "run"})
        register(getattr(importlib.import_module(f"{__package__}.commands.{module}"), function))
    return app


def main() -> None:
    # As `engine.context.ONE_THREAD` says. Importing that would make `--help` three times as slow.
    for variable in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable, "1")
    try:
        _app(next(iter(sys.argv[1:]), None))()
    except SystemExit as leaving:
        _exit(leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None))
    except Exception as error:
        from rppg_engine.engine.errors import RunError, without_credentials

        if not isinstance(error, RunError):
            raise
        if error.exit_status:
            print(f"error: {without_credentials(str(error))}", file=sys.stderr)
        _exit(error.exit_status)


def _exit(status: int) -> None:
    # A hung node's thread cannot be killed, and would crash or block the interpreter's clean-up.
    if any(thread.name.startswith("rppg-") for thread in threading.enumerate()):
        os._exit(status)
    sys.exit(status)
