"""RLlib's offline data: a row for each step, or the old API stack's JSON batches."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from confoundry.data.arrays.log import from_trees
from confoundry.data.arrays.tree import load_one, tree_of
from confoundry.data.columns import Columns, listing
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.tables.joining import join_tables
from confoundry.data.tables.nested import is_text, plain, to_arrays
from confoundry.data.tables.table import Table
from confoundry.errors import ConfoundryError

_FLAGS = ("dones", "terminateds", "truncateds")
_COLUMNS = ("eps_id", "t", "obs", "new_obs", "actions", "rewards", *_FLAGS)
_NORMALISED = (
    "By default (normalize_actions=True) RLlib records an action a before it is scaled to the "
    "environment's bounds, which the file does not state. A policy then gives such actions too: "
    "the environment's is low + (a + 1) * (high - low) / 2."
)


def recognises(names: Sequence[str]) -> bool:
    """Whether these are the columns of RLlib's steps, or of its packed episodes."""
    return {"eps_id", "obs", "actions"} <= set(names) or list(names) == ["item"]


def _pickled(place: str) -> ConfoundryError:
    return ConfoundryError(
        f"{place} holds RLlib's packed cells or episodes. Compressed cells are pickles, which "
        "could run code and are never opened. Record again with "
        "config.offline_data(output_write_episodes=False, output_compress_columns=[])."
    )


def steps_of(record: dict[str, Any], place: str) -> list[dict[str, Any]]:
    """The steps in one line of JSON: many if it is a batch, else the line itself."""
    if record.get("type") == "MultiAgentBatch":
        named = record.get("policy_batches")
        batches = list(named.values()) if isinstance(named, dict) else []
        if len(batches) != 1 or not isinstance(batches[0], dict):
            raise ConfoundryError(f"{place} mixes several policies' steps. Export each apart.")
        record = dict(batches[0])
    elif record.get("type") != "SampleBatch":
        return [record]
    columns = {name: record[name] for name in _COLUMNS if name in record}
    if any(isinstance(values, str) for values in columns.values()):
        raise _pickled(place)
    rows = {name: _rows(values) for name, values in columns.items()}
    count = len(rows.get("actions", ()))
    for name, values in rows.items():
        if len(values) != count:
            raise ConfoundryError(
                f"{place}: column '{name}' has {len(values)} steps, and 'actions' has {count}. "
                "Repair or remove that batch."
            )
    return [dict(zip(rows, step, strict=True)) for step in zip(*rows.values(), strict=True)]


def _rows(values: Any) -> list[Any]:
    """A batch of dict observations is a dict of batches."""
    if not isinstance(values, dict):
        return values if isinstance(values, list) else []
    steps = zip(*map(_rows, values.values()), strict=False)
    return [dict(zip(values, step, strict=True)) for step in steps]


def read_rllib(source: str, tables: Mapping[str, Table], columns: Columns) -> Demonstrations:
    """The log in RLlib's tables, each by its file's name."""
    if any("obs" not in table.names for table in tables.values()):
        raise _pickled(source)
    table = join_tables(source, _without_repeats(tables))
    ids = table.cells(table.names.index("eps_id")).dictionary_encode()
    episodes = ids.indices.to_numpy()
    names = [name for name in _COLUMNS[1:] if name in table.names]
    tree = tree_of(source, {name: _column(table, name) for name in names})
    clock = load_one(tree["t"]).ravel() if "t" in tree else np.arange(len(table))
    # A runner writes an episode in fragments, between which other episodes may lie.
    rows = np.lexsort((clock, episodes))
    arrays = {path: load_one(leaf)[rows] for path, leaf in tree.items()}
    arrays["eps_id"] = ids.dictionary.to_numpy(zero_copy_only=False)[episodes[rows]]
    notices = list(table.notices)
    if "t" not in arrays and "new_obs" in arrays and "obs" in arrays:
        jumps = (arrays["new_obs"][:-1] != arrays["obs"][1:]).any(
            axis=tuple(range(1, arrays["obs"].ndim))
        )
        arrays["episode_starts"] = np.append(True, jumps)
        ended = np.any([arrays[name][:-1] for name in _FLAGS if name in arrays], axis=0)
        if count := int((jumps & ~ended & (np.diff(episodes[rows]) == 0)).sum()):
            notices.append(f"Episodes are split where steps are missing, {count:,} in all.")
    log = from_trees(source, {"": tree_of(source, arrays)}, replace(columns, usual_step="t"))
    if columns.with_actions:
        others = [name for name in table.names if name not in _COLUMNS]
        notices += [f"Not used: {listing(others)}."] * bool(others)
        notices += [_NORMALISED] * (not log.discrete)
    return replace(log, notices=(*log.notices, *notices), layout=())


def _without_repeats(tables: Mapping[str, Table]) -> list[Table]:
    """Unless `output_max_rows_per_file` is set, each folder starts with all of the one before."""
    folders: dict[str, list[Table]] = {}
    for file, table in tables.items():
        folders.setdefault(file.rpartition("/")[0], []).append(table)
    wholes = [join_tables(own[0].source, own) for own in folders.values()]

    def repeats(earlier: Table, later: Table) -> bool:
        own, others = (dict(zip(t.names, t.columns, strict=True)) for t in (earlier, later))
        return all(
            name in others and plain(others[name][: len(earlier)]).equals(plain(own[name]))
            for name in own.keys() & _COLUMNS
        )

    return [one for one, later in pairwise(wholes) if not repeats(one, later)] + wholes[-1:]


def _column(table: Table, name: str) -> Any:
    column = plain(table.columns[table.names.index(name)])
    if is_text(column) or column.type in (pa.binary(), pa.large_binary()):
        raise _pickled(f"{table.source}: column '{name}'")
    return to_arrays(table.source, name, column, table.place)
