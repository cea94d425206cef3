"""Google's face models (Apache-2.0): where they are cached, how they are obtained, and how one is run."""

import hashlib
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path

import numpy as np
import platformdirs
from numpy.typing import NDArray

from rppg_engine.engine import RunError

FOLDER_VARIABLE = "RPPG_ENGINE_MODELS"
URL_VARIABLE = "RPPG_ENGINE_MODELS_URL"
_OFFLINE_ADVICE = (
    f"Set {URL_VARIABLE} to a copy of the models, or run `rppg-engine models fetch --to FOLDER` where a package index "
    f"is reachable, and set {FOLDER_VARIABLE} to a copy of that folder."
)


class Model(Enum):
    """Each value is the file's place under `mediapipe/modules/` in the wheel, and its SHA-256."""

    NEAR_DETECTOR = (
        "face_detection/face_detection_short_range.tflite",
        "bbff11cebd1eb27a1e004cae0b0e63ec8c551cbf34a4451148b4908b8db3eca8",
    )
    FAR_DETECTOR = (
        "face_detection/face_detection_full_range_sparse.tflite",
        "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1",
    )
    MESH = (
        "face_landmark/face_landmark.tflite",
        "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
    )

    def __init__(self, member: str, sha256: str) -> None:
        self.member = f"mediapipe/modules/{member}"
        self.file_name = Path(member).name
        self.sha256 = sha256

    def matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256

    def read(self, folder: Path) -> bytes | None:
        """The file's content, or None if it is missing or damaged."""
        try:
            content = (folder / self.file_name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise RunError(f"cannot read the face model {folder / self.file_name}: {error.strerror}") from None
        return content if self.matches(content) else None


def model_folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_path("rppg-engine") / "models")


def load(model: Model) -> bytes:
    """A model's checked content. The user's cache fills itself; a folder that the user named is only read."""
    folder = model_folder()
    if content := model.read(folder):
        return content
    if os.environ.get(FOLDER_VARIABLE):
        raise RunError(
            f"{model.file_name} is missing or damaged in {folder}, which {FOLDER_VARIABLE} names. "
            "`rppg-engine models fetch` fills that folder."
        )
    fetch(folder)
    return (folder / model.file_name).read_bytes()


def fetch(folder: Path, url: str | None = None) -> list[Model]:
    """Make `folder` hold every model, and return those that had to be downloaded, from `url` or through pip.

    One caller downloads while the others wait, and a file appears whole or not at all.
    """
    if all(model.read(folder) for model in Model):
        return []
    from filelock import FileLock  # It imports asyncio, which a run with cached models should not wait for.

    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"), tempfile.TemporaryDirectory(dir=folder) as scratch:
            wanted = [model for model in Model if not model.read(folder)]
            if wanted:
                _download(wanted, url or os.environ.get(URL_VARIABLE), Path(scratch), folder)
            return wanted
    except OSError as error:
        raise RunError(
            f"cannot store the face models in {folder}: {error.strerror}. {FOLDER_VARIABLE} names another folder."
        ) from None


def _download(wanted: list[Model], url: str | None, scratch: Path, folder: Path) -> None:
    from rppg_engine.nodes.face.model_sources import from_index, from_url

    members, faults = [model.member for model in wanted], []
    try:
        for source, files in from_url(url, members) if url else from_index(members, scratch):
            if wrong := [model.file_name for model in wanted if not model.matches(files.get(model.member, b""))]:
                faults.append(f"{source} lacks the expected {wrong[0]}.")
                continue
            for model in wanted:
                (scratch / model.file_name).write_bytes(files[model.member])
                (scratch / model.file_name).replace(folder / model.file_name)
            return
    except RunError as error:
        faults.append(str(error))
    raise RunError("\n".join(faults if url else [*faults, _OFFLINE_ADVICE]))


_STDERR_LOCK = threading.Lock()


@contextmanager
def _without_greeting() -> Iterator[None]:
    """Keep LiteRT's note on its delegate off stderr: it has no switch for that. Other lines are passed on."""
    with _STDERR_LOCK, tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
            held.seek(0)
            stderr.writelines(line for line in held if b"XNNPACK delegate" not in line)


class Network:
    """One model on one thread. It may not be shared between threads."""

    def __init__(self, model: Model) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._interpreter = Interpreter(model_content=load(model), num_threads=1)
        with _without_greeting():
            self._interpreter.allocate_tensors()
        self._input = self._interpreter.tensor(self._interpreter.get_input_details()[0]["index"])
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]
        self.side: int = self._input().shape[1]

    def __call__(self, picture: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        """The model's outputs for one (side, side, 3) picture."""
        self._input()[0] = picture
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index) for index in self._outputs]
