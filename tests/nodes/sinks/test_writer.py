import csv
import stat

import pytest

from rppg_engine.engine import RunError, Tick
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.sinks.writer import RecordWriter
from support.command import parse_records

FILE, CAMERA = Tick(), Tick(max_latency=0.25)


def write(path, tick, *rows, complete=True, **parameters):
    writer = RecordWriter(path=path, **parameters)
    writer.open()
    for row in rows:
        writer.process(tick, Records((row,)))
    writer.finish(complete)
    writer.close()


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_recording_replaces_the_file_and_a_camera_appends(tmp_path):
    path = tmp_path / "out.csv"
    for tick, value in [(FILE, 1), (FILE, 2), (CAMERA, 3)]:
        write(path, tick, {"t": value, "range": (1.5, 2), "none": None})
    assert read_csv(path) == [{"t": t, "range": "[1.5, 2]", "none": ""} for t in "23"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_earlier_records_are_kept_unless_they_are_the_same(tmp_path):
    path = tmp_path / "out.csv"
    write(path, FILE, {"t": 1}, {"t": 2})
    for _ in range(2):
        write(path, FILE, {"t": 3}, complete=False)
    assert [read_csv(each) for each in sorted(tmp_path.iterdir())] == [[{"t": "3"}], [{"t": "1"}, {"t": "2"}]]
    assert {stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()} == {0o600}


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@x", "\t=1", " =1"])
def test_text_never_becomes_a_formula(tmp_path, name):
    write(tmp_path / "out.csv", FILE, {"source": name, "t": -1})
    assert read_csv(tmp_path / "out.csv") == [{"source": f"'{name}", "t": "-1"}]


def test_awkward_names_stay_text(tmp_path):
    name = '<b>=1+1/#;=2,"é"\n'
    write(tmp_path / "out.CSV", FILE, {"source": name})
    write(tmp_path / "out.jsonl", FILE, {"source": name})
    assert read_csv(tmp_path / "out.CSV") == parse_records((tmp_path / "out.jsonl").read_text()) == [{"source": name}]


def test_a_log_gains_columns_on_the_right_and_keeps_its_rows(tmp_path):
    first = {"source": "a\nb", "face": 0, "t": 1, "old": 5}
    write(tmp_path / "out.csv", CAMERA, first, first | {"source": "c"})
    write(tmp_path / "out.csv", CAMERA, {"source": "c", "face": 0, "t": 2, "new": 3})
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]
    assert [[cell or "" for cell in row.values()] for row in read_csv(tmp_path / "out.csv")] == [
        ["a\nb", "0", "1", "5", ""],
        ["c", "0", "1", "5", ""],
        ["c", "0", "2", "", "3"],
    ]


@pytest.mark.parametrize("name", ["reference.csv", "reference.jsonl"])
def test_a_file_that_holds_no_records_is_set_aside(tmp_path, name):
    (tmp_path / name).write_text("t,ppg\n0,1\n")
    write(tmp_path / name, FILE, {"source": "a", "t": 1})
    (aside,) = tmp_path.glob("reference.earlier.*")
    assert aside.read_text() == "t,ppg\n0,1\n"


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_a_camera_carries_on_only_rows_of_its_own_kind(tmp_path, name):
    place = {"source": 'a", "t": 1', "face": 0}
    record, waveform, result = place | {"t": 1, "status": "ok"}, place | {"t": 1, "ppg": 0}, place | {"status": "ok"}
    for row in (waveform, record, record, result, record):
        write(tmp_path / name, CAMERA, row)
    read = read_csv if name == "out.csv" else lambda path: parse_records(path.read_text())
    held = [[list(row) for row in read(path)] for path in [*sorted(tmp_path.glob("*.earlier.*")), tmp_path / name]]
    assert held == [[list(waveform)], [list(record)] * 2, [list(result)], [list(record)]]


@pytest.mark.parametrize("content", [b"t,ppg\r0,1\r", b'\xff\0"', b"\n"])
@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_a_camera_sets_any_other_content_aside(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    write(tmp_path / name, CAMERA, {"source": "a", "t": 1})
    assert [path.read_bytes() for path in tmp_path.glob("*.earlier.*")] == [content]


def test_a_cameras_log_survives_a_recording_and_being_moved(tmp_path):
    path, row = tmp_path / "out.jsonl", {"source": "door", "latency_ms": 9}
    writer = RecordWriter(path=path)
    writer.open()
    writer.process(CAMERA, Records((row,)))
    path.rename(tmp_path / "moved.jsonl")
    writer.process(CAMERA, Records((row,)))
    writer.close()
    write(path, FILE, {"source": "clip"})
    assert [parse_records(each.read_text()) for each in sorted(tmp_path.iterdir())] == [
        [row],
        [row],
        [{"source": "clip"}],
    ]


def test_a_line_torn_by_a_power_cut_does_not_spoil_the_next(tmp_path):
    (path := tmp_path / "out.jsonl").write_text('{"t": 1}\n{"t"')
    write(path, CAMERA, {"t": 2})
    assert path.read_text().splitlines() == ['{"t": 1}', '{"t"', '{"t": 2}']


def test_rotation_loses_nothing_unless_asked_to(tmp_path):
    rows = [{"t": t} for t in range(100, 130)]
    write(tmp_path / "a.b.csv", CAMERA, *rows, rotate_mb=50e-6)
    assert len(list(tmp_path.iterdir())) == 3
    assert [int(row["t"]) for path in sorted(tmp_path.iterdir()) for row in read_csv(path)] == list(range(100, 130))
    write(tmp_path / "a.csv", CAMERA, *rows, rotate_mb=20e-6, keep=1)
    assert len(list(tmp_path.iterdir())) == 3 + 2


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(RunError, match=r"cannot write .*out.csv: No such file or directory"):
        write(tmp_path / "nowhere/out.csv", FILE)
    with pytest.raises(ValueError, match=r"\.jsonl or \.csv"):
        RecordWriter(path=tmp_path / "out.txt")
