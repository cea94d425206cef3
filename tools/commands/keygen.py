"""`rppg-engine keygen`"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer


def keygen(name: Annotated[Path, typer.Argument(help="Gives NAME.key and NAME.key_secret.")]) -> None:
    """Make a CURVE key pair for the ZeroMQ nodes."""
    import zmq.auth

    from rppg_engine.engine import UsageError
    from rppg_engine.engine.files.output import Output

    public, secret = Path(f"{name}.key"), Path(f"{name}.key_secret")
    if public.exists() or secret.exists():
        raise UsageError(f"the keys {name} exist already")
    with Output(public) as public_file, Output(secret) as secret_file, tempfile.TemporaryDirectory() as scratch:
        for file, made in zip((public_file, secret_file), zmq.auth.create_certificates(scratch, "new"), strict=True):
            file.draft.write_bytes(Path(made).read_bytes())
    typer.echo(f"Give {public} to the other side. Keep {secret} on this machine.")
