"""`rppg-engine check`, `draw`, `nodes`, `fields` and `schema`: looking at graphs and nodes without running them."""

import json
import textwrap
from pathlib import Path
from typing import Annotated

import typer

from rppg_engine.tools.commands.options import GraphArgument, SetOption, parse_settings


def check(graph: GraphArgument, settings: SetOption = None) -> None:
    """Check a graph without running it."""
    from rppg_engine.engine.logs import configure_logging
    from rppg_engine.tools import api
    from rppg_engine.tools.running import jobs

    configure_logging()
    loaded = api.load(graph, parse_settings(settings))
    jobs.warn_of_unused(loaded)
    print(f"{graph} is valid: {', '.join(loaded.check())}")


def draw(
    graph: GraphArgument,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A .png, .svg or .pdf picture, or Mermaid as .mmd.")
    ] = None,
    settings: SetOption = None,
) -> None:
    """Draw a graph: Mermaid on stdout, or a picture with -o."""
    from rppg_engine.engine import UsageError
    from rppg_engine.engine.files.output import Output, writing
    from rppg_engine.tools import api
    from rppg_engine.tools.inspect.reference import drawing

    loaded = api.load(graph, parse_settings(settings))
    if output is None:
        with writing("to stdout"):
            return print(drawing.mermaid(loaded), end="")
    if output.suffix.lower() not in (".mmd", ".png", ".svg", ".pdf"):
        raise UsageError(f"-o {output}: a drawing is a .png, .svg, .pdf or .mmd file")
    with Output(output, private=False) as file:
        if output.suffix.lower() == ".mmd":
            file.draft.write_text(drawing.mermaid(loaded), encoding="utf-8")
        else:
            drawing.save_picture(loaded, file.draft)
    return None


def nodes(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A node type, or file.py:Class.")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the whole reference as Markdown.")] = False,
) -> None:
    """List the node types, or show one's ports and parameters."""
    from rppg_engine.engine.graph.node_types import find_node_type, with_plugins
    from rppg_engine.nodes import CATALOG
    from rppg_engine.tools.inspect.reference.describe import describe, describe_all
    from rppg_engine.tools.inspect.reference.markdown import reference

    def entry(term: str, text: str, width: int = 20) -> None:
        print(textwrap.fill(text, 110, initial_indent=f"{term} ".ljust(width), subsequent_indent=" " * width) or term)

    if markdown:
        print(reference(describe_all(CATALOG)), end="")
    elif name is None:
        for each in describe_all(with_plugins(CATALOG)):
            entry(each.name, each.summary)
    else:
        node = describe(name, find_node_type(name, CATALOG, Path()))
        print(f"{name}{f' ({node.kind})' if node.kind else ''}\n\n{node.text}\n")
        for port, payload in node.inputs.items():
            entry("input", f"{port}: {payload}", 8)
        entry("output", node.output or "none", 8)
        for parameter in node.parameters:
            print(f"\n{parameter.name} = {parameter.default}  [{parameter.values}]")
            entry("", parameter.help, 4)


def fields() -> None:
    """Print the fields and statuses of records, as Markdown."""
    from rppg_engine.tools.inspect.reference.markdown import record_reference

    print(record_reference(), end="")


def schema() -> None:
    """Print the JSON Schema of graph files, for an editor."""
    from rppg_engine.engine.graph.node_types import with_plugins
    from rppg_engine.nodes import CATALOG
    from rppg_engine.tools.inspect.reference.describe import describe_all
    from rppg_engine.tools.inspect.reference.schema import graph_schema

    print(json.dumps(graph_schema(describe_all(with_plugins(CATALOG))), indent=1))
