"""JSON Lines, or a JSON array: objects that are each a step, an episode or a batch of RLlib's."""

import json
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from confoundry.data.formats import rllib
from confoundry.data.formats.text import read_text
from confoundry.data.limits import MAX_JSON_LINE, check_nesting, check_size
from confoundry.data.tables.joining import join_tables
from confoundry.data.tables.table import Table
from confoundry.errors import ConfoundryError

# An array of objects, an indented object, or a single line.
_ONE_VALUE = re.compile(r"\s*+(\[\s*[{\]]|\{\s*\n|\S.*+\s*\Z)")
_ROWS_A_CHUNK = 20_000


def read_json_lines(path: Path) -> Table:
    """A row for each step. A key that a line lacks is blank there."""
    chunks: list[Table] = []
    pending: list[dict[str, Any]] = []
    numbers: list[int] = []
    unit, records = _records(path, read_text(path, MAX_JSON_LINE))
    for number, record in records:
        if not isinstance(record, dict):
            raise ConfoundryError(f"{unit} {number} is not a JSON object. Write one for each step.")
        rows = rllib.steps_of(record, f"{unit} {number}")
        pending += rows
        numbers += [number] * len(rows)
        if len(pending) >= _ROWS_A_CHUNK:
            chunks.append(_as_table(path, unit, pending, array("q", numbers)))
            pending, numbers = [], []
    if pending or not chunks:
        chunks.append(_as_table(path, unit, pending, array("q", numbers)))
    return replace(join_tables(str(path), chunks), absent={})


def _records(path: Path, text: str) -> tuple[str, Iterable[tuple[int, Any]]]:
    """What a message counts, and each record with its number. The text may be one JSON value."""
    if not _ONE_VALUE.match(text):
        lines = ((n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip())
        return f"{path}, line", ((n, _parse(path, line, n)) for n, line in lines)
    whole = _parse(path, text)
    if isinstance(whole, dict) and whole and all(map(_is_by_row, whole.values())):
        rows = dict.fromkeys(row for column in whole.values() for row in column)
        whole = [{name: column.get(row) for name, column in whole.items()} for row in rows]
    return f"{path}, record", enumerate(whole if isinstance(whole, list) else [whole], 1)


def _is_by_row(column: Any) -> bool:
    """As pandas writes a column by default."""
    return isinstance(column, dict) and all(map(str.isdigit, column))


def _parse(path: Path, text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeated_keys)
    except (ValueError, RecursionError) as error:
        below = getattr(error, "lineno", 1) - 1
        raise ConfoundryError(
            f"{path}, line {first_line + below} is cut short or is not JSON "
            f"({getattr(error, 'msg', error)}); it starts with {text.split('\n')[below][:20]!r}. "
            "Write one array of objects, or a whole object on each line, and no comments."
        ) from error


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a key is repeated")
    return record


def _as_table(path: Path, unit: str, rows: list[dict[str, Any]], lines: Sequence[int]) -> Table:
    names = list(dict.fromkeys(name for row in rows for name in row))
    check_size(str(path), len(rows), len(names))
    columns = []
    for name in names:
        cells = [row.get(name) for row in rows]
        if (column := _as_column(cells)) is None:
            # Numbers among quoted ones, or a word among them: as text, the odd cell can be named.
            cells = [_as_text(f"{unit} {lines[n]}", cell) for n, cell in enumerate(cells)]
            if (column := _as_column(cells)) is None:
                row = bisect_right(range(len(cells)), False, key=partial(_clash, cells))
                raise ConfoundryError(
                    f"{unit} {lines[row]}: column '{name}' mixes kinds of value. "
                    "Correct or remove that step."
                )
        columns.append(column)
    return Table(str(path), names, columns, lambda row: f"{unit} {lines[row]}")


def _as_text(place: str, cell: Any, depth: int = 0) -> Any:
    check_nesting(place, depth)
    if isinstance(cell, dict):
        return {key: _as_text(place, part, depth + 1) for key, part in cell.items()}
    if isinstance(cell, list):
        return [_as_text(place, part, depth + 1) for part in cell]
    return None if cell is None else str(cell)


def _as_column(cells: list[Any]) -> Any:
    try:
        return pa.array(cells)
    except pa.ArrowException, OverflowError, UnicodeError:
        return None


def _clash(cells: list[Any], last: int) -> bool:
    return _as_column(cells[: last + 1]) is None
