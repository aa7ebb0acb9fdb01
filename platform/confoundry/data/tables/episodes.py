"""Where a table's episodes begin and end, and the order of their steps."""

from collections.abc import Callable

import numpy as np

from confoundry.data.boundaries import are_codes, ends_from
from confoundry.data.columns import LIKE_EPISODES, START_NAMES, Columns, name_key
from confoundry.data.tables.nested import plain
from confoundry.data.tables.numbers import NumberReader
from confoundry.data.tables.ordering import Order, order_rows, rank_episodes
from confoundry.data.tables.roles import Roles
from confoundry.data.tables.table import Table, shown
from confoundry.errors import ConfoundryError

# Shuffled rows rise in runs of 2 on average. Longer ones were written down in order.
_LEAST_MEAN_RUN = 4
_LEAST_OVERLAP = 3
_LEAST_TIES = 3

type SameRows = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Whether pairs of rows hold the same observations and actions."""


def arrange(
    table: Table,
    roles: Roles,
    columns: Columns,
    numbers: NumberReader,
    flagged: np.ndarray | None,
    same: SameRows,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table's (N,) rows in order, and the episodes' (E,) lengths and (E,) ids.

    `flagged` marks the rows that end an episode, if the table has such flags.
    """
    episodes, ids = _episodes(table, roles.episode, columns, flagged)
    order = order_rows(table, roles.step, episodes, numbers)
    copies = order.repeats.any() and same(*_repeated_pairs(order)).mean() > 0.5
    if not copies and (roles.step is not None or roles.episode is not None):
        order = _split_at_restarts(table, roles, order, ids)
    if roles.step is not None:
        if order.repeats.any():
            _check_ties(table, roles, roles.step, order, copies)
        if not columns.step and not columns.usual_step:
            _check_guessed_step(table, roles.step, order)
        _note_spacing(table, roles.step, order)
    rows = order.rows
    ends = np.flatnonzero(np.append((np.diff(order.episodes[rows]) != 0) | order.gaps, True))
    return rows, np.diff(ends, prepend=-1), ids[episodes[rows[ends]]]


def _episodes(
    table: Table, position: int | None, columns: Columns, flagged: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's episode index, and the ids."""
    if position is not None:
        ranks, ids = rank_episodes(table, position)
        key = name_key(table.names[position])
        is_flag = key in START_NAMES or (len(ids) <= 3 and are_codes(ranks))
        if not is_flag or LIKE_EPISODES.search(key):
            return ranks, ids
        kind = "starts" if key in START_NAMES else "codes"
        flagged = ends_from(table.source, kind, ranks, len(ranks))
    parts, names = table.parts if table.parts and columns.episode != "" else (None, None)
    starts = np.zeros(len(table), bool)
    if flagged is not None:
        starts[1:] = flagged[:-1]
    if parts is not None:
        starts[1:] |= np.diff(parts) != 0
    episodes = np.cumsum(starts)
    if parts is None or names is None or episodes[-1] + 1 != len(names):
        return episodes, np.arange(episodes[-1] + 1)
    return episodes, names


def _repeated_pairs(order: Order) -> tuple[np.ndarray, np.ndarray]:
    return order.rows[:-1][order.repeats], order.rows[1:][order.repeats]


def _split_at_restarts(table: Table, roles: Roles, order: Order, ids: np.ndarray) -> Order:
    """Two sessions may use the same ids and clock. Sorting would shuffle their rows together."""
    episodes = order.episodes
    if order.clock is not None and order.as_in_file:
        return order
    rows = np.argsort(episodes, kind="stable")
    inside = np.diff(episodes[rows]) == 0
    if order.clock is None:
        restarts = inside & (np.diff(rows) > 1)
    else:
        restarts = inside & (np.diff(order.clock[rows]) < 0)
    in_runs = len(rows) >= _LEAST_MEAN_RUN * (1 + np.count_nonzero(restarts | ~inside))
    if order.clock is None:
        restarts &= in_runs
        if table.parts is not None:
            restarts |= inside & (np.diff(table.parts[0][rows]) != 0)
    elif not in_runs or not _runs_overlap(order.clock[rows], restarts, inside):
        return order
    if not restarts.any():
        return order
    starts = np.append(True, restarts | ~inside)
    sessions = np.empty_like(episodes)
    sessions[rows] = np.argsort(np.argsort(rows[starts]))[np.cumsum(starts) - 1]
    split = Order(sessions, order.clock, order.is_time)
    if order.clock is not None and not order.repeats.any() and _is_better(order, split):
        return order
    row, count = int(rows[1:][restarts].min()), int(restarts.sum())
    what = "The clock is set back"
    if roles.episode is not None or table.parts is not None:
        what = f"Episode '{ids[episodes[row]]}' comes back"
        what += "" if order.clock is None else " with its clock set back"
    table.notices.append(
        f"{what} at {table.place(row)}, so a new episode starts there"
        + (f", and likewise at {count - 1:,} more places." if count > 1 else ".")
    )
    return split


def _runs_overlap(clock: np.ndarray, restarts: np.ndarray, inside: np.ndarray) -> bool:
    """Whether some run of rows covers the same times as the one before, and is no mere late row."""
    starts = np.flatnonzero(np.append(True, restarts | ~inside))
    ends = np.append(starts[1:], len(clock))
    runs = np.flatnonzero(restarts[starts[1:] - 1]) + 1
    runs = runs[np.minimum(ends - starts, np.roll(ends - starts, 1))[runs] >= _LEAST_OVERLAP]
    start = starts[runs]
    return bool(
        np.any(
            (clock[start + _LEAST_OVERLAP - 1] <= clock[start - 1])
            & (clock[start] <= clock[start - _LEAST_OVERLAP])
            & (clock[ends[runs] - 1] >= clock[starts[runs - 1]])
        )
    )


def _is_better(merged: Order, split: Order) -> bool:
    """Rows that were sorted by something else make one clock, which is more even than its parts."""
    assert merged.clock is not None
    intervals = np.diff(merged.clock[merged.rows])[np.diff(merged.episodes[merged.rows]) == 0]
    if np.allclose(intervals, intervals[0], rtol=1e-3, atol=0):
        return True
    if split.uneven != merged.uneven:
        return split.uneven
    return not merged.uneven and merged.gaps.sum() < split.gaps.sum()


def _check_ties(table: Table, roles: Roles, step: int, order: Order, copies: bool) -> None:
    """Steps may share a coarse timestamp. Any other repeat is refused."""
    first, second = _repeated_pairs(order)
    steps, count = table.cells(step), len(first)
    separating = None if copies else _separating_column(table, roles, first, second)
    many = count >= _LEAST_TIES
    if many and order.is_time and order.as_in_file and not copies and not separating:
        table.notices.append(
            f"{count:,} rows have the same '{table.names[step]}' as the row before. They keep the "
            "file's order, and each counts as one step."
        )
        return
    within, advice = "", "If the log has several episodes, name their column with --episode"
    if roles.episode is not None:
        within = f" of episode {shown(table.cells(roles.episode)[second[0]])}"
        advice = "Remove or renumber one of the two"
    if separating:
        names = (
            separating if roles.episode is None else f"{separating},{table.names[roles.episode]}"
        )
        advice = (
            f"Column '{separating}' tells such rows apart. If it marks episodes, "
            f"pass --episode '{names}'"
        )
    earlier = table.place(first[0]).removeprefix(f"{table.source}, ")
    raise table.fault(
        step,
        second[0],
        f"has a duplicate: step {shown(steps[second[0]])}{within} is also on {earlier}. {advice}, "
        "or pass --step '' to keep the file's order.",
    )


def _separating_column(
    table: Table, roles: Roles, first: np.ndarray, second: np.ndarray
) -> str | None:
    """An unused column of ids that differs in every tied pair, such as a machine's name."""
    for position in roles.unused:
        column = plain(table.columns[position])
        if not column.type.num_fields and len(column.unique()) <= len(column) / 2:
            values = column.to_numpy(zero_copy_only=False)
            if (values[first] != values[second]).all():
                return table.names[position]
    return None


def _check_guessed_step(table: Table, step: int, order: Order) -> None:
    """A column called `t` or `time` may be a measurement, and sorting by it would ruin the log."""
    vague = name_key(table.names[step]) in ("t", "time")
    if vague and order.uneven and not order.as_in_file:
        raise ConfoundryError(
            f"{table.source}: column '{table.names[step]}' is neither in order nor evenly spaced, "
            f"so it may not be the step. Pass --step {table.names[step]} if it is, or --step '' "
            "to keep the file's order."
        )


def _note_spacing(table: Table, step: int, order: Order) -> None:
    name = table.names[step]
    if order.uneven:
        table.notices.append(f"Steps in '{name}' are unevenly spaced. Each row counts as one step.")
    if count := int(order.gaps.sum()):
        steps = table.cells(step)
        before, after = map(int, order.rows[np.argmax(order.gaps) :][:2])
        table.notices.append(
            f"Episodes are split at {count:,} gap{'s' * (count > 1)} in '{name}', the first "
            f"between {shown(steps[before])} and {shown(steps[after])} ({table.place(after)})."
        )
