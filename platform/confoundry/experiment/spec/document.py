"""An experiment file as plain values that remember where each key was written."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from confoundry.errors import ConfoundryError
from confoundry.options import KeyPath

MAX_BYTES = 256_000
MAX_VALUES = 50_000
MAX_DEPTH = 20


@dataclass
class Document:
    """`origins` holds, for each key's path, the line or the `--set` that gave it."""

    path: Path
    values: dict[str, Any]
    origins: dict[KeyPath, str]

    def where(self, key: KeyPath) -> str:
        """The line or the `--set` that gave `key`, or else its nearest parent."""
        prefixes = (key[:length] for length in range(len(key), 0, -1))
        return next((self.origins[p] for p in prefixes if p in self.origins), str(self.path))

    def note_origin(self, key: KeyPath, origin: str) -> None:
        """Say that `origin` has replaced `key` and all under it."""
        self.origins = {k: v for k, v in self.origins.items() if k[: len(key)] != key}
        self.origins[key] = origin


def read_document(path: Path) -> Document:
    """Read a YAML file whose top level is a mapping."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfoundryError(f"Cannot read {path}: {error.strerror}.") from error
    values, origins = parse_yaml(content, str(path))
    if not isinstance(values, dict):
        raise ConfoundryError(f"{path} must hold keys such as 'env:' and 'methods:', one a line.")
    return Document(path, values, origins)


def parse_yaml(content: bytes | str, source: str) -> tuple[Any, dict[KeyPath, str]]:
    """Parse YAML 1.2, in which 1e-4 is a number and `no` is text."""
    if len(content) > MAX_BYTES:
        raise ConfoundryError(f"{source} is over {MAX_BYTES:,} bytes, too long for an experiment.")
    origins: dict[KeyPath, str] = {}
    try:
        _walk(_parser().compose(content), (), source, origins)
        return _parser().load(content), origins
    except ConfoundryError:
        raise
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfoundryError(f"{source}{line}: {error.problem}. {_advice(content)}") from error
    except (YAMLError, ValueError, TypeError) as error:
        reason = " ".join(str(error).split())
        raise ConfoundryError(f"{source} is not YAML in UTF-8: {reason}") from error


def _advice(content: bytes | str) -> str:
    text = content if isinstance(content, str) else content.decode(errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
        if "\N{NO-BREAK SPACE}" in line:
            return (
                f"Line {number} holds a no-break space, as copied from a page. Retype its spaces."
            )
        if line.startswith("```"):
            return f"Line {number} is a Markdown fence. Remove it."
    return "Check the brackets, the quotes and the indentation (spaces, not tabs) there and above."


def _parser() -> YAML:
    parser = YAML(typ="safe", pure=True)
    parser.max_depth = MAX_DEPTH
    return parser


def _walk(node: Node, path: KeyPath, source: str, origins: dict[KeyPath, str]) -> None:
    """Note each key's line. Aliases are followed, so the limits hold for what they expand to."""
    if len(origins) > MAX_VALUES or len(path) > MAX_DEPTH:
        raise ConfoundryError(
            f"{source} expands to over {MAX_VALUES:,} values or {MAX_DEPTH} levels. Simplify it."
        )
    children: list[tuple[str | int, Node, Node]] = []
    if isinstance(node, MappingNode):
        children = [(str(key.value), key, value) for key, value in node.value]
    elif isinstance(node, SequenceNode):
        children = [(index, item, item) for index, item in enumerate(node.value)]
    for name, marked, child in children:
        here = f"{source}, line {marked.start_mark.line + 1}"
        if (*path, name) in origins:
            first = origins[(*path, name)].rpartition(", ")[2]
            raise ConfoundryError(f"{here}: duplicate key '{name}', first on {first}. Keep one.")
        origins[(*path, name)] = here
        _walk(child, (*path, name), source, origins)
