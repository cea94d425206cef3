"""A short name for all that a stored result depends on."""

import hashlib

import numpy as np


def fingerprint(*parts: object) -> str:
    """A digest of arrays by their bytes, and of anything else by its `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()[:32]
