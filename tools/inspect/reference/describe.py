"""What a node type offers, read from its class."""

import ast
import inspect
import itertools
import json
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rppg_engine.engine import Buffered, Node, Periodic, Sink, Source
from rppg_engine.engine.graph.node_types import load_node_type
from rppg_engine.engine.graph.parameters import adapter
from rppg_engine.engine.graph.ports import Port, ports_of

_BOUNDS = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to", "exclusiveMaximum": "below"}
_KINDS = {Source: "source", Periodic: "starts a periodic clock", Buffered: "starts a clock of its own", Sink: "sink"}


@dataclass(frozen=True)
class Parameter:
    name: str
    values: str
    default: str
    help: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class Description:
    name: str
    kind: str
    text: str
    inputs: dict[str, str]
    output: str
    parameters: list[Parameter]

    @property
    def summary(self) -> str:
        return " ".join(self.text.partition("\n\n")[0].split())


def describe_all(catalog: Mapping[str, str]) -> list[Description]:
    return [describe(name, load_node_type(target)) for name, target in catalog.items()]


def describe(name: str, cls: type[Node]) -> Description:
    ports, helps = ports_of(cls), _attribute_docstrings(cls)
    schema = adapter(cls).json_schema()
    parameters = []
    for key, property_schema in schema.get("properties", {}).items():
        own = _inlined({word: value for word, value in property_schema.items() if word != "title"}, schema)
        default = "required" if key in schema.get("required", ()) else json.dumps(own.get("default")).strip('"')
        parameters.append(Parameter(key, _values(own), default, helps.get(key, ""), own))
    return Description(
        name=name,
        kind=next((kind for base, kind in _KINDS.items() if issubclass(cls, base)), ""),
        # A dataclass with no docstring of its own is given its signature as one.
        text="" if (cls.__doc__ or "").startswith(f"{cls.__name__}(") else inspect.cleandoc(cls.__doc__ or ""),
        inputs={port.name: _port_type(port) for port in ports.inputs.values()},
        output=f"{ports.output.name}: {_port_type(ports.output)}" if ports.output else "",
        parameters=parameters,
    )


def _port_type(port: Port) -> str:
    notes = {"all keys": port.keyed, "latest": port.latest, "optional": port.optional}
    held = [note for note, holds in notes.items() if holds]
    return port.payload.__name__ + (f" ({', '.join(held)})" if held else "")


def _inlined(part: Any, schema: dict[str, Any]) -> Any:
    if isinstance(part, list):
        return [_inlined(each, schema) for each in part]
    if not isinstance(part, dict):
        return part
    referred = schema["$defs"][part["$ref"].rpartition("/")[2]] if "$ref" in part else {}
    return {key: _inlined(value, schema) for key, value in (referred | part).items() if key != "$ref"}


def _values(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(_values(each) for each in schema["anyOf"] if each.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return ", ".join(map(str, schema.get("enum") or [schema["const"]]))
    kind = schema.get("format") or {"string": "text", "array": "list"}.get(schema.get("type", ""), schema.get("type"))
    return " ".join([kind or "any", *(f"{word} {schema[key]:g}" for key, word in _BOUNDS.items() if key in schema)])


def _attribute_docstrings(cls: type) -> dict[str, str]:
    """The string under each annotated attribute. Pydantic's own reader of these skips inherited ones."""
    helps = {}
    for base in reversed(cls.__mro__[:-1]):
        try:
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        except (OSError, TypeError):  # Defined in a notebook or at a prompt.
            continue
        for attribute, below in itertools.pairwise(getattr(definition, "body", [])):
            match attribute, below:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    helps[name] = " ".join(text.split())
    return helps
