import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.engine import UsageError
from rppg_engine.engine.graph.loader import load_graph
from rppg_engine.engine.graph.parameters import parameters_of
from rppg_engine.engine.graph.wiring import Graph

CATALOG = {name.lower(): f"support.toy_nodes:{name}" for name in ("Count", "Scale", "Add", "Total", "Rows")}
GRAPH = """\
version: 1
nodes:
  count:
    type: count
  scale:
    type: scale
    factor: 0.001
    note: café
    inputs: {number: count.number}
"""


@pytest.fixture
def load(tmp_path):
    def load(content, overrides=None):
        path = tmp_path / "graph.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_graph(path, CATALOG, overrides)

    return load


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + GRAPH,
        GRAPH.replace("\n", "\r\n"),
        GRAPH.encode("utf-16"),
        GRAPH.replace("0.001", "1e-3"),
        GRAPH.replace("0.001", ".001"),
        GRAPH.replace("0.001", "'1E-3'"),
        GRAPH.replace("version: 1\n", "---\n# no version\n\n"),
        GRAPH.replace("factor: 0.001", "<<: {factor: 0.001}"),
    ],
)
def test_files_as_people_save_them_load_the_same(load, content):
    assert parameters_of(load(content).steps["scale"].node) == parameters_of(load(GRAPH).steps["scale"].node)


@pytest.mark.parametrize("text", ["no", "007", "1.50", "1234", "12:30", "true", "2026-01-01"])
def test_unquoted_text_stays_as_written(load, text):
    assert load(GRAPH.replace("café", text)).steps["scale"].node.note == text
    assert load(GRAPH, {"scale.note": text}).steps["scale"].node.note == text


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("    factor", "\tfactor", 7, "a tab"),
        ("factor: ", "factor:\xa0", 8, "no-break spaces"),
        ("note: café", "factor: 2", 8, "'factor' appears twice"),
        ("factor:", "facter:", 7, "unknown parameter 'facter'; did you mean 'factor'"),
        ("inputs:", "input:", 9, "did you mean 'inputs'"),
        ("nodes:", "node:", 2, "did you mean 'nodes'"),
        ("type: scale", "type: scal", 6, "unknown node type 'scal'; did you mean 'scale'"),
        ("    type: scale\n", "", 5, "has no 'type'"),
        ("type: scale", "type: nowhere.py:Scale", 6, "no such file"),
        ("0.001", "big", 7, "factor: should be a valid number"),
        ("0.001", "0,001", 7, "factor: should be a valid number"),
        ("0.001", "nan", 7, "factor: should be a finite number"),
        ("count.number", "cuont.number", 9, "did you mean 'count'"),
        ("count.number", "count.frame", 9, "write count.number"),
        ("{number:", "{numbr:", 9, "did you mean 'number'"),
        ("count.number", "scale", 5, "cycle: scale -> scale"),
        ("    inputs: {number: count.number}\n", "", 5, "'number' (Number) is not connected"),
        ("{number: count.number}", "[count]", 9, "has to be a mapping"),
        ("{number: count.number}", "{number: count", 10, "from line 9"),
        ("version: 1", "version: 2", 1, "graphs of version 1"),
        ("version: 1", "max_latency: 250", 1, "in seconds"),
        ("café", "${RPPG_NOT_SET}", 8, "RPPG_NOT_SET is not set"),
        ("café", "!!python/object/apply:os.getcwd []", 8, "tags are not supported"),
        ("café", "[" * 5000, 8, "nested deeper"),
        ("café", "&a [*a]", 8, "nested deeper"),
    ],
)
def test_a_mistake_gets_file_line_and_cause(load, old, new, line, cause):
    with pytest.raises(UsageError) as raised:
        load(GRAPH.replace(old, new))
    assert f"graph.yaml:{line}: " in str(raised.value)
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (
            "  rows: {type: rows, inputs: {number: count}}\n  bad: {type: scale, inputs: {number: rows}}\n",
            r":11: node 'bad'.*takes a Number, but rows.records is a Records",
        ),
        (
            "  sum: {type: total, inputs: {number: count}}\n  bad: {type: add, inputs: {left: count, right: sum}}\n",
            r":11: node 'bad'.*cannot be joined",
        ),
        ("  other: {type: count}\n", r":10: .*one source node"),
        ("".join(f"  n{n}: {{type: count}}\n" for n in range(200)), "over the limit of 128"),
        ("#" * 300_000, "at most 256 KiB"),
        (
            "defaults:\n  a0: &a0 [x, x]\n" + "".join(f"  a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 9)),
            "more values than the limit",
        ),
    ],
    ids=["type", "clock", "sources", "nodes", "bytes", "aliases"],
)
def test_wrong_wiring_and_sizes_are_refused(load, more, cause):
    with pytest.raises(UsageError, match=cause):
        load(GRAPH + more)


def test_another_encoding_is_named(load):
    with pytest.raises(UsageError, match=r":8: not UTF-8"):
        load(GRAPH.encode("latin-1"))


def test_a_syntax_error_does_not_quote_a_password(load):
    with pytest.raises(UsageError) as raised:
        load(GRAPH + "sources: {door: 'rtsp://me:hunter2@host/\n")
    assert "hunter2" not in str(raised.value)


def test_an_include_is_changed_by_name(load, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/base.yaml").write_text(GRAPH + "    file: weights.bin\n", encoding="utf-8")
    graph = load("include: parts/base\nnodes:\n  scale: {factor: 5}\n  sum: {type: total, inputs: {number: scale}}\n")
    node = graph.steps["scale"].node
    assert (node.factor, node.note, node.file) == (5, "café", tmp_path / "parts/weights.bin")
    replaced = load("include: parts/base.yaml\nnodes:\n  scale: {type: scale, inputs: {number: count}}\n")
    assert replaced.steps["scale"].node.note == ""
    with pytest.raises(UsageError, match="includes itself"):
        load("include: graph")


def test_overrides_defaults_and_the_environment(load, monkeypatch):
    monkeypatch.setenv("DOOR", "p@ss#1")
    overrides = {"scale.factor": "3", "scale.process": "x", "max_latency": "100ms", "defaults.flag": "true"}
    graph = load(GRAPH + "sources: {'<b>': 'rtsp://me:${DOOR}@host/$${1}'}\n", overrides)
    step = graph.steps["scale"]
    assert (step.node.factor, step.node.flag, step.process, graph.max_latency) == (3, True, "x", 0.1)
    assert graph.sources == {"<b>": "rtsp://me:p@ss#1@host/${1}"}


@pytest.mark.parametrize("key", ["scal.factor", "scale.facter", "factor", "defaults.facter"])
def test_an_unknown_override_is_named(load, key):
    with pytest.raises(UsageError, match=f"--set {key}: "):
        load(GRAPH, {key: "1"})


def test_a_node_in_a_file_beside_the_graph_is_reloaded_when_edited(load, tmp_path):
    code = "from support.toy_nodes import Scale\nclass Mine(Scale):\n    flag: bool = {}\n"
    for flag in (True, False):
        (tmp_path / "mine.py").write_text(code.format(flag))
        assert load(GRAPH.replace("type: scale", "type: mine.py:Mine")).steps["scale"].node.flag is flag


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("class Mine(Scale):\n    history: list = []", "state belongs in reset"),
        ("class Mine(Scale):\n    reset: bool = True", "rename the parameter"),
        ("class Mine(Scale):\n    type: str = 'a'", "rename the parameter"),
        ("class Mine(Scale):\n    other: Scale.__base__ | None = None", "use numbers, text"),
        ("class Mine(Scale.__base__):\n    factor = 1", "annotate Mine.factor"),
        ("class Mine:\n    pass", "has to subclass"),
        ("import neighbour\nraise OSError(neighbour.TEXT)", "OSError: found"),
    ],
)
def test_a_beginners_node_is_told_what_to_write(load, tmp_path, body, cause):
    (tmp_path / "neighbour.py").write_text("TEXT = 'found'")
    (tmp_path / "mine.py").write_text(f"from support.toy_nodes import Scale\n{body}\n")
    with pytest.raises(UsageError, match=cause):
        load(GRAPH.replace("type: scale", "type: mine.py:Mine"))


def test_a_package_adds_a_node_by_entry_point(load, tmp_path, monkeypatch):
    (info := tmp_path / "plugin-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[rppg_engine.nodes]\nplugged = support.toy_nodes:Scale\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert load(GRAPH.replace("type: scale", "type: plugged")).steps["scale"].node.factor == 0.001


@given(st.lists(st.tuples(st.integers(0, len(GRAPH)), st.sampled_from([*"\n\t :{}[]-&*!|'\"#?", "null", ""]))))
def test_any_mangled_file_loads_or_is_refused(tmp_path_factory, edits):
    text = GRAPH
    for place, insertion in edits:
        text = text[:place] + insertion + text[place + 1 :]
    path = tmp_path_factory.mktemp("mangled") / "graph.yaml"
    path.write_text(text, encoding="utf-8")
    try:
        assert isinstance(load_graph(path, CATALOG), Graph)
    except UsageError as error:
        assert "graph.yaml" in str(error)  # noqa: PT017
