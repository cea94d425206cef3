"""Running a graph or a peer over clips, and setting each window's answer beside the truth."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rppg_engine.engine import Keyed, RunError, Skip, UsageError
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.message import End
from rppg_engine.nodes.pulse.extractor import Extractor
from rppg_engine.nodes.pulse.payloads import HeartRate, Pulse
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.payloads import Window
from rppg_engine.nodes.signal.window import SlidingWindow
from rppg_engine.nodes.simulation.clip import write_video
from rppg_engine.nodes.video.files import VideoFile, read_frames
from rppg_engine.nodes.video.sampling import to_rgb
from rppg_engine.tools import api
from rppg_engine.tools.evaluation.metrics import Reading, snr_db
from rppg_engine.tools.evaluation.peers import Peer
from rppg_engine.training.datasets.videos import Clip

NO_REFERENCE = "no_reference"
"""The status of a window that cannot be scored, because its reference is missing or shows no rhythm."""


class Comparison:
    """A graph with one branch for each extractor, so that a video is decoded and tracked once for them all."""

    def __init__(self, graph: Graph, extractors: Sequence[str]) -> None:
        giving = _giving(graph, HeartRate)
        before = {name for each in giving for name in graph.upstream_of([each]).steps if name != each}
        rates = [name for name in reversed(giving) if name not in before]
        if not rates:
            raise UsageError(f"{graph.origin}: no node gives a heart rate, so there is nothing to score")
        rate = rates[0]
        self.graph = graph.upstream_of(rates)
        windows = [step.node for step in self.graph.steps.values() if isinstance(step.node, SlidingWindow)]
        if not windows:
            raise UsageError(f"{graph.origin}: {rate!r} has no sliding_window before it, so its windows are unknown")
        self.window_seconds = max(window.seconds for window in windows)

        self.methods: dict[str, str] = {}
        """The method behind each heart-rate node. The graph's own come first."""
        for name in rates:
            method = _method_of(graph.upstream_of([name])) or name
            self.methods[name] = f"{method} ({name})" if method in self.methods.values() else method
        # The others take the place of the first node that makes a pulse, and keep all that follows it.
        trunk = graph.upstream_of([rate])
        if len(own := _extractors(trunk)) == 1:
            for method in extractors:
                if method not in self.methods.values():
                    self.methods[self._branch(trunk, own[0], method)[rate]] = method

    def _branch(self, trunk: Graph, extractor: str, method: str) -> dict[str, str]:
        """Copy `trunk` from the extractor on, with `method` in its place. Gives the copies' names."""
        step = trunk.steps[extractor]
        window = next(name for name in step.producers.values() if name in _giving(trunk, Window))
        node = replace(step.node, method=method) if isinstance(step.node, Extractor) else Extractor(method=method)  # type: ignore[arg-type]
        copies = {extractor: f"{extractor}--{method}"}
        self.graph.add(copies[extractor], node, step.process, window=window)
        for step in (trunk.steps[name] for name in trunk.check()):
            if copies.keys() & step.producers.values():
                inputs = {port: copies.get(producer, producer) for port, producer in step.producers.items()}
                copies[step.name] = f"{step.name}--{method}"
                self.graph.add(copies[step.name], step.node, step.process, **inputs)
        return copies

    def read(self, clip: Clip) -> list[Reading]:
        """Every window from the first whole one on, answered or not."""
        readings = []
        truths: dict[float, Reading] = {}
        for name, (tick, body) in api.tap(self.graph, clip.video.absolute(), *self.methods):
            if isinstance(body, End) or tick.time < self.window_seconds - 1e-6:
                continue
            if tick.time not in truths:
                truths[tick.time] = _unanswered(clip, tick.time, self.window_seconds)
            readings.append(_scored(replace(truths[tick.time], method=self.methods[name]), _chosen(body)))
        if not readings:
            raise RunError(f"shorter than one window of {self.window_seconds:g} s")
        if unmatched := sorted({*(clip.reference.window_bpm or ())} - {round(time, 3) for time in truths}):
            raise RunError(f"no window ends at t = {', '.join(f'{time:g}' for time in unmatched[:5])}")
        # Branches finish in any order.
        return sorted(readings, key=lambda reading: (reading.method, reading.t))


def _giving(graph: Graph, payload: type) -> list[str]:
    outputs = {name: graph.steps[name].ports.output for name in graph.check()}
    return [name for name, output in outputs.items() if output and output.payload is payload]


def _extractors(graph: Graph) -> list[str]:
    """The nodes that make a pulse from a window, and from no other pulse."""
    pulses, windows = _giving(graph, Pulse), _giving(graph, Window)
    inputs = {name: set(graph.steps[name].producers.values()) for name in pulses}
    return [name for name in pulses if inputs[name].intersection(windows) and inputs[name].isdisjoint(pulses)]


def _method_of(graph: Graph) -> str:
    nodes = (graph.steps[name].node for name in _extractors(graph))
    return "+".join(node.method if isinstance(node, Extractor) else type(node).__name__ for node in nodes)


def _chosen(body: HeartRate | Skip | Keyed[HeartRate | Skip]) -> HeartRate | Skip:
    """Of several faces, the oldest track that has a rate, or else the oldest."""
    if not isinstance(body, Keyed):
        return body
    faces = [body[key] for key in sorted(body)] or [Skip(Status.NO_FACE)]
    return next((face for face in faces if isinstance(face, HeartRate) and face.bpm is not None), faces[0])


def _unanswered(clip: Clip, end: float, window_seconds: float) -> Reading:
    true_bpm = clip.reference.bpm(end - window_seconds, end)
    status = "no_answer" if true_bpm is not None or clip.reference.pulseless else NO_REFERENCE
    return Reading(clip.name, "", end, status, true_bpm)


def _scored(blank: Reading, answer: HeartRate | Skip) -> Reading:
    if blank.status == NO_REFERENCE:
        return blank
    if isinstance(answer, Skip):
        return replace(blank, status=answer.reason)
    return replace(
        blank,
        status=answer.status,
        bpm=answer.bpm,
        candidate_bpm=answer.candidate_bpm if math.isfinite(answer.candidate_bpm) else None,
        quality=answer.quality,
        snr_db=snr_db(answer.waveform, answer.rate_hz, blank.true_bpm) if blank.true_bpm else None,
    )


def read_with_peer(peer: Peer, clips: Sequence[Clip], window_seconds: float) -> Iterator[list[Reading] | str]:
    """For each clip, the peer's readings of the windows that end on whole seconds, or why it failed."""
    for clip, answer in zip(clips, peer.read([clip.video for clip in clips], window_seconds), strict=True):
        if isinstance(answer, str):
            yield answer
            continue
        with VideoFile(clip.video) as video:
            seconds = video.duration() or max((end for end, _, _ in answer), default=0)
        answers = {end: (bpm, quality) for end, bpm, quality in answer}
        readings = []
        for end in range(math.ceil(window_seconds), int(seconds + 1e-3) + 1):
            reading = replace(_unanswered(clip, float(end), window_seconds), method=peer.name)
            if end in answers and reading.status != NO_REFERENCE:
                bpm, quality = answers[end]
                reading = replace(reading, status="ok", bpm=bpm, candidate_bpm=bpm, quality=quality)
            readings.append(reading)
        yield readings


def compressed(clip: Clip, crf: int, path: Path) -> Clip:
    """The clip after H.264 4:2:0 with x264's default preset. An odd last row or column is dropped."""
    if clip.video.is_dir():
        raise UsageError(f"{clip.video}: --crf takes video files, not folders of frames")
    with VideoFile(clip.video) as video:
        fps = video.frame_rate()
    pictures = ((frame.time, to_rgb(frame)) for frame in read_frames(clip.video))
    return replace(clip, video=write_video(path, pictures, fps, "h264", crf, preset="medium"))
