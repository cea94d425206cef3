"""Decoding H.265 so that damage is an error. Left to itself, FFmpeg hides what it finds, and it finds only some."""

import errno
from collections import deque
from typing import Any, cast

import av
import numpy as np
from numpy.typing import NDArray

# Told to fail, the decoder also fails on cameras' malformed notes (prefix SEI, type 39), which hold no picture.
_WITHOUT_NOTES = "filter_units=remove_types=39"
# The smallest coding tree block, in pixels. Samples this far apart meet every one.
_BLOCK = 16
# A row is suspect when its mean change, in levels of 255, exceeds this many times the usual change plus a floor.
_JUMP_FACTOR, _JUMP_LEVELS = 3.0, 3.0
# The second decoder may repeat this many packets at once, and in the long run this share of all.
_MOST_REPEATED, _REPEATED_SHARE = 300, 0.05
# More pictures than H.265 may keep for reference.
_HELD_PICTURES = 17


class StrictH265:
    """FFmpeg notices illegal values, but neither a slice that ends early nor garbage that happens to be legal.

    A sound stream decodes to the same bits in every way, and a damaged one seldom does. So where a picture looks
    unfinished or changes abruptly, a second decoder repeats the work since the keyframe, and the two have to agree.
    """

    def __init__(self, stream: av.VideoStream, threads: int) -> None:
        self._filter = av.BitStreamFilterContext(_WITHOUT_NOTES, stream, stream)
        self._context = stream.codec_context
        self._context.options = {"err_detect": "crccheck+explode"}
        # With two slice threads, FFmpeg starts each row of blocks at its stated entry point, if it has one. With one,
        # like the second decoder, it reads on from the row before. The two ways meet different errors.
        # Frame threads would do without the entry points, so what is found would depend on the number of cores.
        self._context.thread_count, self._context.thread_type = max(threads, 2), "SLICE"
        self._packets: deque[av.Packet[Any]] = deque(maxlen=_MOST_REPEATED)
        self._allowance = float(_MOST_REPEATED)
        self._left_in_buffer: dict[int, NDArray[np.float32]] = {}
        self._previous = np.zeros((0, 0), np.float32)
        self._usual_change = 0.0

    def decode(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        """As `CodecContext.decode`, but it empties the packet."""
        pictures = self._context.decode(None) if packet is None else []
        for each in [] if packet is None else self._filter.filter(packet):
            self._packets.append(each)
            self._allowance = min(self._allowance + _REPEATED_SHARE, _MOST_REPEATED)
            pictures += self._context.decode(each)
        for picture in [] if self._context.is_hwaccel else pictures:
            if self._is_suspect(picture) and self._repeats_differently(picture):
                raise av.InvalidDataError(errno.EBADMSG, "two decodings differ")
        return pictures

    def forget(self) -> None:
        self._packets.clear()

    def _is_suspect(self, picture: av.VideoFrame) -> bool:
        levels = 2 ** (picture.format.components[0].bits - 8)
        rows = _luma(picture)[::-_BLOCK, ::_BLOCK] / np.float32(levels)
        previous, self._previous = self._previous, rows
        if previous.shape != rows.shape or len(self._left_in_buffer) > _MOST_REPEATED:
            self._left_in_buffer.clear()
        # What is not decoded keeps the pixels of the last picture that had its buffer.
        stale = self._left_in_buffer.get(picture.planes[0].buffer_ptr)
        self._left_in_buffer[picture.planes[0].buffer_ptr] = rows[0]
        if previous.shape != rows.shape:
            return False
        changes = np.abs(rows - previous)
        change, usual = float(changes.mean(axis=1).max()), self._usual_change
        self._usual_change += (change - usual) / 4
        unfinished = (
            stale is not None and np.array_equal(stale, rows[0]) and 4 * np.count_nonzero(changes[0]) > stale.size
        )
        return bool(unfinished) or change > _JUMP_FACTOR * usual + _JUMP_LEVELS

    def _repeats_differently(self, picture: av.VideoFrame) -> bool:
        if picture.pts is None:
            return False
        packets = list(self._packets)
        starts = [at for at, each in enumerate(packets) if each.is_keyframe and (each.pts or 0) <= picture.pts]
        if not starts or len(packets) - starts[-1] > self._allowance:
            return False
        self._allowance -= len(packets) - starts[-1]
        # A stamp that occurs twice, as after a reset of the clock, does not tell which picture is meant.
        if sum(each.pts == picture.pts for each in packets) != 1:
            return False
        second = av.CodecContext.create("hevc", "r")
        second.extradata, second.thread_count = self._context.extradata, 1
        # Held, so that its buffers come round in another order, and what is left in them differs.
        held: deque[av.VideoFrame] = deque(maxlen=_HELD_PICTURES)
        for packet in [*packets[starts[-1] :], None]:
            try:
                repeated = second.decode(packet)
            except av.FFmpegError:
                return False
            for again in repeated:
                if again.pts == picture.pts:
                    return not again.is_corrupt and not np.array_equal(_luma(again), _luma(picture))
                held.append(again)
        return False


def _luma(picture: av.VideoFrame) -> NDArray[Any]:
    plane, dtype = picture.planes[0], np.uint8 if picture.format.components[0].bits == 8 else np.uint16
    return np.frombuffer(cast(bytes, plane), dtype).reshape(plane.height, -1)[:, : plane.width]
