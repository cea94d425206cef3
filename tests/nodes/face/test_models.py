import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from rppg_engine.engine import RunError
from rppg_engine.nodes.face import models
from rppg_engine.nodes.face.models import Model
from support.command import COMMAND, rppg_engine
from support.web import web_server


def local_index(folder, content=models.load, version="0.10.21", platform="manylinux_2_28_x86_64"):
    """An environment in which pip finds only the wheels in `folder`. This adds one that holds `content(model)`."""
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"mediapipe-{version}-cp311-cp311-{platform}.whl", "w") as wheel:
        about = f"mediapipe-{version}.dist-info"
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: mediapipe\nVersion: {version}")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\n")
        for model in Model:
            wheel.writestr(model.member, content(model))
    return os.environ | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}


def test_two_fetches_at_once_download_once_and_mend_a_damaged_file(tmp_path):
    environment, folder = local_index(tmp_path / "index"), tmp_path / "my models"
    folder.mkdir()
    (folder / Model.MESH.file_name).write_bytes(b"cut short")
    command = [COMMAND, "models", "fetch", "--to", folder]
    runs = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0]
    assert sum("already in" in output for output in outputs) == 1
    assert all(model.read(folder) for model in Model)
    assert not [path for path in folder.iterdir() if path.is_dir()]


def test_a_wheel_with_other_content_is_passed_over_for_an_earlier_release(tmp_path):
    local_index(tmp_path / "index", lambda model: b"something else")
    environment = local_index(tmp_path / "index", version="0.10.14", platform="manylinux2014_x86_64")
    result = rppg_engine("models", "fetch", "--to", tmp_path / "models", env=environment)
    assert result.returncode == 0, result.stderr
    assert all(model.read(tmp_path / "models") for model in Model)


def test_a_failed_fetch_shows_what_pip_said_and_what_to_do(tmp_path):
    with web_server(tmp_path) as server:
        server.routes["/simple/mediapipe/"] = lambda handler: handler.connection.close()
        index = server.url.replace("//", "//me:hunter2@") + "/simple"
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
        environment |= {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": index}
        result = rppg_engine("models", "fetch", "--to", tmp_path / "models", env=environment)
    assert result.returncode == 1
    assert all(words in result.stderr for words in ("Connection aborted", "No matching", "RPPG_ENGINE_MODELS_URL"))
    assert not any(words in result.stderr for words in ("Traceback", "hunter2"))


@pytest.mark.parametrize("path", ["files", "files/", "index/mediapipe-0.10.21-cp311-cp311-manylinux_2_28_x86_64.whl"])
def test_a_url_of_ones_own_is_held_to_the_same_hashes(tmp_path, monkeypatch, path):
    def offer(content):
        local_index(tmp_path / "index", content)
        for model in Model:
            (tmp_path / "files" / model.file_name).write_bytes(content(model))

    (tmp_path / "files").mkdir()
    good = {model: models.load(model) for model in Model}
    with web_server(tmp_path) as server:
        monkeypatch.setenv("RPPG_ENGINE_MODELS_URL", server.url.replace("//", "//me:hunter2@") + f"/{path}")
        offer(lambda model: good[model] + b"\0" * (model is Model.MESH))
        with pytest.raises(RunError, match=rf"^{server.url}/\S+ lacks the expected face_landmark\.tflite"):
            models.fetch(tmp_path / "models")
        assert not list(tmp_path.glob("models/*.tflite"))
        with pytest.raises(RunError, match="HTTP Error 404"):
            models.fetch(tmp_path / "models", f"{server.url}/absent")
        offer(good.get)
        assert models.fetch(tmp_path / "models") == list(Model)


def test_a_named_folder_is_read_and_never_filled(tmp_path, monkeypatch):
    content = models.load(Model.MESH)
    shutil.copy(models.model_folder() / Model.MESH.file_name, tmp_path)
    monkeypatch.setenv("RPPG_ENGINE_MODELS", str(tmp_path))
    assert models.load(Model.MESH) == content
    with pytest.raises(RunError, match=r"face_detection_short_range\.tflite is missing or damaged"):
        models.load(Model.NEAR_DETECTOR)


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RunError, match=r"cannot store the face models in .*file"):
        models.fetch(tmp_path / "file")


def test_loading_a_model_is_silent_and_leaves_stderr_working():
    models.load(Model.MESH)
    code = "import os; from rppg_engine.nodes.face.mesh import Mesh; Mesh(); os.write(2, b'after')"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr == b"after"
