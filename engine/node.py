"""The node contract. A node is a plain object that sees no socket, thread or clock, so a test calls it directly."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, dataclass_transform

from pydantic import ConfigDict

from rppg_engine.engine.context import RunContext
from rppg_engine.engine.errors import UsageError
from rppg_engine.engine.message import Keyed, Payload, Skip, Tick
from rppg_engine.engine.runtime.overload import Shed

WIRING_KEYS = ("type", "inputs", "process")


@dataclass_transform(kw_only_default=True)
class Node:
    """One step of a graph, written for one source and, behind a keyed output, for one key.

    Annotated class attributes are its parameters, validated by pydantic; the string under each is its help.
    Raise ValueError in `__post_init__` to refuse a combination. A `Path` in a graph file is relative to that file.

    The annotations of `process` are its ports:

    - `name: T` is an input. When it holds a `Skip`, the node is not called and the skip passes on.
    - `name: T | Skip` receives skips too. `name: T | None = None` may be left unconnected.
    - `name: Keyed[T | Skip]` receives all keys at once. Otherwise each key has a node of its own,
      made when the key appears and closed when it leaves.
    - `name: Latest[T | Skip]` comes from a periodic clock, and holds the newest value at or before this tick.
    - `tick: Tick` is no port: it tells the source and the media time.
    - The return type is the output, named after it in snake case: `HeartRate` gives `heart_rate`.
      Return a `Skip` to say why there is no value, or a `Keyed` to split the stream.

    Calls: `open`, `reset`, then `process` once a tick, with `reset` again at each new epoch; `finish` when the
    stream has ended; `close` always after a successful `open`. Raise `RunError` for a cause that the user can fix.
    """

    __pydantic_config__: ClassVar[ConfigDict] = ConfigDict(extra="forbid", allow_inf_nan=False)
    process: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls) -> None:
        for name in inspect.get_annotations(cls):
            is_parameter = "ClassVar" not in str(inspect.get_annotations(cls)[name])
            if is_parameter and (name in WIRING_KEYS or hasattr(Node, name)):
                raise UsageError(f"{cls.__name__}: {name!r} has a meaning in every node; rename the parameter")
            if is_parameter and type(vars(cls).get(name)).__hash__ is None:
                advice = "make it a tuple, such as `tuple[float, ...] = (1, 2)`; state belongs in reset()"
                raise UsageError(f"{cls.__name__}: all faces would share the default of {name!r}; {advice}")
        dataclass(kw_only=True, eq=False, repr=False)(cls)

    def open(self) -> None:
        """Acquire models and files. A keyed node is opened once per key, so cache what is slow to load."""

    def reset(self) -> None:
        """Forget the stream so far."""

    def finish(self, complete: bool) -> None:
        """The stream has ended: at its true end if `complete`, otherwise it broke or the run was stopped."""

    def close(self) -> None:
        """Release what `open` acquired."""

    def writes(self) -> Iterable[Path]:
        """The files that this node will write, so that a run can refuse to overwrite its own input."""
        return ()

    @cached_property
    def run_context(self) -> RunContext:
        """The run's clock, and this node's share of the machine. The run sets it before `open`."""
        return RunContext()

    @property
    def counters(self) -> Counter[str]:
        """Events by name, such as losses and reconnects. They appear in the run's statistics."""
        return self.run_context.counters

    def sheds(self, work: Shed, tick: Tick) -> bool:
        """Whether `tick` is too late for optional `work`. A yes is counted as a loss."""
        late = tick.lateness(self.run_context.clock()) > work.value
        if late:
            self.counters[work.counter] += 1
        return late


class Periodic(Node):
    """Starts a slower clock: `process` takes in each tick and returns nothing, and `emit` gives the output.

    `emit(time)` is called at each multiple of `period()` in media time, once the first tick at or after it has been
    processed, or the stream has ended there. A stream shorter than one period gets one call, at its end.
    """

    emit: ClassVar[Callable[..., Any]]

    def period(self) -> float:
        """Seconds between outputs."""
        raise NotImplementedError


class Buffered(Node):
    """Starts a clock of its own: `process` yields any number of outputs, as a node that looks ahead must.

    Its return type is `Iterator[T]`. It takes keyed inputs whole.
    """

    def flush(self) -> Iterator[Any]:
        """Yield what is still held. Called before `reset` at a new epoch, and before `finish`."""
        return iter(())


class Batched(Node):
    """Works on many inputs at once, where the cost of each array call would otherwise dominate. A batch is the values
    of all keys and, on a file, of several periodic ticks. The node defines one or both of two methods, whose arguments
    are named as those of `process` and hold one sequence each, and which return one result for each position.

    `prepare` gets the values of all keys. It may use what `open` acquired but no state of the stream. Each call
    fetches its own result with `prepared`.

    `process_many` is called in place of `process`, with one key's consecutive calls, so it may keep state.
    """

    prepare: ClassVar[Callable[..., Sequence[Any]]]
    process_many: ClassVar[Callable[..., Sequence[Any]]]

    @cached_property
    def _batch(self) -> dict[tuple[int, ...], Any]:
        """The results of the current batch, by the identities of their inputs."""
        return {}

    def prepared(self, *inputs: Payload) -> Any:
        """The result of `prepare` for these inputs, in the order of its arguments. Outside a run, it is made now."""
        key = tuple(map(id, inputs))
        return self._batch[key] if key in self._batch else self.prepare(*([each] for each in inputs))[0]


class Sink(Node):
    """The end of a graph. One sink serves all sources, on a thread of its own, so it never stalls a live one.

    It opens after the first source has. `reset` is called once, and `finish` when the last source has ended.
    It takes keyed inputs whole.
    """

    def sampling_period(self) -> float:
        """If above 0, only one tick in this many seconds of media time is sent to it."""
        return 0.0


class Capture(NamedTuple):
    """One item from a source."""

    value: Payload | Skip | Keyed[Any]
    time: float
    """Media time in seconds from the first item. It never falls."""
    duration: float = 0.0
    """How long the item lasts, which gives the time at which the stream ends."""
    arrival: float | None = None
    """When its data reached this machine, on `time.monotonic`; now, if None."""
    new_epoch: bool = False
    """The stream broke just before this item."""


class Source(Node):
    """The start of a graph. The graph runs once for each input that the user names.

    `name` and `live` are asked before `open`. A live source has to yield about every quarter of a second, a `Skip`
    that says why if it has nothing else, so that outputs keep coming and the run can stop. Under overload
    it may be closed, and another opened in its place later.
    """

    produces: ClassVar[Any] = Payload
    """The type of its output: a payload type, or `Keyed` of one."""

    input: str | None = None
    """What to read. `-i` sets it."""

    @property
    def name(self) -> str:
        """What records call this source. It holds no credentials."""
        raise NotImplementedError

    @property
    def live(self) -> bool:
        """Whether data keeps coming regardless of the reader: such a source sheds, and any other blocks."""
        return False

    @property
    def buffers(self) -> bool:
        """Whether a live source keeps receiving while it is not read, and tells each item's true `arrival`.

        Its nodes then run on its own thread, which costs less. See `RunContext.working`.
        """
        return False

    def output_type(self) -> Any:
        """Overridden where the input decides the type. `Payload` itself means that it is not known yet."""
        return self.produces

    def duration(self) -> float | None:
        """The whole length in seconds, if `open` found it."""
        return None

    def read(self, max_latency: float) -> Iterator[Capture]:
        """Yield the stream. Raising `RunError` ends it there: earlier results are kept, and the run fails."""
        raise NotImplementedError
