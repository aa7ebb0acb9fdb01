"""Several tables as one, with their columns matched by name."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import pyarrow as pa

from confoundry.data.columns import name_key
from confoundry.data.limits import check_size
from confoundry.data.tables.table import Table


def join_tables(source: str, tables: Sequence[Table]) -> Table:
    """The rows of each in turn. Where one lacks a column, that is recorded in `absent`."""
    if len(tables) == 1:
        return tables[0]
    keyed = [dict(zip(_keys(table.names), table.columns, strict=True)) for table in tables]
    names: dict[tuple[str, int], str] = {}
    for table, columns in zip(tables, keyed, strict=True):
        names |= {
            key: name for key, name in zip(columns, table.names, strict=True) if key not in names
        }
    starts = [0, *accumulate(map(len, tables))]
    check_size(source, starts[-1], len(names))
    places = [table.place for table in tables]

    def place(row: int) -> str:
        part = bisect_right(starts, row) - 1
        return places[part](row - starts[part])

    whole = Table(source, list(names.values()), [], place, tables[0].separator)
    for position, key in enumerate(names):
        pieces = []
        for table, columns in zip(tables, keyed, strict=True):
            if key not in columns:
                whole.absent.setdefault(position, table.source)
            pieces.append(columns[key] if key in columns else pa.nulls(len(table)))
        whole.columns.append(_concatenated(pieces))
    notices = list(dict.fromkeys(notice for table in tables for notice in table.notices))
    more = [f"Other files have {len(notices) - 3:,} more such notes."] * (len(notices) > 3)
    whole.notices = notices[:3] + more
    return whole


def _keys(names: list[str]) -> list[tuple[str, int]]:
    """Each name's key, and how often it came before."""
    seen: Counter[str] = Counter()
    keys = []
    for key in map(name_key, names):
        keys.append((key, seen[key]))
        seen[key] += 1
    return keys


def _concatenated(pieces: list[Any]) -> Any:
    if len({piece.type for piece in pieces}) > 1:
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
            tables = [pa.table([piece], ["cells"]) for piece in pieces]
            return pa.concat_tables(tables, promote_options="permissive")[0]
        # As text, the odd cell can be named.
        pieces = list(map(_as_text, pieces))
    chunks = [chunk for piece in pieces for chunk in getattr(piece, "chunks", [piece])]
    return pa.chunked_array(chunks, pieces[0].type)


def _as_text(piece: Any) -> Any:
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return piece.cast(pa.string())
    return pa.array(
        [None if cell is None else str(cell) for cell in piece.to_pylist()], pa.string()
    )
