"""Small rendered clips, each made once per test run, whichever worker asks first."""

import hashlib
import os
import pickle
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock

from rppg_engine.nodes.simulation.clip import DEFAULT_CRF, truth_path, write_clip
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.scene import Scene, Subject

__all__ = ["clip", "scene", "truth_path"]


def scene(pulse=72, portrait=None, strength=0.003, **settings):
    """One person, 12 s at 256x192. `pulse` is a rate, a `Rhythm`, a `Recording` or None; the rest goes to `Scene`."""
    pulse = Rhythm(pulse) if isinstance(pulse, int | float) else pulse
    defaults = {"subjects": (Subject(portrait, pulse, strength),), "seconds": 12, "size": (256, 192)}
    return Scene(**defaults | settings)


def clip(pulse=72, codec="h264", crf=DEFAULT_CRF, suffix=".mp4", **settings):
    """The path of `scene(pulse, **settings)` as a video. Other tests share the file, so leave it as it is."""
    wanted = scene(pulse, **settings)
    key = hashlib.sha256(pickle.dumps((wanted, codec, crf))).hexdigest()[:16]
    path = shared_folder() / f"{key}{suffix}"
    with FileLock(shared_folder() / f"{key}.waiting"):
        return path if path.exists() else write_clip(path, wanted, codec, crf)


@cache
def shared_folder():
    """The one that `tests/run` names for all its workers, or else one for this process."""
    folder = Path(os.environ.get("RPPG_ENGINE_TEST_CLIPS") or _own_folder().name)
    folder.mkdir(exist_ok=True)
    return folder


@cache
def _own_folder():
    return tempfile.TemporaryDirectory(prefix="rppg-clips-")
