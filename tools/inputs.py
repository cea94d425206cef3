"""Inputs as users name them: files, patterns, and URLs that take a secret from the environment."""

import glob
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from rppg_engine.engine import RunError
from rppg_engine.engine.files.output import without_copies
from rppg_engine.engine.graph.document import expand_environment
from rppg_engine.nodes.video.urls import public_name


def is_pattern(text: str) -> bool:
    return "://" not in text and glob.escape(text) != text and not os.path.lexists(text)


def expand_inputs(inputs: Sequence[str]) -> list[str]:
    """Each pattern replaced by its files in order, and each `${NAME}` in a URL by its value."""
    expanded = []
    for text in inputs:
        if is_pattern(text):
            matches = sorted(glob.glob(os.path.expanduser(text), recursive=True))  # noqa: PTH111, PTH207
            if not (matches := without_copies(matches, text)):
                raise RunError(f"{text} does not exist, and no file matches it as a pattern")
            expanded += matches
        else:
            expanded.append(with_secrets(text, "-i"))
    return expanded


def with_secrets(text: str, option: str) -> str:
    return expand_environment(text, option) if "://" in text else text


def require(*inputs: Path | Iterable[Path | str] | None) -> None:
    """Fail on an input that does not exist as `run` does on a video, so that every command gives the same status."""
    for given in inputs:
        for name in expand_inputs([str(each) for each in ([given] if isinstance(given, Path) else given or ())]):
            if not os.path.exists(name):  # noqa: PTH110
                raise RunError(f"{public_name(name)} does not exist")
