"""Writing a row for each step, as CSV, TSV or Parquet."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from confoundry.data.columns import name_key
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.tables.nested import is_text
from confoundry.data.tables.numbers import looks_numeric
from confoundry.data.tables.table import FORMULA_START

SUFFIXES = (".csv", ".tsv", ".parquet")


def write_demonstrations(demos: Demonstrations, path: Path) -> None:
    """Write a row for each step, with the rewards and end flags that the log has."""
    observations = demos.logged_observations
    names = [*observations, *demos.action_names]
    columns = [*observations.values(), *demos.logged_actions.T]
    is_last = demos.time == (demos.lengths - 1)[demos.episode_of_row]
    extras = {} if demos.rewards is None else {"reward": demos.rewards}
    for name in ("terminated", "truncated"):
        if (flags := getattr(demos, name)) is not None:
            extras[name] = is_last & np.asarray(flags, bool)[demos.episode_of_row]
    for name in [name for name in extras if name not in map(name_key, names)]:
        names.append(name)
        columns.append(extras[name])
    write_steps(demos, names, columns, path)


def write_steps(
    log: Demonstrations, names: Sequence[str], columns: Sequence[np.ndarray], path: Path
) -> None:
    """Write `columns` after the log's own episode and step values."""
    # A log may use its step as an observation too; a repeated name could not be read back.
    taken = set(map(name_key, names))
    keys = [f"{key}_index" if key in taken else key for key in ("episode", "step")]
    names, arrays = [*keys, *names], [pa.array(column) for column in (*_keys(log), *columns)]
    if path.suffix.lower() == ".parquet":
        pyarrow.parquet.write_table(pa.table(arrays, names), path)
        return
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    header = _inert(pa.array(names)).to_pylist()
    # Arrow puts either every name in quotation marks, or none.
    quoting = "needed" if set("".join(header)) & set(f'{separator}"\r\n') else "none"
    options = pyarrow.csv.WriteOptions(delimiter=separator, quoting_header=quoting)
    pyarrow.csv.write_csv(pa.table(list(map(_inert, arrays)), header), path, options)


def _keys(log: Demonstrations) -> tuple[np.ndarray, np.ndarray]:
    ids = np.arange(len(log.lengths)) if log.episode_ids is None else np.asarray(log.episode_ids)
    if log.steps is not None:
        return ids[log.episode_of_row], log.steps
    # Pieces of one episode share its id. A skipped number between them keeps them apart.
    piece = np.arange(len(ids))
    first_piece = np.maximum.accumulate(np.where(np.append(True, ids[1:] != ids[:-1]), piece, 0))
    offsets = log.starts - log.starts[first_piece] + piece - first_piece
    return ids[log.episode_of_row], log.time + offsets[log.episode_of_row]


def _inert(column: Any) -> Any:
    """Text that a spreadsheet will not run as a formula."""
    if not is_text(column):
        return column
    escaped = pc.replace_substring_regex(column, f"^({FORMULA_START})", r"'\1")
    return pc.if_else(looks_numeric(column), column, escaped)
