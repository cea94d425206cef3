"""`rppg-engine keygen`"""

import os
from pathlib import Path
from typing import Annotated

import typer


def keygen(name: Annotated[Path, typer.Argument(help="Gives NAME.key and NAME.key_secret.")]) -> None:
    """Make a CURVE key pair for the ZeroMQ nodes."""
    import zmq.auth

    from rppg_engine.engine import RunError, UsageError

    if any(Path(f"{name}{suffix}").exists() for suffix in (".key", ".key_secret")):
        raise UsageError(f"the keys {name} exist already")
    os.umask(0o077)
    try:
        public, secret = zmq.auth.create_certificates(name.parent, name.name)
    except OSError as error:
        raise RunError(f"cannot write {error.filename}: {error.strerror}") from None
    typer.echo(f"Give {public} to the other side. Keep {secret} on this machine.")
