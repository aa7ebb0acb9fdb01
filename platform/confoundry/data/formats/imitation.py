"""Tables with a row for each episode, as the `imitation` library keeps on Hugging Face.

Its `terminal` is also true at a time limit, so that is not used.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from confoundry.data.arrays.tree import USUAL_NAMES, load_one, tree_of
from confoundry.data.columns import Columns
from confoundry.data.damage import check_has_data, decoding
from confoundry.data.tables.nested import is_list, plain, to_arrays
from confoundry.data.tables.table import Table
from confoundry.errors import ConfoundryError


def read_imitation_folder(folder: Path) -> Table:
    """The Arrow streams that `datasets` saved, read without that library."""
    with decoding(folder / "state.json", KeyError, TypeError):
        shards = json.loads((folder / "state.json").read_bytes())["_data_files"]
        files = [folder / Path(shard["filename"]).name for shard in shards]
    for file in files:
        check_has_data(file)
    with decoding(folder, pa.ArrowException):
        table = pa.concat_tables(pa.ipc.open_stream(file).read_all() for file in files)
    return Table(str(folder), table.column_names, table.columns, lambda n: f"{folder}, row {n + 1}")


def has_episode_rows(table: Table, columns: Columns) -> bool:
    """Whether each row holds lists of steps, and not one step's vectors."""
    cells = dict(zip(table.names, table.columns, strict=True))

    def column(*names: str) -> Any:
        found = next((cells[name] for name in names if name in cells), None)
        while found is not None and pa.types.is_struct(found.type) and found.type.num_fields:
            found = pc.struct_field(found, [0])
        return found if found is not None and is_list(found) else None

    actions = column(*columns.action[:1], *USUAL_NAMES["action"])
    states = column(*columns.obs[:1], *USUAL_NAMES["obs"])
    if actions is None or states is None:
        return False
    steps, seen = (pc.list_value_length(one).fill_null(0).to_numpy() for one in (actions, states))
    if np.isin(seen - steps, (0, 1)).mean() <= 0.5:
        return False
    if "acts" in cells and column("infos") is not None:
        return True
    nested = pa.types.is_nested(states.type.value_type)
    rewards = column(*USUAL_NAMES["rewards"])
    if rewards is not None and steps.max() > 1:
        return np.array_equal(pc.list_value_length(rewards).to_numpy(), steps)
    return nested and (pa.types.is_nested(actions.type.value_type) or bool(np.ptp(steps)))


def episodes_of(table: Table) -> dict[str, Any]:
    """Each row's arrays by name."""
    episodes: list[dict[str, Any]] = [{} for _ in range(len(table))]

    def add(name: str, column: Any) -> None:
        column = plain(column)
        if pa.types.is_struct(column.type):
            for field, values in zip(column.type, column.flatten(), strict=True):
                add(f"{name}/{field.name}", values)
            return
        if not is_list(column):
            for episode, value in zip(episodes, column.to_pylist(), strict=True):
                episode[name] = np.array(value if np.isscalar(value) else None)
            return
        ends = np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy())
        try:
            steps = to_arrays(
                table.source,
                name,
                column.flatten(),
                lambda step: table.place(int(np.searchsorted(ends, step, side="right"))),
            )
        except ConfoundryError:
            if name.partition("/")[0] in (*USUAL_NAMES["obs"], *USUAL_NAMES["action"]):
                raise
            steps = np.full(ends[-1], None)  # Such as `infos`.
        for path, leaf in tree_of(table.source, steps, name).items():
            for episode, values in zip(episodes, np.split(load_one(leaf), ends[:-1]), strict=True):
                episode[path] = values

    for name, column in zip(table.names, table.columns, strict=True):
        add(name, column)
    if len(episodes) == 1:
        return episodes[0]  # It may be a whole log, with flags for its episodes.
    return {f"episode_{index}": episode for index, episode in enumerate(episodes)}
