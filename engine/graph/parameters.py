"""Making a node from its parameters, and taking them out again."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import PydanticSchemaGenerationError, TypeAdapter, ValidationError

from rppg_engine.engine.errors import UsageError
from rppg_engine.engine.graph.document import Entry
from rppg_engine.engine.graph.names import unknown
from rppg_engine.engine.node import Node, Source

N = TypeVar("N", bound=Node)
D = TypeVar("D")


def _adapter(cls: type) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(cls)
    except PydanticSchemaGenerationError:
        kinds = "numbers, text, paths and tuples of those"
        raise UsageError(f"{cls.__name__}: a graph file cannot give one of its parameters; use {kinds}") from None


adapter: Callable[[type], TypeAdapter[Any]] = cache(_adapter)


def parameter_names(cls: type) -> list[str]:
    return [field.name for field in dataclasses.fields(cls) if field.init]


def parameters_of(node: Node) -> dict[str, Any]:
    return {name: getattr(node, name) for name in parameter_names(type(node))}


def changed_parameters(node: Node) -> dict[str, Any]:
    """Those that differ from their defaults, as JSON values with secrets masked. A source's input is left out."""
    without = {"input"} if isinstance(node, Source) else None
    return dict(adapter(type(node)).dump_python(node, mode="json", exclude_defaults=True, exclude=without))


def fresh(node: N, **changes: Any) -> N:
    """A node with the same parameters and no state."""
    return type(node)(**parameters_of(node) | changes)


def validated(cls: type[D], entries: Mapping[str, Entry], owner: Entry, subject: str) -> D:
    """Build the dataclass `cls`, or name the line of the first value that it refuses."""
    for name, entry in entries.items():
        if name not in parameter_names(cls):
            raise entry.error(subject + unknown("parameter", name, parameter_names(cls)))
    values = {name: entry.plain(typed=True) for name, entry in entries.items()}
    try:
        try:
            instance: D = adapter(cls).validate_python(values)
        except ValidationError as error:
            # An unquoted 1234 is text to a parameter that wants text.
            wanting_text = [each["loc"][0] for each in error.errors() if each["type"] in ("string_type", "path_type")]
            values |= {name: entry.plain(typed=False) for name, entry in entries.items() if name in wanting_text}
            instance = adapter(cls).validate_python(values)
    except ValidationError as error:
        raise _refusal(error, entries, owner, subject) from None
    for name, entry in entries.items():
        setattr(instance, name, _rebased(getattr(instance, name), entry.folder))
    return instance


def _rebased(value: Any, folder: Path) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_rebased(each, folder) for each in value)
    # Path's own method raises for a name such as ~draft.csv.
    return folder / os.path.expanduser(value) if isinstance(value, Path) else value  # noqa: PTH111


def _refusal(error: ValidationError, entries: Mapping[str, Entry], owner: Entry, subject: str) -> UsageError:
    # The value itself is left out: it may be a secret.
    first = error.errors()[0]
    name = str(first["loc"][0]) if first["loc"] else ""
    if first["type"] == "missing" and len(first["loc"]) == 1:
        return owner.error(f"{subject}the parameter {name!r} is required")
    cause = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return entries.get(name, owner).error(f"{subject}{name + ': ' if name else ''}{cause}")
