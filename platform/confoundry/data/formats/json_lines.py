"""JSON Lines: an object on each line, which is one step or one of RLlib's batches."""

import json
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from confoundry.data.formats import rllib
from confoundry.data.formats.text import read_text
from confoundry.data.limits import MAX_JSON_LINE, check_size
from confoundry.data.table import Part
from confoundry.errors import ConfoundryError

_ROWS_A_CHUNK = 20_000


def read_json_lines(path: Path) -> Part:
    line_numbers = array("q")
    chunks: list[Any] = []
    pending: list[dict[str, Any]] = []

    def flush() -> None:
        chunks.append(_as_table(path, pending, line_numbers[-len(pending) :]))
        pending.clear()
        check_size(str(path), len(line_numbers), chunks[-1].num_columns)

    for number, line in enumerate(read_text(path, MAX_JSON_LINE).split("\n"), 1):
        if line.strip():
            place = f"{path}, line {number}"
            rows = rllib.steps_of(_parse_line(place, line), place)
            pending += rows
            line_numbers.extend([number] * len(rows))
            if len(pending) >= _ROWS_A_CHUNK:
                flush()
    if pending:
        flush()
    table = pa.concat_tables(chunks, promote_options="permissive") if chunks else pa.table({})
    return table, lambda row: f"{path}, line {line_numbers[row]}"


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
            f"{place} is cut short or is not JSON ({getattr(error, 'msg', error)}). "
            "Write one whole object on each line."
        ) from error
    if not isinstance(record, dict):
        raise ConfoundryError(f"{place} is not a JSON object. Write one object on each line.")
    return record


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a key is repeated")
    return record


def _as_table(path: Path, rows: list[dict[str, Any]], lines: Sequence[int]) -> Any:
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [row.get(name) for row in rows]
        try:
            columns[name] = pa.array(cells)
        except (pa.ArrowException, OverflowError) as error:
            if not any(isinstance(cell, list | dict) for cell in cells):
                columns[name] = pa.array([None if cell is None else str(cell) for cell in cells])
                continue
            row = bisect_right(range(len(cells)), False, key=partial(_clash, cells))
            raise ConfoundryError(
                f"{path}, line {lines[row]}: column '{name}' mixes kinds of value ({error}). "
                "Correct or remove that step."
            ) from error
    return pa.table(columns)


def _clash(cells: list[Any], last: int) -> bool:
    try:
        pa.array(cells[: last + 1])
    except pa.ArrowException, OverflowError:
        return True
    return False
