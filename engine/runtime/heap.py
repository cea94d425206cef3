"""Handing freed memory back to the system."""

import ctypes
from functools import cache

# glibc keeps what an ended thread freed, about 25 MB for each restart of a camera. Other C libraries do not.
TRIM_SECONDS = 10.0


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def trim() -> None:
    if hasattr(_c_library(), "malloc_trim"):
        _c_library().malloc_trim(0)
