"""Finding the class behind a node's `type`: built in, from an installed package, or in a file beside the graph."""

import hashlib
import importlib
import sys
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from rppg_engine.engine.errors import UsageError, user_traceback
from rppg_engine.engine.graph.names import unknown
from rppg_engine.engine.node import Node

ENTRY_POINT_GROUP = "rppg_engine.nodes"
_FILE_MODULE = "rppg_engine_user_"


def with_plugins(catalog: Mapping[str, str]) -> dict[str, str]:
    return {**{entry.name: entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}, **catalog}


def find_node_type(name: str, catalog: Mapping[str, str], folder: Path) -> type[Node]:
    """`name` is a key of `catalog`, an entry point, or `file.py:Class` relative to `folder`."""
    file, _, class_name = name.rpartition(":")
    if file.endswith(".py"):
        return load_node_type(f"{(folder / file).resolve()}:{class_name}")
    if ":" in name or name.endswith(".py"):
        raise UsageError(f"unknown node type {name!r}; write a node of your own as file.py:Class")
    known = catalog if name in catalog else with_plugins(catalog)
    if name not in known:
        raise UsageError(unknown("node type", name, known))
    return load_node_type(known[name])


def load_node_type(target: str) -> type[Node]:
    """The class at `module:Class` or `/path/file.py:Class`."""
    location, _, class_name = target.rpartition(":")
    module = load_module(location)
    nodes = {name: value for name, value in vars(module).items() if isinstance(value, type) and issubclass(value, Node)}
    if class_name not in nodes and class_name in vars(module):
        raise UsageError(f"{location}: {class_name} has to subclass rppg_engine.engine.Node")
    if class_name not in nodes:
        own = [name for name, value in nodes.items() if value.__module__ == module.__name__]
        raise UsageError(f"{location}: {unknown('Node class', class_name, own)}")
    return nodes[class_name]


def location_of(cls: type) -> str | None:
    """Where another process can load the module of `cls`; None for a script, a notebook or a function's own class."""
    if cls.__module__ == "__main__" or cls.__qualname__ != cls.__name__:
        return None
    return sys.modules[cls.__module__].__file__ if cls.__module__.startswith(_FILE_MODULE) else cls.__module__


def load_module(location: str) -> ModuleType:
    is_file = location.endswith(".py")
    if is_file and not Path(location).is_file():
        raise UsageError(f"{location}: no such file")
    try:
        return _run_file(Path(location)) if is_file else importlib.import_module(location)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"cannot load {location}:\n{user_traceback(error)}") from None


def _run_file(path: Path) -> ModuleType:
    name = _FILE_MODULE + hashlib.sha256(bytes(path)).hexdigest()[:12]
    source = path.read_bytes()
    module = sys.modules.get(name)
    # A notebook loads a graph again after its node was edited, and expects the new code.
    if module is None or vars(module).get("__source__") != source:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        if str(path.parent) not in sys.path:  # Last, so that its neighbours hide no installed package.
            sys.path.append(str(path.parent))
        exec(compile(source, path, "exec"), vars(module))
        vars(module)["__source__"] = source
    return module
