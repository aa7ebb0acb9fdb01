"""JSON Lines: an object on each line, which is one step or one of RLlib's batches."""

import json
from array import array
from bisect import bisect_right
from collections.abc import Sequence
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

_ROWS_A_CHUNK = 20_000


def read_json_lines(path: Path) -> Table:
    """A row for each step. A key that a line lacks is blank there."""
    chunks: list[Table] = []
    pending: list[dict[str, Any]] = []
    numbers: list[int] = []
    for number, line in enumerate(read_text(path, MAX_JSON_LINE).split("\n"), 1):
        if line.strip():
            place = f"{path}, line {number}"
            rows = rllib.steps_of(_parse_line(place, line), place)
            pending += rows
            numbers += [number] * len(rows)
            if len(pending) >= _ROWS_A_CHUNK:
                chunks.append(_as_table(path, pending, array("q", numbers)))
                pending, numbers = [], []
    if pending or not chunks:
        chunks.append(_as_table(path, pending, array("q", numbers)))
    return replace(join_tables(str(path), chunks), absent={})


def _parse_line(place: str, line: str) -> dict[str, Any]:
    if line.lstrip().startswith("["):
        raise ConfoundryError(
            f"{place} starts a JSON array. Write one object on each line, as pandas does with "
            "to_json(orient='records', lines=True)."
        )
    try:
        record = json.loads(line, object_pairs_hook=_without_repeated_keys)
    except (ValueError, RecursionError) as error:
        raise ConfoundryError(
            f"{place} is cut short or is not JSON ({getattr(error, 'msg', error)}); it starts with "
            f"{line[:20]!r}. Write one whole object on each line, and no comments."
        ) from error
    if not isinstance(record, dict):
        raise ConfoundryError(f"{place} is not a JSON object. Write one object on each line.")
    return record


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a key is repeated")
    return record


def _as_table(path: Path, rows: list[dict[str, Any]], lines: Sequence[int]) -> Table:
    names = list(dict.fromkeys(name for row in rows for name in row))
    check_size(str(path), len(rows), len(names))
    columns = []
    for name in names:
        cells = [row.get(name) for row in rows]
        if (column := _as_column(cells)) is None:
            # Numbers among quoted ones, or a word among them: as text, the odd cell can be named.
            cells = [_as_text(f"{path}, line {lines[n]}", cell) for n, cell in enumerate(cells)]
            if (column := _as_column(cells)) is None:
                row = bisect_right(range(len(cells)), False, key=partial(_clash, cells))
                raise ConfoundryError(
                    f"{path}, line {lines[row]}: column '{name}' mixes kinds of value. "
                    "Correct or remove that step."
                )
        columns.append(column)
    return Table(str(path), names, columns, lambda row: f"{path}, line {lines[row]}")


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
