"""A message on the wire: one msgpack header, then each of its arrays as a raw frame. Nothing is pickled."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import msgpack
import numpy as np

from rppg_engine.engine import limits
from rppg_engine.engine.errors import RunError
from rppg_engine.engine.message import End, Keyed, Message, Payload, Skip, Tick

VERSION = 1
_TAG = "__type__"


def encode(message: Message, on_device: list[Any] | None = None) -> list[Any]:
    """The frames of `message`. Arrays are not copied.

    Device arrays are appended to `on_device` and stay where they are; without it they are brought to the host.
    """
    frames: list[Any] = [b""]

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            if value.dtype.kind not in "biufc":
                raise TypeError(f"an array of {value.dtype} cannot travel on an edge")
            if value.nbytes > limits.MESSAGE_BYTES:
                raise RunError(f"an array of {value.nbytes} bytes is over the limit of {limits.MESSAGE_BYTES}")
            frames.append(np.ascontiguousarray(value))
            return {_TAG: "array", "dtype": value.dtype.str, "shape": value.shape}
        if isinstance(value, Payload):
            return {_TAG: type(value).__name__, **vars(value)}
        if isinstance(value, Skip):
            return {_TAG: "skip", "reason": value.reason}
        if isinstance(value, End):
            return {_TAG: "end", "complete": value.complete}
        if isinstance(value, np.generic):
            return value.item()
        if hasattr(value, "__cuda_array_interface__"):
            if on_device is None:
                return plain(value.get())
            on_device.append(value)
            return {_TAG: "device", "index": len(on_device) - 1}
        raise TypeError(f"a {type(value).__name__} cannot travel on an edge")

    tick, body = message
    frames[0] = msgpack.packb((VERSION, tick, isinstance(body, Keyed), body), default=plain)
    return frames


def decode_from(header: bytes, next_frame: Callable[[int], Any], on_device: Sequence[Any] = ()) -> Message:
    """Rebuild a message. `next_frame` is told the size of each array in turn and gives its bytes."""

    def rich(fields: dict[str, Any]) -> Any:
        tag = fields.pop(_TAG, None)
        if tag is None:
            return fields
        if tag == "array":
            dtype, shape = np.dtype(fields["dtype"]), fields["shape"]
            return np.frombuffer(next_frame(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
        if tag == "skip":
            return Skip(**fields)
        if tag == "end":
            return End(**fields)
        if tag == "device":
            return on_device[fields["index"]]
        if tag not in Payload.types:
            raise RunError(f"a message holds a {tag}, a type that no node of this graph uses")
        return Payload.types[tag](**fields)

    version, tick, keyed, body = msgpack.unpackb(header, object_hook=rich, use_list=False, strict_map_key=False)
    if version != VERSION:
        raise RunError(f"a message has format version {version}, and this release reads version {VERSION}")
    return Message(Tick(*tick), Keyed(body) if keyed else body)


def decode(frames: Sequence[bytes]) -> Message:
    """Rebuild a message from frames that came from outside the run, and so may be anything."""
    arrays = iter(frames[1:])
    try:
        return decode_from(frames[0], lambda _size: next(arrays))
    except (LookupError, StopIteration, TypeError, ValueError, msgpack.UnpackException) as error:
        raise RunError(f"not an rppg-engine message: {error or type(error).__name__}") from None
