"""Noticing that an H.264 stream has lost a whole frame, which FFmpeg conceals without a word.

Syntax as in ITU-T H.264, 7.3.2.1.1 (sequence parameter set) and 7.3.3 (slice header).
"""

import re
from contextlib import suppress

_START_CODE = re.compile(b"\0\0\1")
_SLICE, _IDR_SLICE, _SEQUENCE_PARAMETERS = 1, 5, 7
_PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}


class _Bits:
    def __init__(self, escaped: memoryview) -> None:
        content = bytes(escaped).replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(content), 8 * len(content)

    def take(self, count: int) -> int:
        """Raises ValueError past the end."""
        self._left -= count
        return self._value >> self._left & (1 << count) - 1

    def golomb(self) -> int:
        zeros = 0
        while not self.take(1):
            zeros += 1
        return (1 << zeros) - 1 + self.take(zeros)


class FrameNumbers:
    """Follows `frame_num`, which counts the frames that others are predicted from."""

    def __init__(self, parameter_sets: bytes) -> None:
        self._width = 0
        self._reference: int | None = None
        self.follows_loss(memoryview(parameter_sets))

    def follows_loss(self, packet: memoryview) -> bool:
        """Take the next packet, in Annex B form, and say whether a reference frame is missing before it."""
        with suppress(ValueError, IndexError):
            for start in (code.end() for code in _START_CODE.finditer(packet)):
                kind, is_reference = packet[start] & 0x1F, bool(packet[start] & 0x60)
                if kind == _SEQUENCE_PARAMETERS:
                    self._width = _frame_number_width(_Bits(packet[start + 1 : start + 512]))
                elif kind in (_SLICE, _IDR_SLICE):
                    return self._skips(_Bits(packet[start + 1 : start + 16]), is_reference) and kind == _SLICE
        return False

    def _skips(self, header: _Bits, is_reference: bool) -> bool:
        for _ in ("first_mb_in_slice", "slice_type", "pic_parameter_set_id"):
            header.golomb()
        number, previous = header.take(self._width), self._reference
        if is_reference:
            self._reference = number
        return previous is not None and (number - previous) % (1 << self._width) > 1


def _frame_number_width(bits: _Bits) -> int:
    """The bits in `frame_num`, or 0 where it proves nothing."""
    profile = bits.take(24) >> 16
    bits.golomb()
    if profile in _PROFILES_WITH_CHROMA_FORMAT:
        full_chroma = bits.golomb() == 3
        if full_chroma and bits.take(1):
            return 0
        bits.golomb(), bits.golomb(), bits.take(1)
        for index in range(bits.take(1) * (12 if full_chroma else 8)):
            _skip_scaling_list(bits, bits.take(1) * (16 if index < 6 else 64))
    width = bits.golomb() + 4
    order_count_type = bits.golomb()
    if order_count_type == 0:
        bits.golomb()
    elif order_count_type == 1:
        bits.take(1), bits.golomb(), bits.golomb()
        for _ in range(bits.golomb()):
            bits.golomb()
    bits.golomb()
    gaps_allowed = bits.take(1)
    return 0 if gaps_allowed or width > 16 else width


def _skip_scaling_list(bits: _Bits, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.golomb()
        scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
        if not scale:
            return
