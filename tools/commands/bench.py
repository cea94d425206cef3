"""`rppg-engine bench`"""

import json
import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from rppg_engine.tools.commands.options import SetOption, parse_settings


def bench(
    graph: Annotated[str, typer.Argument(metavar="[GRAPH]", help="A graph that gives records.")] = "bp_live",
    video: Annotated[
        Path | None, typer.Option("-i", "--input", help="Scale and repeat this video, in place of a rendered face.")
    ] = None,
    talking: Annotated[Path | None, typer.Option(help="A video of a talking face, for the files' table.")] = None,
    parts: Annotated[
        list[str] | None,
        typer.Option(
            "--part",
            help="files, interfaces, calls, length, start, nodes, edges or cameras. Repeatable; by default all.",
        ),
    ] = None,
    heights: Annotated[
        list[int] | None,
        typer.Option("--height", min=120, max=2160, help="In pixels. Repeatable; by default 480, 720 and 1080."),
    ] = None,
    seconds: Annotated[int, typer.Option(min=1, help="Length of the videos.")] = 180,
    megabits: Annotated[float, typer.Option(min=0.1, help="Mb/s at 720p; other sizes go by their area.")] = 4.0,
    repeats: Annotated[int, typer.Option(min=1, help="Runs of each command, of which the cheapest counts.")] = 3,
    cameras: Annotated[
        list[int] | None, typer.Option(min=1, help="How many at once. Repeatable; by default 12, 16, 20, 24 and 28.")
    ] = None,
    settings: SetOption = None,
    clips: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="A folder that keeps the encoded videos.")
    ] = None,
    peers: Annotated[bool, typer.Option(help="Also run vitallens and open-rppg, each installed in a venv.")] = True,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Also write the tables to a .json file.")
    ] = None,
) -> None:
    """Measure speed and memory beside decoding alone, a bare loop and other tools."""
    from rppg_engine.engine import UsageError
    from rppg_engine.engine.context import usable_cores
    from rppg_engine.engine.display import markdown_table
    from rppg_engine.engine.files.output import Output
    from rppg_engine.engine.graph.names import unknown
    from rppg_engine.tools import api
    from rppg_engine.tools.evaluation.peers import PEERS
    from rppg_engine.tools.rigs.bench.suite import PARTS, Bench
    from rppg_engine.tools.running.service import stop_on_signals

    for part in set(parts or []) - set(PARTS):
        raise UsageError(unknown("part", part, PARTS))
    if output and (output.suffix != ".json" or not output.parent.is_dir()):
        raise UsageError(f"-o {output}: name a .json file in a folder that exists")
    if not api.record_nodes(api.load(graph, parse_settings(settings))):
        raise UsageError(f"{graph} gives no records, so there is nothing to compare")
    setup = f"{graph} on {seconds} s of {f'real video, {video.name}' if video else 'rendered video'}"
    setup += f", {megabits:g} Mb/s at 720p, {usable_cores()} cores"
    print(setup)
    stop_on_signals()
    tables = {}
    with (
        Output(output, private=False) if output else nullcontext() as file,
        tempfile.TemporaryDirectory(prefix="rppg-bench-") as folder,
    ):
        sizes = [height // 2 * 2 for height in heights or [480, 720, 1080]]
        suite = Bench(
            graph,
            parse_settings(settings),
            heights=sizes,
            seconds=seconds,
            repeats=repeats,
            megabits=megabits,
            faces={"still": video} | ({"talking": talking} if talking else {}),
            cameras=sorted(set(cameras or [12, 16, 20, 24, 28])),
            peers=list(PEERS) if peers else [],
            clips=clips or Path(folder),
            scratch=Path(folder),
        )
        for name in parts or PARTS:
            if name == "cameras" and not parts and not shutil.which("mediamtx"):
                print("Skipped the cameras: mediamtx is not on PATH.", file=sys.stderr)
                continue
            rows = tables[name] = list(PARTS[name](suite))
            table = markdown_table(list(rows[0]), [list(row.values()) for row in rows])
            print(f"\n{PARTS[name].__doc__}\n\n{table}", flush=True)
        if file:
            file.draft.write_text(json.dumps({"setup": setup} | tables, indent=1) + "\n", encoding="utf-8")
