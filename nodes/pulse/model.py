"""The weights of the pulse nets: one NumPy archive, which `rppg-engine train pulse` writes."""

import io
from functools import lru_cache
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from rppg_engine.engine import UsageError
from rppg_engine.nodes.pulse import blend, evidence
from rppg_engine.nodes.pulse.layers import Sizes, Weights

SHIPPED = Path(__file__).with_name("weights")
WEIGHTS, CARD = "pulse.npz", "MODEL_CARD.md"
FORMAT, VERSION = "rppg-engine pulse weights", 1
SIZES: Sizes = blend.SIZES | evidence.SIZES | {"sharpness": (0, 1)}
_MAX_BYTES = 2**22


def load_weights(path: Path | None = None) -> Weights:
    """From that file or from a folder that holds it; by default the shipped ones."""
    path = path or SHIPPED
    path = path / WEIGHTS if path.is_dir() else path
    try:
        return _read(path, path.stat().st_mtime_ns)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; expected pulse weights from `rppg-engine train pulse`") from None
    except (BadZipFile, EOFError, KeyError, ValueError, TypeError) as error:
        raise UsageError(f"{path}: not pulse weights that this release can read ({error})") from None


def weights_file(weights: Weights) -> bytes:
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, format=FORMAT, version=VERSION, **weights)
    return content.getvalue()


@lru_cache(maxsize=4)
def _read(path: Path, _modified: int) -> Weights:
    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
            raise ValueError(f"it holds over {_MAX_BYTES // 2**20} MB")
    with np.load(path) as arrays:
        if "format" not in arrays or arrays["format"] != FORMAT:
            raise ValueError("it holds something else")
        if arrays["version"] != VERSION:
            raise ValueError(f"format version {arrays['version']}, and this release reads {VERSION}")
        weights = {name: arrays[name].astype(np.float32) for name in SIZES}
    for name, (inputs, outputs) in SIZES.items():
        if weights[name].shape != (inputs + 1, outputs) or not np.isfinite(weights[name]).all():
            raise ValueError(f"the layer {name} is damaged")
    return weights
