import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.nodes import tables
from rppg_engine.nodes.tables import TableError, read_table, read_waveform


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def save(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        "name,bpm\nAda,72.5\nZoë,80.125\n",
        "\ufeffName;BPM\r\nAda;72,5\r\nZoë;80,125\r\n;\r\n",
        "name\tbpm\rAda\t72,5\rZoë\t80,125",
        'name,bpm\n"Ada","72,5"\n"Zoë","80,125"\n',
        "Rates, by name; 2024\n\n name , bpm ,\n\n Ada , 72.5 ,\n,,\nZoë,8.0125E+1,\n",
        "sep=;\nbpm;name\n72.5;Ada\n80.125;Zoë\n",
        ",name,bpm\n0,Ada,72.5\n1,Zoë,80.125\n",
    ],
)
def test_dialects_read_alike(saved, content):
    table = read_table(saved(content), ["name", "bpm"])
    assert [(row.text("name"), row.number("bpm")) for row in table] == [("Ada", 72.5), ("Zoë", 80.125)]


@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        ("x\n72,5\n3\n", [72.5, 3]),
        ("x;y\n80,657;1\n", [80.657]),
        ("x;y\n80.657;1\n", [80.657]),
        ("x;y\n1.234;1\n1.234,5;1\n", [1234, 1234.5]),
        ('x,y\n"1,234",1\n"1,234.5",1\n', [1234, 1234.5]),
        ("x\n\N{MINUS SIGN}2\n+.5\n", [-2, 0.5]),
    ],
)
def test_numbers(saved, content, numbers):
    assert read_table(saved(content), ["x"]).numbers("x").tolist() == numbers


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("a,b\n1,2\n", "column named x"),
        ("x,X\n1,2\n", "line 1: two columns"),
        ("y,x\n1,72,5\n", "line 2: more cells"),
        ('x,y\n"1,234",1\n', "line 2: .* decimal mark or a thousands separator"),
        ("x;y\n987;0,5\n1.024;0,6\n", "line 3: .* decimal mark or a thousands separator"),
        ("x;y\n1,5;1\n2.5;1\n", "line 3: x is '2.5'"),
        ("Title\n\nx,y\n1,1\n\nnan,1\n", "line 6: x is 'nan'"),
        ("x,y\n1e999,1\n", "not a number"),
        ("x,y\n,1\n", "line 2: x is empty"),
        ('x,y\n1,"open\n2,3\n', "line 2: .*quotes"),
        ("x\n1\n".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_refusals_name_the_cause(saved, content, message):
    with pytest.raises(TableError, match=message):
        read_table(saved(content), ["x"]).numbers("x")


def test_a_file_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(TableError, match="limit"):
        read_table(saved("x\n" + "1\n" * 10), ["x"])


def test_aliases_and_absent_cells(saved):
    (row,) = read_table(saved("File,Mean HR (bpm),age\ntable.csv,N/A\n"), [("video", "file")])
    assert row.file("video") == row.table.path
    assert [row.optional_number(name) for name in ("mean_hr_bpm", "age", "unknown")] == [None] * 3


def test_waveform_times_have_to_rise(saved):
    with pytest.raises(TableError, match="line 4: t does not rise"):
        read_waveform(saved("Time (s),PPG\n0,1\n1,2\n1,3\n"))


@given(
    st.lists(st.tuples(st.text('ab ,;"\né', min_size=1), st.floats(-1e9, 1e9)), min_size=1),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
)
def test_what_is_written_reads_back(saved, rows, dialect):
    delimiter, decimal = dialect
    text = io.StringIO()
    cells = [(name, repr(value).replace(".", decimal)) for name, value in rows]
    csv.writer(text, delimiter=delimiter).writerows([("name", "x"), *cells])
    table = read_table(saved(text.getvalue()), ["name", "x"])
    assert [(row.get("name"), row.number("x")) for row in table] == [(name.strip(), value) for name, value in rows]
