"""Video that keeps 8 to 14 bits in the low end of 16, as depth, infrared and machine-vision cameras do."""

import re
from typing import cast

import av
import numpy as np

_SIXTEEN_BIT_INTEGERS = re.compile(r"(gray16|gbra?p16|yuva?4\d\dp16|(?:rgb|bgr)48)(le|be)")


class Depth:
    """The bits in use, by the brightest sample so far. No tag states them, and unscaled they would read as black."""

    def __init__(self) -> None:
        self._bits = 8

    def fill_range(self, picture: av.VideoFrame) -> int:
        """Shift the samples of a 16-bit picture up to its full range, in place. Gives the bits of that shift."""
        kind = _SIXTEEN_BIT_INTEGERS.fullmatch(picture.format.name) if self._bits < 16 else None
        if kind is None:
            return 0
        picture.make_writable()
        dtype, per_pixel = "<u2" if kind[2] == "le" else ">u2", 3 if kind[1].endswith("48") else 1
        planes = [
            np.frombuffer(cast(bytes, plane), dtype).reshape(plane.height, -1)[:, : plane.width * per_pixel]
            for plane in picture.planes[:3]
        ]
        needed = max(int(plane.max()) for plane in planes).bit_length()
        self._bits = max(self._bits, needed + needed % 2)
        for plane in planes:
            plane <<= 16 - self._bits
        return 16 - self._bits
