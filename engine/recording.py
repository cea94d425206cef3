"""Recording an edge to a file, and playing it again as a source.

The file is a msgpack stream: a header map, then each message as the list of its frames, the last being `End`.
"""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import msgpack

from rppg_engine.engine import codec, limits
from rppg_engine.engine.errors import RunError, UsageError
from rppg_engine.engine.graph import Graph
from rppg_engine.engine.message import NO_KEY, End, Keyed, Message, Payload, Skip, Tick
from rppg_engine.engine.node import Capture, Node, Source
from rppg_engine.engine.ports import ports_of

FORMAT = "rppg-engine recording"
FORMAT_VERSION = 1
SUFFIX = ".rppg"


class Recorder(Node):
    """Writes every message of one edge to a file, which `replay` plays again.

    Record a node behind the ROI to keep the signal and no picture of the face.
    """

    path: Path
    """The file to write, ending in .rppg."""
    node: str | None = None
    """The node whose place the recording takes when it is given to `-i`. By default the first of its type."""

    def __post_init__(self) -> None:
        if self.path.suffix != SUFFIX:
            raise ValueError(f"{self.path}: the name of a recording ends in {SUFFIX}")

    def writes(self) -> Iterable[Path]:
        return [self.path]

    def open(self) -> None:
        self._last: Tick | None = None
        self._step = 0.0
        with self._explained():  # Emptied only at the first message, so that a wrong input costs no recording.
            self._file = os.fdopen(os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "ab")

    def process(self, tick: Tick, value: Keyed[Payload | Skip] | Skip) -> None:
        with self._explained():
            if self._last is not None:
                self._step = tick.time - self._last.time
            elif not tick.live or not tick.epoch or not self._file.tell():  # Else a live source was restarted.
                self._file.truncate(0)
                header = {"format": FORMAT, "version": FORMAT_VERSION, "source": tick.source, "node": self.node}
                self._file.write(msgpack.packb(header | {"duration": tick.duration}, unicode_errors="replace"))
            self._last = tick
            self._write(tick, value.get(NO_KEY, value) if isinstance(value, Keyed) else value)

    def finish(self, complete: bool) -> None:
        if self._last is not None:
            with self._explained():
                self._write(self._last._replace(time=self._last.time + self._step), End(complete))

    def close(self) -> None:
        with self._explained():
            self._file.close()

    def _write(self, tick: Tick, body: Any) -> None:
        self._file.write(msgpack.packb(codec.encode(Message(Tick("", tick.epoch, tick.number, tick.time), body))))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"cannot write {self.path}: {error.strerror}") from None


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
            if isinstance(message.body, End):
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


def replaying(graph: Graph, inputs: Sequence[str]) -> Graph:
    """`graph` as it has to be for `inputs`: where they are recordings, it starts at the recorded node."""
    recordings = [each for each in inputs if each.endswith(SUFFIX)]
    if not recordings or isinstance(graph.source.node, Replay):
        return graph
    if len(recordings) < len(inputs):
        raise UsageError(f"{recordings[0]} is a recording of an edge; run it apart from other kinds of input")
    replay = Replay(input=recordings[0])
    recorded = ports_of(replay).output
    assert recorded is not None
    outputs = {name: graph.steps[name].ports.output for name in graph.check()}
    fitting = [name for name, output in outputs.items() if output and issubclass(output.payload, recorded.payload)]
    if replay.header["node"] in fitting:
        return graph.starting_at(replay.header["node"], replay)
    if not fitting or recorded.payload is Payload:
        raise UsageError(f"{recordings[0]} holds {recorded.payload.__name__}, which no node of {graph.origin} gives")
    return graph.starting_at(fitting[0], replay)
