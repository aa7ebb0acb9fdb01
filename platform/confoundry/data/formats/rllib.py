"""RLlib's offline data: a row for each step, or the old API stack's JSON batches."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from confoundry.data.arrays import Features, features, from_steps, lengths_from_ends
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.nested import is_text, plain, to_arrays
from confoundry.data.table import Part, Table
from confoundry.errors import ConfoundryError

_FLAGS = {"terminateds": "terminated", "truncateds": "truncated"}
_COLUMNS = ("eps_id", "t", "obs", "new_obs", "actions", "rewards", "dones", *_FLAGS)


def recognises(names: Sequence[str]) -> bool:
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
        batches = list(record["policy_batches"].values())
        if len(batches) != 1:
            raise ConfoundryError(f"{place} mixes several policies' steps. Export each apart.")
        record = dict(batches[0])
    elif record.get("type") != "SampleBatch":
        return [record]
    columns = {name: record[name] for name in _COLUMNS if name in record}
    if any(isinstance(values, str) for values in columns.values()):
        raise _pickled(place)
    count = len(columns.get("actions", ()))
    rows = {name: _rows(values) for name, values in columns.items()}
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
        return list(values)
    steps = zip(*map(_rows, values.values()), strict=True)
    return [dict(zip(values, step, strict=True)) for step in steps]


def without_repeats(parts: dict[Path, Part]) -> dict[Path, Part]:
    """Unless `output_max_rows_per_file` is set, each folder starts with all of the one before."""
    folders: dict[Path, list[Any]] = {}
    for file, (table, _) in parts.items():
        kept = [name for name in _COLUMNS if name in table.column_names]
        folders.setdefault(file.parent, []).append(table.select(kept))
    wholes = {
        folder: pa.concat_tables(tables, promote_options="permissive")
        for folder, tables in folders.items()
    }
    repeated = {
        folder
        for (folder, earlier), (_, later) in pairwise(wholes.items())
        if later[: len(earlier)].equals(earlier)
    }
    return {file: part for file, part in parts.items() if file.parent not in repeated}


def read_rllib(table: Table) -> Demonstrations:
    if "obs" not in table.names:
        raise _pickled(table.source)
    ids = table.cells(table.names.index("eps_id")).dictionary_encode()
    episodes = ids.indices.to_numpy()
    # A runner writes an episode in fragments, between which other episodes may lie.
    clock = _column(table, "t")[1][:, 0] if "t" in table.names else np.arange(len(table))
    rows = np.lexsort((clock, episodes))
    if (repeats := (np.diff(episodes[rows]) == 0) & (np.diff(clock[rows]) == 0)).any():
        row = int(rows[np.argmax(repeats) + 1])
        raise table.fault(table.names.index("t"), row, "repeats a step. Remove the duplicate.")

    def ordered(name: str, prefix: str | None = None) -> Features:
        names, values = _column(table, name, prefix)
        return names, values[rows]

    observations = ordered("obs")
    ends = np.append(np.diff(episodes[rows]) != 0, True)
    flags = {
        name: ordered(name)[1][:, 0] != 0 for name in ("dones", *_FLAGS) if name in table.names
    }
    ends |= np.any(list(flags.values()), axis=0)
    following = ordered("new_obs")[1] if "new_obs" in table.names else None
    gaps = np.zeros(len(rows) - 1, bool)
    if "t" in table.names:
        gaps = np.diff(clock[rows]) > 1
    elif following is not None:
        gaps = (following[:-1] != observations[1][1:]).any(axis=1)
    fields: dict[str, Any] = {}
    if count := int((gaps & ~ends[:-1]).sum()):
        fields["notices"] = (f"Episodes are split where steps are missing, {count:,} in all.",)
    lengths = lengths_from_ends(ends | np.append(gaps, True))
    last = np.cumsum(lengths) - 1
    fields |= {_FLAGS[name]: flags[name][last] for name in flags.keys() & _FLAGS.keys()}
    fields["episode_ids"] = ids.dictionary.to_numpy(zero_copy_only=False)[episodes[rows[last]]]
    if "t" in table.names:
        fields["steps"] = clock[rows]
    if "rewards" in table.names:
        fields["rewards"] = ordered("rewards")[1][:, 0].astype(float)
    if following is not None:
        fields["final_observations"] = following[last].astype(float)
    return from_steps(table.source, observations, ordered("actions", "action"), lengths, **fields)


def _column(table: Table, name: str, prefix: str | None = None) -> Features:
    column = plain(table.columns[table.names.index(name)])
    if is_text(column) or column.type in (pa.binary(), pa.large_binary()):
        raise _pickled(f"{table.source}: column '{name}'")
    values = to_arrays(table.source, name, column, table.place)
    return features(table.source, prefix or name, values)
