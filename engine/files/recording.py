"""Recording an edge to a file, and playing it again as a source.

The file is a msgpack stream: a header map, then each message as the list of its frames, the last being `End`.
"""

import logging
import os
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import msgpack

from rppg_engine.engine.errors import RunError, UsageError
from rppg_engine.engine.files.output import Output, writing
from rppg_engine.engine.graph import limits
from rppg_engine.engine.graph.parameters import changed_parameters, fresh
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.message import NO_KEY, End, Keyed, Message, Payload, Skip, Tick
from rppg_engine.engine.node import Capture, Node, Source
from rppg_engine.engine.transport import codec

logger = logging.getLogger(__name__)

FORMAT = "rppg-engine recording"
FORMAT_VERSION = 1
SUFFIX = ".rppg"

Origin = dict[str, dict[str, Any]]


class Recorder(Node):
    """Writes every message of one edge to a file, which `replay` plays again.

    Record a node behind the ROI to keep the signal and no picture of the face.
    """

    path: Path
    """The file to write, ending in .rppg."""
    origin: Origin | None = None
    """Set by the run: the nodes that made the stream and their settings, the recorded node last."""
    begun: float = 0.0
    """Set by the run: its Unix time, by which a restarted camera tells its own recording from an older one."""

    def __post_init__(self) -> None:
        if self.path.suffix != SUFFIX:
            raise ValueError(f"{self.path}: the name of a recording ends in {SUFFIX}")

    def writes(self) -> Iterable[Path]:
        return [self.path]

    def open(self) -> None:
        self._last: Tick | None = None
        self._step = 0.0
        self._output = Output(self.path, keep_unfinished=True)
        self._file: BinaryIO | None = None

    def process(self, tick: Tick, value: Keyed[Payload | Skip] | Skip) -> None:
        with writing(self.path):
            if self._last is None:
                self._begin(tick)
            else:
                self._step = tick.time - self._last.time
            self._last = tick
            self._write(tick, value.get(NO_KEY, value) if isinstance(value, Keyed) else value)

    def finish(self, complete: bool) -> None:
        if self._file and self._last is not None:
            with writing(self.path):
                self._write(self._last._replace(time=self._last.time + self._step), End(complete))
                self._file.close()
            self._output.publish()

    def close(self) -> None:
        with closing(self._output), writing(self.path):
            if self._file:
                self._file.close()

    def _begin(self, tick: Tick) -> None:
        """A camera's recording grows under its own name, so that it carries on after the camera's lane restarts."""
        resumes = tick.live and self._holds_this_take()
        if tick.live and not resumes:
            self._output.set_aside()
        self._file = os.fdopen(self._output.open_log(), "ab") if tick.live else self._output.draft.open("wb")
        if not resumes:
            header = {"format": FORMAT, "version": FORMAT_VERSION, "source": tick.source, "origin": self.origin}
            self._file.write(msgpack.packb(header | {"duration": tick.duration}, unicode_errors="replace"))

    def _holds_this_take(self) -> bool:
        return self.path.is_file() and (status := self.path.stat()).st_size > 0 and status.st_mtime > self.begun

    def _write(self, tick: Tick, body: Any) -> None:
        assert self._file
        body = body.exported() if isinstance(body, Payload) else body
        self._file.write(msgpack.packb(codec.encode(Message(Tick("", tick.epoch, tick.number, tick.time), body))))


class Replay(Source):
    """Plays a recording of an edge exactly, under its source's name. Its output has the recorded type."""

    @cached_property
    def header(self) -> dict[str, Any]:
        with closing(self._items()) as items:
            header = next(items, None)
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise RunError(f"{self.input}: not a recording made by rppg-engine")
        if header.get("version") != FORMAT_VERSION:
            found = f"a recording of version {header.get('version')}"
            raise RunError(f"{self.input}: {found}, and this release reads version {FORMAT_VERSION}")
        return header

    @property
    def name(self) -> str:
        return str(self.header["source"])

    def duration(self) -> float | None:
        return self.header["duration"] or None

    def output_type(self) -> Any:
        return self._recorded_type if self.input else Payload

    @cached_property
    def _recorded_type(self) -> Any:
        keyed, payload = False, Payload
        with closing(self._messages()) as messages:
            for _, body in messages:
                keyed |= isinstance(body, Keyed)
                values = body.values() if isinstance(body, Keyed) else [body]
                payload = next((type(each) for each in values if isinstance(each, Payload)), Payload)
                if payload is not Payload:
                    break
        return Keyed[payload] if keyed else payload  # type: ignore[valid-type]

    def read(self, max_latency: float) -> Iterator[Capture]:
        held: Message | None = None
        epoch = None
        for message in self._messages():
            if held is not None:
                new_epoch, epoch = epoch not in (None, held.tick.epoch), held.tick.epoch
                yield Capture(held.body, held.tick.time, message.tick.time - held.tick.time, new_epoch=new_epoch)
            # A camera has no end, so stopping it leaves a whole recording.
            if isinstance(message.body, End) and (message.body.complete or not self.duration()):
                return
            held = message
        raise RunError(f"{self.input}: the recording breaks off at {held.tick.time if held else 0:.2f} s")

    def _messages(self) -> Generator[Message, None, None]:
        assert self.header
        with closing(self._items()) as items:
            next(items)
            for frames in items:
                try:
                    yield codec.decode(frames)
                except RunError as error:
                    raise RunError(f"{self.input}: {error}") from None

    def _items(self) -> Generator[Any, None, None]:
        if not self.input:
            raise UsageError(f"a replay node needs a {SUFFIX} file; give it with -i")
        try:
            with Path(self.input).open("rb") as file:
                yield from msgpack.Unpacker(file, max_buffer_size=limits.MESSAGE_BYTES, max_array_len=1 << 16)
        except OSError as error:
            raise RunError(f"{self.input}: {error.strerror}") from None
        except (ValueError, msgpack.UnpackException):
            raise RunError(f"{self.input}: damaged, or not a recording made by rppg-engine") from None


def with_origins(graph: Graph) -> Graph:
    """`graph`, with each recorder told what makes its input."""
    graph = graph.copy()
    for step in list(graph.steps.values()):
        if isinstance(step.node, Recorder):
            before = graph.upstream_of(list(step.producers.values()))
            graph.steps[step.name] = replace(step, node=fresh(step.node, origin=_origin(before), begun=time.time()))
    return graph


def _origin(graph: Graph) -> Origin:
    origin: Origin = {}
    for name in graph.check():
        node = graph.steps[name].node
        if isinstance(node, Replay) and node.input:
            origin |= node.header["origin"]
        else:
            origin[name] = {"class": type(node).__name__, "parameters": changed_parameters(node)}
    return origin


def replaying(graph: Graph, inputs: Sequence[str] | Mapping[str, str]) -> Graph:
    """`graph` as it has to be for `inputs`: where they are recordings, it starts at the recorded node."""
    texts = list(inputs.values() if isinstance(inputs, Mapping) else inputs)
    replays = [Replay(input=each) for each in texts if each.endswith(SUFFIX)]
    if not replays or isinstance(graph.source.node, Replay):
        return graph
    *_, name = replays[0].header["origin"]
    if len(replays) < len(texts):
        raise UsageError(f"{replays[0].input} is a recording of an edge; run it apart from other kinds of input")
    if name not in graph.steps:
        raise UsageError(f"{replays[0].input} holds the output of the node {name!r}, which {graph.origin} lacks")
    for replay in replays:
        _check_origin(replay, graph.upstream_of([name]), name)
    return graph.starting_at(name, replays[0])


def _check_origin(replay: Replay, before: Graph, name: str) -> None:
    """The recording stands in for the nodes of `before`, so what the graph asks of them has to be what they did."""
    made: Origin = replay.header["origin"]
    needed = {name} | {
        producer
        for step in before.steps.values()
        for port, producer in step.producers.items()
        if step.name in made and not step.ports.inputs[port].optional
    }
    for node, asked in _origin(before).items():
        done = made.get(node, {"class": None})
        # A later release may give a shipped graph another optional node, and older recordings still have to play.
        if node not in made and node not in needed and not asked["parameters"]:
            logger.warning("%s was recorded without the node %r, and lacks what that adds", replay.input, node)
        elif done["class"] != asked["class"] or done["parameters"] | asked["parameters"] != done["parameters"]:
            raise UsageError(f"{replay.input} was recorded with other settings of {node!r}; record it again")
