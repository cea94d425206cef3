"""A message on the wire: a msgpack header, one frame of its small arrays, and one frame for each large array.

The header gives each array's dtype, shape, frame and offset. Arrays are raw bytes in C order. Nothing is pickled.
"""

import math
from collections.abc import Sequence
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from rppg_engine.engine.errors import RunError
from rppg_engine.engine.graph import limits
from rppg_engine.engine.message import End, Keyed, Message, Payload, Skip, Tick

VERSION = 1
_TAG = "__type__"
# Sending a frame costs about as much as copying this many bytes.
LARGE_BYTES = 65536
_ALIGNMENT = 16
_ANY_FILE_NAME = "surrogateescape"
_PLAIN = frozenset({float, int, str, bool, bytes, type(None)})


def encode(message: Message) -> list[Any]:
    """The frames of `message`. Large arrays are not copied, and device arrays are brought to the host."""
    small = bytearray()
    frames: list[Any] = [b"", small]

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            _check(value)
            if value.nbytes < LARGE_BYTES:
                frame, offset = 1, len(small)
                small.extend(value.tobytes() + bytes(-value.nbytes % _ALIGNMENT))
            else:
                frame, offset = len(frames), 0
                frames.append(np.ascontiguousarray(value).data.cast("B"))
            return {_TAG: "array", "dtype": value.dtype.str, "shape": value.shape, "frame": frame, "offset": offset}
        if isinstance(value, Payload):
            return {_TAG: type(value).__name__, **vars(value)}
        if isinstance(value, Skip):
            return {_TAG: "skip", "reason": value.reason, "about": value.about}
        if isinstance(value, End):
            return {_TAG: "end", "complete": value.complete}
        if isinstance(value, np.generic):
            return value.item()
        if hasattr(value, "__cuda_array_interface__"):
            return plain(value.get())
        raise TypeError(f"a {type(value).__name__} cannot travel on an edge")

    tick, body = message
    frames[0] = msgpack.packb(
        (VERSION, tick, isinstance(body, Keyed), body), default=plain, unicode_errors=_ANY_FILE_NAME
    )
    return frames


def _check(array: NDArray[Any]) -> None:
    if array.dtype.kind not in "biufc":
        raise TypeError(f"an array of {array.dtype} cannot travel on an edge")
    if array.nbytes > limits.MESSAGE_BYTES:
        raise RunError(f"an array of {array.nbytes} bytes is over the limit of {limits.MESSAGE_BYTES}")


def as_received(message: Message) -> Message:
    """What encoding and decoding would make of `message`, for a consumer on the same thread, at a fifth of the cost.

    Device arrays stay where they are.
    """
    tick, body = message
    if isinstance(body, Keyed):
        return Message(tick, Keyed({_received(key): _received(value) for key, value in body.items()}))
    return Message(tick, _received(body))


def _received(value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is np.ndarray:
        _check(value)
        array = value.view() if value.nbytes >= LARGE_BYTES and value.flags.c_contiguous else value.copy()
        array.setflags(write=False)
        return array
    if isinstance(value, Payload):
        payload = object.__new__(kind)
        vars(payload).update(
            {name: each if type(each) in _PLAIN else _received(each) for name, each in vars(value).items()}
        )
        return payload
    if isinstance(value, tuple | list):
        return tuple([each if type(each) in _PLAIN else _received(each) for each in value])
    if isinstance(value, dict):
        return {_received(key): _received(each) for key, each in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    if (kind is Skip and type(value.reason) is str) or hasattr(value, "__cuda_array_interface__"):
        return value
    header, small, *large = encode(Message(Tick(), (value,)))
    return decode_trusted([header, bytes(small), *(each.toreadonly() for each in large)]).body[0]


def decode_trusted(frames: Sequence[Any]) -> Message:
    """Rebuild a message from this run's own frames. Its arrays are views of them."""

    def rich(fields: dict[str, Any]) -> Any:
        tag = fields.pop(_TAG, None)
        if tag is None:
            return fields
        if tag == "array":
            shape = fields["shape"]
            flat = np.frombuffer(frames[fields["frame"]], fields["dtype"], math.prod(shape), fields["offset"])
            return flat.reshape(shape)
        if tag == "skip":
            return Skip(**fields)
        if tag == "end":
            return End(**fields)
        if tag not in Payload.types:
            raise RunError(f"a message holds a {tag}, a type that no node of this graph uses")
        return Payload.types[tag](**fields)

    version, tick, keyed, body = msgpack.unpackb(
        frames[0], object_hook=rich, use_list=False, strict_map_key=False, unicode_errors=_ANY_FILE_NAME
    )
    if version != VERSION:
        raise RunError(f"a message has format version {version}, and this release reads version {VERSION}")
    return Message(Tick(*tick), Keyed(body) if keyed else body)


def decode(frames: Sequence[bytes]) -> Message:
    """Rebuild a message from frames that came from outside the run, and so may be anything."""
    try:
        return decode_trusted(frames)
    except (LookupError, OverflowError, TypeError, ValueError, msgpack.UnpackException) as error:
        raise RunError(f"not an rppg-engine message: {str(error) or type(error).__name__}") from None


def pack(value: Any) -> bytes:
    """Payloads that hold no arrays, as one string of bytes."""
    return bytes(encode(Message(Tick(), value))[0])


def unpack(content: bytes) -> Any:
    return decode([content]).body
