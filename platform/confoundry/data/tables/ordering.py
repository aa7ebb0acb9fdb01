"""Putting a table's rows in order: by episode, then by step, with a split at each gap."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from confoundry.data.columns import natural_key
from confoundry.data.tables.gaps import find_gaps
from confoundry.data.tables.nested import all_match, is_text
from confoundry.data.tables.numbers import NumberReader, looks_numeric
from confoundry.data.tables.table import Table, categories, lookalikes, shown, unescaped

_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d){1,2})?$"
_COUNTER = re.compile(r"(?i)step|frame|index|tick|count")
YEAR_FIRST = "year first"
_NUMBERED = r"^(?P<word>\pL+[ _#-]?)(?P<number>\d{1,18})$"


class Order:
    """A table's rows in order.

    Attributes:
        episodes: (N,) each row's episode, in the table's own order.
        clock: (N,) each row's step or time, likewise; None if there is no step column.
        is_time: whether the clock tells the time, and so may be rounded, or counts steps.
        rows: (N,) the rows, by episode and then by the clock.
        gaps: (N - 1,) which neighbours in `rows` have steps missing between them.
        repeats: (N - 1,) which have the same step.
        uneven: whether the clock has no regular period.
        as_in_file: whether each episode's rows were in order already.
    """

    def __init__(self, episodes: np.ndarray, clock: np.ndarray | None, is_time: bool) -> None:
        self.episodes, self.clock, self.is_time = episodes, clock, is_time
        self.rows = np.argsort(episodes, kind="stable")
        self.gaps, self.repeats = np.zeros((2, len(episodes) - 1), bool)
        self.uneven, self.as_in_file = False, True
        if clock is None:
            return
        owners = episodes[self.rows]
        inside = np.diff(owners) == 0
        if ((intervals := np.diff(clock[self.rows]))[inside] < 0).any():
            self.rows, self.as_in_file = np.lexsort((clock, episodes)), False
            intervals = np.diff(clock[self.rows])
        self.repeats = inside & (intervals == 0)
        within = intervals[inside].astype(float)
        self.gaps[inside], self.uneven = find_gaps(within, owners[1:][inside], is_time)


def own_values(column: Any) -> np.ndarray:
    """A key column as the log spells it: integers if that loses nothing, else its own text."""
    if pa.types.is_temporal(column.type):
        naive = pa.types.is_timestamp(column.type) and column.type.tz is None
        column = column if naive else column.cast(pa.string())
    if not is_text(column):
        return column.to_numpy(zero_copy_only=False)
    with suppress(pa.ArrowInvalid):
        integers = column.cast(pa.int64())
        if integers.cast(column.type).equals(column):
            return integers.to_numpy()
    return unescaped(column).to_numpy(zero_copy_only=False)


def rank_episodes(table: Table, position: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's episode index, and the ids in order. Sorting makes the rows' order irrelevant."""
    values, indices = categories(table.cells(position))
    ids = own_values(values)
    if ids.dtype.kind != "O":
        order = np.argsort(ids)
    else:
        order = np.array(sorted(range(len(ids)), key=lambda index: natural_key(str(ids[index]))))
        if pair := lookalikes(map(str, ids)):
            table.notices.append(
                f"Column '{table.names[position]}' has both '{pair[0]}' and '{pair[1]}', read as "
                "different episodes. Spell them alike if they are one."
            )
    return np.argsort(order)[indices], ids[order]


def order_rows(
    table: Table, position: int | None, episodes: np.ndarray, numbers: NumberReader
) -> Order:
    """Order each episode by the step column at `position`, or else as the file has it."""
    if position is None:
        return Order(episodes, None, False)
    is_time = not _COUNTER.search(table.names[position])
    clocks = _clocks(table, position, numbers)
    orders = {name: Order(episodes, clock, is_time) for name, clock in clocks.items()}
    roughness = {name: (order.gaps.sum(), order.uneven) for name, order in orders.items()}
    # The rarest spelling counts only where it fits the rows' order, or their spacing, best.
    if min(orders, key=lambda n: (not orders[n].as_in_file, roughness[n])) != YEAR_FIRST:
        orders.pop(YEAR_FIRST, None)
    name = min(orders, key=roughness.__getitem__)
    best = orders.pop(name)
    for other in orders.values():
        differs = best.rows != other.rows
        # Rows that already run in even steps under one reading settle it.
        settled = best.as_in_file and not best.gaps.any() and not best.uneven
        if differs.any() and not settled:
            row = int(best.rows[np.argmax(differs)])
            raise table.fault(
                position,
                row,
                f"has {shown(table.cells(position)[row])}, which could be day first or month "
                "first, or year first, and the order of the steps depends on it. Write dates as "
                "2024-01-31.",
            )
        if differs.any() or not np.array_equal(best.gaps, other.gaps):
            table.notices.append(
                f"Dates in '{table.names[position]}' are read {name}, which spaces them more "
                "evenly. Write them as 2024-01-31 if that is wrong."
            )
    return best


def _clocks(table: Table, position: int, numbers: NumberReader) -> dict[str, np.ndarray]:
    """The step column as numbers, in each way that it can be read."""
    column = table.cells(position)
    if pa.types.is_integer(column.type):
        column = column.cast(pa.string())
    temporal = pa.types.is_temporal(column.type)
    if not temporal and not is_text(column):
        return {"": numbers.read(position)}
    if not temporal and not all_match(column, _COMPACT_DATE):
        if all_match(column, _NUMBERED):
            word, number = pc.extract_regex(column, _NUMBERED).flatten()
            column = number if len(pc.unique(word)) == 1 else column
        with suppress(pa.ArrowInvalid):
            # Not through floats, which would lose the last digits of nanosecond times.
            return {"": column.cast(pa.int64()).to_numpy()}
        if pc.mean(looks_numeric(column[:1000])).as_py() >= 0.5:
            return {"": numbers.read(position)}
    from confoundry.data.tables import timestamps  # Only now, since it needs pandas.

    if temporal:
        return {"": timestamps.from_arrow(column)}
    found = timestamps.readings(table, position, column)
    return {name: timestamps.without_weekends(times) for name, times in found.items()}
