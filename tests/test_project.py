"""Rules that hold for the whole tree."""

import ast
import re
from pathlib import Path

import pytest

from support.command import rppg_engine

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "engine": {"engine"},
    "nodes": {"engine", "nodes"},
    "graphs": {"engine", "nodes"},
    "training": {"engine", "nodes", "training"},
    "tools": {"engine", "nodes", "graphs", "training", "tools"},
}


def imported_folders(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (parts[1] for parts in names if parts[0] == "rppg_engine")


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_what_it_may(folder):
    imports = {(path.name, other) for path in (ROOT / folder).rglob("*.py") for other in imported_folders(path)}
    assert imports
    assert [each for each in imports if each[1] not in MAY_IMPORT[folder]] == []


def test_the_node_reference_is_current():
    expected = rppg_engine("nodes", "--markdown").stdout
    assert "## sliding_window" in expected
    assert (ROOT / "docs/nodes.md").read_text() == expected, "run: rppg-engine nodes --markdown > docs/nodes.md"


def test_links_between_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], page
