"""A node's ports, read from the annotations of its methods."""

import inspect
import re
import types
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, TypeAlias, TypeVar, Union, get_args, get_origin, get_type_hints

from rppg_engine.engine.errors import UsageError
from rppg_engine.engine.message import Keyed, Payload, Skip, Tick
from rppg_engine.engine.node import Node, Periodic, Source

T = TypeVar("T")
_LATEST = "latest"

Latest: TypeAlias = Annotated[T, _LATEST]
"""An input from a periodic clock: its newest value at or before this tick, and a `Skip` before the first."""


@dataclass(frozen=True)
class Port:
    name: str
    payload: type[Payload]
    keyed: bool
    """The port gives or takes all keys at once."""
    takes_skip: bool
    takes_keyed_skip: bool
    optional: bool
    latest: bool


@dataclass(frozen=True)
class Ports:
    inputs: dict[str, Port]
    output: Port | None
    tick_argument: str | None = None


def ports_of(node: Node | type[Node]) -> Ports:
    if isinstance(node, Source):
        return Ports({}, _port(type(node), None, node.output_type()))
    cls: Any = node if isinstance(node, type) else type(node)
    return _annotated_ports(cls)


@cache
def _annotated_ports(node: type[Node]) -> Ports:
    if issubclass(node, Source):
        return Ports({}, _port(node, None, node.produces))
    if not hasattr(node, "process"):
        raise UsageError(f"{node.__name__} has no process method")
    hints = _hints(node, "process")
    _self, *arguments = inspect.signature(node.process).parameters
    ticks = [name for name in arguments if hints.get(name) is Tick]
    inputs = {name: _port(node, name, hints.get(name)) for name in arguments if name not in ticks}
    result = (_hints(node, "emit") if issubclass(node, Periodic) else hints).get("return", types.NoneType)
    if get_origin(result) is Iterator:
        (result,) = get_args(result)
    return Ports(inputs, None if result is types.NoneType else _port(node, None, result), next(iter(ticks), None))


def _hints(node: type[Node], method: str) -> dict[str, Any]:
    try:
        return get_type_hints(getattr(node, method), include_extras=True)
    except (AttributeError, NameError) as error:
        raise UsageError(f"cannot read the annotations of {node.__name__}.{method}: {error}") from None


def _members(annotation: Any) -> list[Any]:
    """The alternatives of a union, with each `Annotated` opened into its type and its marks."""
    if get_origin(annotation) in (Union, types.UnionType, Annotated):
        return [member for argument in get_args(annotation) for member in _members(argument)]
    return [annotation]


def _port(node: type[Node], name: str | None, annotation: Any) -> Port:
    outer = _members(annotation)
    inner = [member for each in outer if get_origin(each) is Keyed for member in _members(get_args(each)[0])]
    payloads = {each for each in outer + inner if isinstance(each, type) and issubclass(each, Payload)}
    if len(payloads) != 1:
        what = f"the argument {name!r}" if name else "the result"
        raise UsageError(f"{node.__name__}: annotate {what} with one Payload type, which makes it a port")
    (payload,) = payloads
    return Port(
        name=name or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", payload.__name__).lower(),
        payload=payload,
        keyed=bool(inner),
        takes_skip=Skip in outer,
        takes_keyed_skip=Skip in inner,
        optional=types.NoneType in outer,
        latest=_LATEST in outer,
    )
