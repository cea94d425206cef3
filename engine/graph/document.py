"""YAML read into mappings that remember the file and line of each key."""

import json
import os
import re
from pathlib import Path
from typing import Any

import yaml

from rppg_engine.engine.errors import UsageError
from rppg_engine.engine.graph import limits


class Entry:
    """A value of a mapping, with the `file:line` it stands at and the folder that its paths start from."""

    def __init__(self, value: Any, origin: str, folder: Path) -> None:
        self.value, self.origin, self.folder = value, origin, folder

    def error(self, cause: str) -> UsageError:
        return UsageError(f"{self.origin}: {cause}")

    def mapping(self, what: str) -> dict[str, "Entry"]:
        if not isinstance(self.value, dict):
            raise self.error(f"{what} has to be a mapping, written as 'name: value' lines")
        return {
            key: value if isinstance(value, Entry) else Entry(value, self.origin, self.folder)
            for key, value in self.value.items()
        }

    def text(self, what: str) -> str:
        if not isinstance(self.value, str) or not self.value:
            raise self.error(f"{what} has to be a single word or line of text")
        return str(self.value)

    def plain(self, typed: bool) -> Any:
        """The value in built-in types. Unquoted numbers and booleans become such only if `typed`."""
        return _plain(self.value, typed)


class Unquoted(str):
    """A scalar whose type is left to the parameter that takes it. YAML 1.1 would turn `no` and `010` into others."""


def _plain(value: Any, typed: bool) -> Any:
    if isinstance(value, Entry):
        return _plain(value.value, typed)
    if isinstance(value, dict):
        return {key: _plain(each, typed) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each, typed) for each in value]
    if isinstance(value, Unquoted):
        is_json = re.fullmatch(r"true|false|-?(0|[1-9]\d{0,17})(\.\d+)?([eE][-+]?\d+)?", value, re.ASCII)
        return json.loads(value) if typed and is_json else str(value)
    return value


def read_document(path: Path) -> Entry:
    try:
        with path.open("rb") as file:
            content = file.read(limits.GRAPH_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if len(content) > limits.GRAPH_FILE_BYTES:
        raise UsageError(f"{path}: a graph file may have at most {limits.GRAPH_FILE_BYTES // 1024} KiB")
    return _Reader(str(path), path.parent).read(content)


def read_setting(text: str, origin: str) -> Entry:
    """The VALUE of a `KEY=VALUE` argument: a YAML list or mapping, `null`, or else the text as typed."""
    if text.startswith(("[", "{")):
        return Entry(_Reader(origin, Path()).read(text.encode()).value, origin, Path())
    return Entry(None if text == "null" else Unquoted(text), origin, Path())


def expand_environment(text: str, origin: str) -> str:
    """Fill in each `${NAME}`, which keeps secrets out of graph files. `$${` stands for `${`."""

    def value(match: re.Match[str]) -> str:
        if match[1] is None:
            return "${"
        if match[1] not in os.environ:
            raise UsageError(f"{origin}: the environment variable {match[1]} is not set")
        return os.environ[match[1]]

    return re.sub(r"\$\$\{|\$\{(\w+)\}", value, text)


class _Reader:
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder, self.values = name, folder, 0

    def read(self, content: bytes) -> Entry:
        try:
            self._check_nesting(content)
            root = yaml.compose(content, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            raise UsageError(self._describe(error, content)) from None
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            raise UsageError(f"{self.name}:{line}: not UTF-8 text ({error.reason}); save it as UTF-8") from None
        if root is None:
            raise UsageError(f"{self.name}: the file is empty")
        return Entry(self._value(root, 0), self._origin(root.start_mark), self.folder)

    def _origin(self, mark: Any) -> str:
        return f"{self.name}:{mark.line + 1}"

    def _describe(self, error: yaml.MarkedYAMLError, content: bytes) -> str:
        # PyYAML's own text quotes the line, which may hold a password.
        cause = error.problem or "not valid YAML"
        if "'\\t'" in cause:
            cause = "a tab; YAML takes only spaces here"
        elif "\N{NO-BREAK SPACE}".encode() in content:
            cause += "; the file has no-break spaces, which YAML does not take for spaces"
        elif error.context and error.context_mark:
            cause += f" ({error.context} from line {error.context_mark.line + 1})"
        return f"{self._origin(error.problem_mark)}: {cause}"

    def _check_nesting(self, content: bytes) -> None:
        """Done on events, because composing recurses."""
        depth = 0
        for event in yaml.parse(content, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            self._check_size(event.start_mark, depth)

    def _check_size(self, mark: Any, depth: int) -> None:
        if depth > limits.GRAPH_NESTING:
            raise UsageError(f"{self._origin(mark)}: nested deeper than the limit of {limits.GRAPH_NESTING}")
        if self.values > limits.GRAPH_VALUES:
            raise UsageError(f"{self._origin(mark)}: more values than the limit of {limits.GRAPH_VALUES}")

    def _value(self, node: yaml.Node, depth: int) -> Any:
        self.values += 1  # Aliases count each time they are used.
        self._check_size(node.start_mark, depth)
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            raise UsageError(f"{self._origin(node.start_mark)}: YAML tags are not supported; quote a leading '!'")
        if isinstance(node, yaml.SequenceNode):
            return [self._value(each, depth + 1) for each in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        if node.tag.endswith(":null"):
            return None
        text = expand_environment(node.value, self._origin(node.start_mark))
        return text if getattr(node, "style", None) else Unquoted(text)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        merged: dict[str, Entry] = {}
        for key, value in node.value:
            entry = Entry(self._value(value, depth + 1), self._origin(key.start_mark), self.folder)
            if not isinstance(key, yaml.ScalarNode):
                raise entry.error("a key has to be a name")
            if key.tag.endswith(":merge"):
                for part in entry.value if isinstance(entry.value, list) else [entry.value]:
                    merged = Entry(part, entry.origin, self.folder).mapping("what '<<' merges") | merged
            elif key.value in entries:
                raise entry.error(f"the key {key.value!r} appears twice; the first is at {entries[key.value].origin}")
            else:
                entries[key.value] = entry
        return merged | entries
