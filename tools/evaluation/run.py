"""An evaluation from start to end: load the clips, measure them, then show and save the report."""

import json
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args, get_type_hints

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from rppg_engine.engine import RunError, UsageError
from rppg_engine.engine.display import progress
from rppg_engine.engine.files.output import OutputFolder
from rppg_engine.engine.graph.names import unknown
from rppg_engine.nodes.pulse.extractor import Extractor
from rppg_engine.tools import api
from rppg_engine.tools.evaluation.measure import Comparison, compressed, read_with_peer
from rppg_engine.tools.evaluation.peers import PEERS
from rppg_engine.tools.evaluation.report import Report
from rppg_engine.tools.evaluation.tables import text_tables
from rppg_engine.training.datasets.videos import Clip, load_clips

METHODS = get_args(get_type_hints(Extractor)["method"])
_UNWRAPPED_COLUMNS = 250


def gather(paths: Sequence[Path]) -> list[Clip]:
    """The clips of all `paths`, under names that tell them apart."""
    clips = [clip for path in paths for clip in load_clips(path)]
    for video, count in Counter(clip.video.resolve() for clip in clips).most_common(1):
        if count > 1:
            raise UsageError(f"{video} is named twice")
    names = Counter(clip.name for clip in clips)
    return [replace(clip, name=str(clip.video)) if names[clip.name] > 1 else clip for clip in clips]


def evaluate(
    clips: Sequence[Clip],
    graph: str = "heart_rate",
    settings: Mapping[str, str] | None = None,
    extractors: Sequence[str] = ("all",),
    peers: Sequence[str] = (),
    crf: int | None = None,
) -> Report:
    """`extractors` are compared with the graph's own; `own` adds none, and `none` leaves only the peers."""
    for kind, names, known in (("extractor", extractors, [*METHODS, "all", "own", "none"]), ("peer", peers, PEERS)):
        for name in set(names) - set(known):
            raise UsageError(unknown(kind, name, known))
    compared = [method for method in METHODS if method in extractors or "all" in extractors]
    comparison = Comparison(api.load(graph, settings), compared)
    own = [] if "none" in extractors else list(comparison.methods.values())
    tools = [PEERS[name] for name in dict.fromkeys(peers)]
    if not own and not tools:
        raise UsageError("--extractor none leaves nothing to run without --peer")
    for peer in tools:
        peer.install()

    changes = " ".join(f"{key}={value}" for key, value in (settings or {}).items())
    setup = {"graph": graph, "settings": changes, "window_seconds": comparison.window_seconds, "crf": crf}
    setup |= {"clips": len(clips), "peers": " ".join(peer.requirements[0] for peer in tools)}
    report = Report(clips, [*own, *(peer.name for peer in tools)], setup)
    with tempfile.TemporaryDirectory(prefix="rppg-evaluate-") as scratch:
        readable = []
        for index, clip in enumerate(progress(clips, "Reading", len(clips))):
            try:
                video = clip if crf is None else compressed(clip, crf, Path(scratch, f"{index}.mp4"))
                report.readings += comparison.read(video) if own else []
                readable.append(video)
            except RunError as error:
                report.failures.append(f"{clip.name}: {error}")
        for peer in tools:
            answers = progress(read_with_peer(peer, readable, comparison.window_seconds), peer.name, len(readable))
            for clip, answer in zip(readable, answers, strict=True):
                if isinstance(answer, str):
                    report.failures.append(f"{clip.name}, by {peer.name}: {answer}")
                else:
                    report.readings += answer
    return report


def show(report: Report) -> None:
    """Print the main tables."""
    console = Console()
    # Figures cut to fit a narrow terminal would mislead.
    console.width = _UNWRAPPED_COLUMNS
    results = report.results()
    for kind in dict.fromkeys(result.input for result in results):
        for title, (label, *headings), rows, main in text_tables(results, kind):
            if main:
                columns = (Column(heading, justify="right") for heading in headings)
                table = Table(label, *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
                for row in rows:
                    table.add_row(*map(Text, row))
                console.print(Text(title, "bold"), table, "", sep="\n")
    if unscored := report.unscored_windows():
        console.print(f"Windows left out for want of a usable reference: {unscored}")


def save(report: Report, folder: OutputFolder) -> None:
    from rppg_engine.tools.evaluation.page import render_page

    figures = json.dumps(report.to_json(), indent=1) + "\n"
    folder.write({"report.json": figures.encode(), "report.html": render_page(report).encode()})
