"""Rules that hold for the whole tree."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from rppg_engine.nodes.records.statuses import STATUSES
from support.command import rppg_engine

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "engine": {"engine"},
    "nodes": {"engine", "nodes"},
    "graphs": {"engine", "nodes"},
    "training": {"engine", "nodes", "training"},
    "tools": {"engine", "nodes", "graphs", "training", "tools"},
}


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + alias.name).split(".") for alias in node.names)


def imported_folders(path):
    return (parts[1] for parts in imported_names(path) if parts[0] == "rppg_engine")


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_what_it_may(folder):
    imports = {(path.name, other) for path in (ROOT / folder).rglob("*.py") for other in imported_folders(path)}
    assert imports
    assert [each for each in imports if each[1] not in MAY_IMPORT[folder]] == []


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for name, listed in project["optional-dependencies"].items() if name != "dev" for each in listed]
    declared = {re.match(r"[\w-]+", each)[0] for each in project["dependencies"] + extras}
    # The peers' scripts run in venvs of their own, and CuPy is installed only beside a GPU.
    paths = [path for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py") if not path.match("peers/run_*")]
    imported = {parts[0] for path in paths for parts in imported_names(path)}
    libraries = imported - sys.stdlib_module_names - {"rppg_engine", "cupy", "cupyx"}
    providers = packages_distributions()
    assert "zmq" in libraries
    assert [
        name for name in libraries if not declared & {each.lower().replace("_", "-") for each in providers[name]}
    ] == []


def test_the_node_reference_is_current():
    expected = rppg_engine("nodes", "--markdown").stdout
    assert "## sliding_window" in expected
    assert (ROOT / "docs/nodes.md").read_text() == expected, "run: rppg-engine nodes --markdown > docs/nodes.md"


def test_the_field_reference_is_current():
    expected = rppg_engine("fields").stdout
    assert "| `hr_bpm` |" in expected
    assert (ROOT / "docs/fields.md").read_text() == expected, "run: rppg-engine fields > docs/fields.md"


def test_every_reason_that_our_nodes_give_is_a_defined_status():
    source = "".join(path.read_text() for folder in ("engine", "nodes") for path in (ROOT / folder).rglob("*.py"))
    # The engine's word for a key that one input of a join lacks.
    reasons = set(re.findall(r'Skip\("(\w+)"', source)) - {"absent"}
    assert "overloaded" in reasons
    assert reasons <= STATUSES.keys()


def test_links_between_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], page
