"""The `rppg-engine` command."""

import importlib
import os
import sys
import threading

import typer

# Name on the command line: module and function under `commands/`. A space makes a subcommand.
COMMANDS: dict[str, str] = {
    "models fetch": "models:fetch",
    "run": "run:run",
    "report": "report:report",
    "bench": "bench:bench",
    "check": "graphs:check",
    "draw": "graphs:draw",
    "nodes": "graphs:nodes",
    "fields": "graphs:fields",
    "schema": "graphs:schema",
    "doctor": "doctor:doctor",
    "keygen": "keygen:keygen",
    "soak": "soak:soak",
    "simulate": "simulate:simulate",
    "train relight": "train_relight:train_relight",
    "evaluate": "evaluate:evaluate",
    "train bp": "train_bp:train_bp",
    "calibrate": "calibrate:calibrate",
    "bp render": "bp:render",
    "bp score": "bp:score",
}
GROUPS = {
    "bp": "Check blood-pressure weights on video.",
    "models": "Manage the face models.",
    "train": "Train weights.",
}


def _app(wanted: str | None) -> typer.Typer:
    """The command tree. With `wanted`, only that command is imported."""
    app = typer.Typer(
        help="Vital signs from face video. Not a medical device.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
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
    # Set before NumPy loads. Its matrices here are small, and a pool per library would fight over the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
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
