import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rppg_engine.engine import RunError
from rppg_engine.engine.files.output import Output, OutputFolder, write_file

# Kills a copy of itself at each file operation in turn, and prints what each copy left.
KILLED_AT_EACH_STEP = """
import itertools, os, sys
from pathlib import Path
from rppg_engine.engine.files.output import write_file

for step in itertools.count():
    Path("out").write_text("old")
    if not (child := os.fork()):
        steps = itertools.count()
        sys.addaudithook(lambda *_: next(steps) == step and os._exit(9))
        write_file(Path("out"), "new")
        os._exit(0)
    killed = os.waitpid(child, 0)[1]
    earlier = [*Path().glob("out.earlier.*")]
    print(Path("out").read_text(), *(each.read_text() for each in earlier), sep="+")
    for each in earlier:
        each.unlink()
    if not killed:
        break
"""


def listing(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_a_kill_at_any_step_leaves_the_old_or_the_new_beside_the_old(tmp_path):
    left = subprocess.check_output([sys.executable, "-c", KILLED_AT_EACH_STEP], cwd=tmp_path, text=True).split()
    assert list(dict.fromkeys(left)) == ["old", "old+old", "new+old"]
    assert listing(tmp_path) == {"out": "new"}


def test_a_new_file_is_private_unless_asked_and_the_same_content_is_not_kept_twice(tmp_path):
    before = os.umask(0o022)
    for _ in range(2):
        write_file(tmp_path / "private", "a")
        write_file(tmp_path / "public", "a", private=False)
    os.umask(before)
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {
        "private": 0o600,
        "public": 0o644,
    }


@pytest.mark.parametrize("keep_unfinished", [False, True])
def test_an_error_leaves_the_old_file_untouched(tmp_path, keep_unfinished):
    (path := tmp_path / "out.txt").write_text("old")

    def fail():
        with Output(path, keep_unfinished=keep_unfinished) as output:
            output.draft.write_text("half")
            Path("/dev/full").write_text("x")

    with pytest.raises(RunError, match=r"cannot write .*out.txt: No space left"):
        fail()
    assert listing(tmp_path) == {"out.txt": "old"} | ({"out.partial.txt": "half"} if keep_unfinished else {})


def test_a_link_is_followed_and_shares_the_lock_of_its_file(tmp_path):
    (link := tmp_path / "link.txt").symlink_to("file.txt")
    with Output(link) as output:
        output.draft.write_text("new")
        with pytest.raises(RunError, match="another run"):
            Output(tmp_path / "file.txt")
    assert link.is_symlink()
    assert (tmp_path / "file.txt").read_text() == "new"


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "out.csv")
    with ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read_text)
        write_file(pipe, "new")
    assert (read.result(), pipe.is_fifo()) == ("new", True)


def test_the_old_file_is_kept_on_a_drive_without_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    write_file(tmp_path / "out", "old")
    write_file(tmp_path / "out", "new")
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ["new", "old"]


def test_writers_that_race_never_hold_an_output_together(tmp_path):
    inside = []

    def enter(_):
        try:
            with Output(tmp_path / "out"):
                inside.append(None)
                os.sched_yield()
                together = len(inside)
                inside.pop()
        except RunError:
            return 0
        return together

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(enter, range(1000))) == 1


def test_a_folder_keeps_the_old_set_whole_and_other_files_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    for weights in (b"1", b"2", b"2"):
        with OutputFolder(tmp_path) as folder:
            folder.write({"weights": weights, "card": b"same"})
            with pytest.raises(RunError, match="another run"):
                OutputFolder(tmp_path)
    (earlier,) = (path.name for path in tmp_path.glob("earlier.*"))
    old = {f"{earlier}/weights": "1", f"{earlier}/card": "same"}
    assert listing(tmp_path) == {"notes": "mine", "weights": "2", "card": "same"} | old
