import dataclasses
from http import HTTPMethod
from signal import Signals

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from rppg_engine.engine import Keyed, RunError, Skip, Tick
from rppg_engine.engine.graph import limits
from rppg_engine.engine.message import End, Message
from rppg_engine.engine.transport import codec
from support.toy_payloads import Number

any_array = arrays.arrays(st.sampled_from(["u1", "<f4", ">f8", "c8", "?"]), arrays.array_shapes(min_dims=0, min_side=0))


def through(body):
    return codec.decode([bytes(frame) for frame in codec.encode(Message(Tick("a", 1, 2, 0.5), body))])


@given(st.lists(any_array, max_size=4))
def test_arrays_survive_and_are_aligned(originals):
    originals = [each.T for each in originals]
    tick, body = through(Keyed({key: Number(key, each) for key, each in enumerate(originals)}))
    assert tick == Tick("a", 1, 2, 0.5)
    assert isinstance(body, Keyed)
    for original, number in zip(originals, body.values(), strict=True):
        np.testing.assert_array_equal(number.array, original, strict=True)
        assert number.array.flags.aligned


def test_a_large_array_is_not_copied():
    large = np.zeros(codec.LARGE_BYTES, np.uint8)
    assert np.shares_memory(np.frombuffer(codec.encode(Message(Tick(), Number(0, large)))[2], np.uint8), large)


@given(
    st.recursive(
        st.none()
        | st.integers(0, 9)
        | st.text()
        | st.sampled_from([np.float32(0.1), np.float64(2), Signals.SIGINT, HTTPMethod.GET])
        | st.sampled_from(
            [np.arange(6).reshape(2, 3).T, np.zeros((300, 300))[::-1], Skip("why"), Skip(HTTPMethod.GET), Tick()]
        ),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner) | st.builds(Number, inner, inner),
        max_leaves=8,
    )
)
def test_a_consumer_on_the_same_thread_gets_what_a_socket_would_give(value):
    def described(each):
        if isinstance(each, np.ndarray):
            return each.dtype, each.shape, each.flags.c_contiguous, each.flags.writeable, each.tobytes()
        if isinstance(each, Number | Skip):
            return type(each), [described(getattr(each, field.name)) for field in dataclasses.fields(each)]
        if isinstance(each, dict | tuple):
            return type(each), [described(part) for part in (each.items() if isinstance(each, dict) else each)]
        return type(each), each

    message = Message(Tick(), Keyed({1: Number(value, np.zeros(1))}))
    sent = codec.decode([bytes(frame) for frame in codec.encode(message)])
    assert described(codec.as_received(message).body) == described(sent.body)


def test_a_large_array_is_lent_read_only_within_a_thread():
    large = np.zeros(codec.LARGE_BYTES, np.uint8)
    received = codec.as_received(Message(Tick(), Number(0, large))).body.array
    assert np.shares_memory(received, large)
    assert large.flags.writeable
    assert not received.flags.writeable


@pytest.mark.parametrize("body", [Skip("why"), End(True), Keyed({3: Skip("why")}), Keyed()])
def test_markers_survive(body):
    assert through(body).body == body


def test_a_file_name_that_is_not_utf8_survives():
    frames = codec.encode(Message(Tick("caf\udce9.mp4"), Skip("x")))
    assert codec.decode(frames).tick.source == "caf\udce9.mp4"


def test_a_device_array_stays_put_within_a_thread_and_comes_to_the_host_otherwise():
    class OnDevice:
        __cuda_array_interface__ = None

        def get(self):
            return np.arange(3)

    message = Message(Tick(), Number(0, OnDevice()))
    assert codec.as_received(message).body.array is message.body.array
    assert codec.decode(codec.encode(message)).body.array.tolist() == [0, 1, 2]


def test_objects_and_huge_arrays_are_refused():
    with pytest.raises(TypeError, match="cannot travel"):
        through(Number(0, np.array([object()])))
    with pytest.raises(RunError, match="over the limit"):
        through(Number(0, np.broadcast_to(np.uint8(0), limits.MESSAGE_BYTES + 1)))


@given(st.data())
def test_a_damaged_header_is_decoded_or_refused(data):
    header, *rest = map(bytearray, codec.encode(Message(Tick(), Keyed({1: Number(2, np.ones(3))}))))
    header[data.draw(st.integers(0, len(header) - 1))] = data.draw(st.integers(0, 255))
    try:
        assert isinstance(codec.decode([header, *rest]), Message)
    except RunError as error:
        assert "message" in str(error)  # noqa: PT017


def test_another_version_is_named():
    with pytest.raises(RunError, match="version 9"):
        codec.decode([msgpack.packb((9, (), False, None))])
