"""Episode and step keys that are no single named column: several columns, or pandas' index."""

import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from confoundry.data.columns import STEP_NAMES, Columns, name_key, split_names
from confoundry.data.tables.table import Table

_INDEX_NAMES = ("", "__index_level_0__", "Unnamed: 0")
_DATE, _TIME_OF_DAY = re.compile(r"\d+[-/.]\w+[-/.]\d+"), re.compile(r"\d\d?:\d\d")


def with_keys(table: Table, columns: Columns) -> tuple[Table, Columns]:
    """The table with a column for each key, such as `line,batch`, and the choices to read it by.

    With no other step column, a date beside a time of day is the step, as is an index of dates.
    """
    positions = {name_key(name): position for position, name in enumerate(table.names)}
    usual = positions.keys() & STEP_NAMES

    def starts_like(position: int, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(str(table.columns[position][0].as_py()).strip()))

    if columns.step is None and usual == {"date", "time"}:
        date, time = positions["date"], positions["time"]
        if starts_like(date, _DATE) and starts_like(time, _TIME_OF_DAY):
            columns = replace(columns, step=f"{table.names[date]},{table.names[time]}")
    for position, name in enumerate(table.names if not usual else ()):
        if name in _INDEX_NAMES and starts_like(position, _DATE):
            names = [*table.names[:position], "timestamp", *table.names[position + 1 :]]
            table = replace(table, names=names)
    for key in (columns.episode or columns.usual_episode, columns.step or columns.usual_step):
        if key and name_key(key) not in positions:
            table = _joined(table, key, columns.obs)
    return table, columns


def _joined(table: Table, key: str, observed: tuple[str, ...]) -> Table:
    """A column called `key` in place of those that it lists, unless they are `observed` too."""
    keys = list(map(name_key, table.names))
    parts = list(map(name_key, split_names(key)))
    if len(parts) < 2 or not set(parts) <= set(keys):
        return table
    texts = [table.cells(keys.index(part)).cast(pa.string()) for part in parts]
    spent = set(parts) - set(map(name_key, observed))
    return replace(
        table,
        names=[
            *("" if k in spent else name for k, name in zip(keys, table.names, strict=True)),
            key,
        ],
        columns=[*table.columns, pc.binary_join_element_wise(*texts, " ")],
    )
