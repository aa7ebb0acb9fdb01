"""Tables whose cells have types: Parquet, JSON Lines and DataFrames, LeRobot's and RLlib's too."""

import json
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from confoundry.data.arrays import features, narrowed
from confoundry.data.columns import Columns, natural_key
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.formats import rllib
from confoundry.data.formats.json_lines import read_json_lines
from confoundry.data.limits import check_size
from confoundry.data.nested import plain, to_arrays
from confoundry.data.table import Part, Table
from confoundry.data.tabular_log import from_table
from confoundry.errors import ConfoundryError

_PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (*_PARQUET_SUFFIXES, ".json", ".jsonl", ".ndjson")
_LEROBOT_STATE = "observation.state"


def read_records(path: Path, columns: Columns) -> Demonstrations:
    """One file, or all the files of one kind under a folder."""
    files = _files(path) if path.is_dir() else [path]
    parts = {file: part for file in files if len((part := _read_part(file))[0])}
    if not parts:
        raise ConfoundryError(f"{path} holds no rows. Export it again.")
    names = next(iter(parts.values()))[0].column_names
    if rllib.recognises(names):
        table = _joined(str(path), list(rllib.without_repeats(parts).values()))
        return narrowed(rllib.read_rllib(table), columns)
    table = _joined(str(path), list(parts.values()))
    if _LEROBOT_STATE in names:
        _check_lerobot_is_whole(path, len(table))
    return _read_table(table, columns)


def read_dataframe(frame: Any, columns: Columns) -> Demonstrations:
    source, labels = "the DataFrame", frame.index
    levels = [name for name in labels.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    elif labels.dtype.kind == "M" and "timestamp" not in frame.columns:
        frame = frame.reset_index(names="timestamp")
    check_size(source, *frame.shape)
    cells = []
    for _, series in frame.items():
        try:
            cells.append(pa.array(series, from_pandas=True))
        except pa.ArrowException, OverflowError:
            # Mixed types: as text, the odd cell can be named.
            cells.append(pa.array(list(map(str, series))))
    names = [str(name) for name in frame.columns]
    table = Table(source, names, cells, lambda row: f"{source}, index {labels[row]}")
    return _read_table(table, columns)


def _read_table(table: Table, columns: Columns) -> Demonstrations:
    """Spread each column of lists or structs over plain columns, then read it like any table."""
    names: list[str] = []
    cells: list[Any] = []
    lerobot = _LEROBOT_STATE in table.names
    if lerobot and not any(name.startswith(_LEROBOT_STATE) for name in columns.obs):
        table.names[table.names.index(_LEROBOT_STATE)] = "obs"
    for name, column in zip(table.names, table.columns, strict=True):
        spread = {name: column}
        if pa.types.is_nested(plain(column).type):
            try:
                values = to_arrays(table.source, name, column, table.place)
                entries, matrix = features(table.source, name, values)
                spread = dict(zip(entries, map(pa.array, matrix.T), strict=True))
            except ConfoundryError:
                pass  # Such as an image. It is a fault only if the column is asked for.
        names += spread
        cells += spread.values()
    if lerobot:
        # Not `obs*`, which would take in the cameras too.
        columns = replace(columns, obs=columns.obs or ("obs",))
    return from_table(replace(table, names=names, columns=cells), columns)


def _files(folder: Path) -> list[Path]:
    root = folder / "data" if (folder / "meta" / "info.json").is_file() else folder
    found = [
        file
        for file in root.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith((".", "_")) for part in file.relative_to(root).parts)
    ]
    found = [file for file in found if file.suffix.lower() in _PARQUET_SUFFIXES] or found
    if not found:
        raise ConfoundryError(
            f"{folder} is not a Minari, imitation, LeRobot or RLlib dataset, and holds no Parquet "
            "or JSON Lines files. Name the dataset's own folder, or a file."
        )
    return sorted(found, key=lambda file: natural_key(str(file)))


def _check_lerobot_is_whole(folder: Path, rows: int) -> None:
    info = folder / "meta" / "info.json"
    stated = json.loads(info.read_bytes()).get("total_frames", rows) if info.is_file() else rows
    if rows < stated:
        raise ConfoundryError(
            f"{info} counts {stated} frames, but the files hold {rows}. Copy the dataset again, "
            f"or name {folder / 'data'} to read what is there."
        )


def _read_part(path: Path) -> Part:
    if path.suffix.lower() not in _PARQUET_SUFFIXES:
        return read_json_lines(path)
    try:
        with pq.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
            check_size(str(path), file.metadata.num_rows, file.metadata.num_columns)
            values = sum(g.column(i).num_values for g in groups for i in range(g.num_columns))
            check_size(str(path), values, 1)
            return file.read(), lambda row: f"{path}, row {row + 1}"
    except pa.ArrowException as error:
        raise ConfoundryError(
            f"Cannot read {path}: it is cut short or not Parquet ({error}). Export it again."
        ) from error


def _joined(source: str, parts: list[Part]) -> Table:
    tables = [table for table, _ in parts]
    whole = pa.concat_tables(tables, promote_options="permissive") if parts[1:] else tables[0]
    check_size(source, whole.num_rows, whole.num_columns)
    starts = [0, *accumulate(map(len, tables))]
    places = [place for _, place in parts]

    def place(row: int) -> str:
        part = bisect_right(starts, row) - 1
        return places[part](row - starts[part])

    return Table(source, whole.column_names, whole.columns, place)
