"""One reader for named arrays, whichever tool wrote them.

It finds the episodes and the chosen columns, lays them out as a table with a row for each step, and
leaves blanks, categories and kinds of action to the reader of tables.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from confoundry.data.arrays.selection import NoSuchArray, episode_candidates, with_proposal
from confoundry.data.arrays.steps import Steps
from confoundry.data.arrays.tree import Tree, find, outline
from confoundry.data.boundaries import describe_inner_flags, ends_from, kind_of_marks
from confoundry.data.columns import Columns
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.tables.log import assemble
from confoundry.data.tables.roles import Roles
from confoundry.data.tables.table import Table

_FLAGS = ("terminated", "truncated", "done")
_MARKS = (*_FLAGS, "starts", "ids", "lengths", "ends")
# Ids that change more often than this come from several environments that ran side by side.
_LEAST_MEAN_RUN = 2


def from_trees(source: str, trees: Mapping[str, Tree], columns: Columns) -> Demonstrations:
    """The log in one or more files of arrays. `trees` has each by its file's name."""
    if all(list(tree) == [""] for tree in trees.values()):
        # A .npy file for each array.
        trees = {"": {name: tree[""] for name, tree in trees.items()}}
    first = next(iter(trees.values()))
    try:
        log = _log(Steps(source, trees, columns))
    except NoSuchArray as error:
        raise with_proposal(error, first, columns) from None
    return replace(log, layout=outline(first))


def _log(steps: Steps) -> Demonstrations:
    first, marks = steps.recordings[0], _marks(steps)
    ends = _ends(steps, marks)
    states, finals = steps.columns_of(steps.observed, ends)
    moves, _ = steps.columns_of(steps.acted, ends)
    following = steps.following(ends) if finals is None else None
    if not first.name and not first.is_episode and steps.episode is None:
        _end_at_time_limits(steps, marks, ends, states, following)
    rows, ends, ids = _episodes(steps, marks, ends)
    discrete, kinds = steps.columns.discrete, {values.dtype.kind for values in moves}
    if discrete is None and ("f" in kinds or len(moves) == 1) and "U" not in kinds:
        discrete = "f" not in kinds
    table, roles = _as_table(steps, states + moves, rows, ends, ids)
    log = assemble(table, roles, replace(steps.columns, discrete=discrete, episode=None))
    if following is not None:
        finals = following[rows][ends]
    intact = len(log) == len(ends) and len(log.lengths) == ends.sum()
    if finals is not None and (log.categories or not intact or not np.isfinite(finals).all()):
        finals = None
    return replace(
        log,
        final_observations=None if finals is None else finals.astype(np.float64),
        episode_ids=None if ids is None and intact else log.episode_ids,
        episode_column=steps.episode or None,
        table_rows=None,
    )


def _as_table(
    steps: Steps,
    chosen: list[np.ndarray],
    rows: np.ndarray | slice,
    ends: np.ndarray,
    ids: np.ndarray | None,
) -> tuple[Table, Roles]:
    """The `chosen` observations and actions in the order of `rows`, with what else is logged."""
    names, arrays = [*steps.observed, *steps.acted], [values[rows] for values in chosen]
    roles = Roles(
        {name: index for index, name in enumerate(steps.observed)},
        {name: index for index, name in enumerate(steps.acted, len(steps.observed))},
    )
    paths = {role: path for role in ("rewards", *_FLAGS) if (path := steps.shared(role))}
    extras = {role: steps.per_step(path)[rows] for role, path in paths.items()}
    for role in extras.keys() - {"rewards"} if steps.columns.episode is None else ():
        steps.notices += describe_inner_flags(paths[role], extras[role] != 0, ends)
    if (done := extras.pop("done", None)) is not None and "terminated" in extras:
        extras.setdefault("truncated", (done != 0) & (extras["terminated"] == 0))
    for role, values in extras.items():
        roles.optional[role] = len(names)
        names.append(paths.get(role, role))
        arrays.append(values if role == "rewards" else (values != 0) & ends)
    step = steps.columns.step
    if step is None and steps.columns.usual_step in steps.recordings[0].arrays:
        step = steps.columns.usual_step
    if step:
        roles.step = len(names)
        names.append(steps.named_array(step, "--step"))
        arrays.append(steps.per_step(names[-1])[rows])
    episodes, starts = np.cumsum(ends) - ends, np.flatnonzero(np.append(True, ends[:-1]))
    labels = np.arange(len(starts)) if ids is None else ids

    def place(row: int) -> str:
        episode = episodes[row]
        return f"{steps.source}, episode {labels[episode]}, step {row - starts[episode]}"

    table = Table(steps.source, names, list(map(_arrow, arrays)), place, parts=(episodes, labels))
    table.notices = steps.notices + steps.left_out()
    return table, roles


def _marks(steps: Steps) -> dict[str, str]:
    """The arrays that mark episodes within a recording, by kind."""
    first = steps.recordings[0]
    named = None if steps.stacked else steps.episode
    names_group = bool(named and find([first.group], named))
    if named == "" or (first.is_episode and not (named and first.find(named) and not names_group)):
        return {}
    if named and not names_group:
        path = steps.named_array(named, "--episode")
        steps.episode = path
        return {kind_of_marks(path, steps.vectors(path)[0], steps.counts[0]): path}
    steps.episode = steps.episode if steps.stacked else None
    paths = {kind: usual for kind in _MARKS if (usual := steps.shared(kind))}
    return {
        kind: path
        for kind, path in paths.items()
        if first.arrays[path].shape
        if kind not in ("lengths", "ends") or first.arrays[path].rows != steps.counts[0]
    }


def _ends(steps: Steps, marks: dict[str, str]) -> np.ndarray:
    """(N,) flags on each episode's last step."""
    ends = np.zeros(steps.counts.sum(), bool)
    for kind, path in marks.items():
        parts = []
        for index, values in enumerate(steps.vectors(path)):
            count = steps.counts[index]
            found = ends_from(f"{steps.place(index)}: '{path}'", kind, values, count)
            if kind in _FLAGS and len(steps.recordings) > 1:
                found &= ~np.logical_and.accumulate(found[::-1])[::-1]  # A flag that stays set.
            parts.append(found)
        ends |= np.concat(parts)
    ends[np.cumsum(steps.counts) - 1] = True
    return ends


def _episodes(
    steps: Steps, marks: dict[str, str], ends: np.ndarray
) -> tuple[np.ndarray | slice, np.ndarray, np.ndarray | None]:
    """The order of the rows, the flags on last steps in that order, and the episodes' ids."""
    owners = np.repeat(np.arange(len(steps.counts)), steps.counts)
    if "ids" not in marks:
        names = np.array([recording.name for recording in steps.recordings])
        own = names[0] and ends.sum() == len(names)
        return slice(None), ends, names if own else None
    ids = steps.per_step(marks["ids"])
    _, firsts, codes = np.unique(ids, return_index=True, return_inverse=True)
    if len(ids) >= _LEAST_MEAN_RUN * ends.sum() or len(firsts) == ends.sum():
        return slice(None), ends, ids[ends]
    rows = np.lexsort((firsts[codes], owners))
    ends = _ends(steps, {kind: path for kind, path in marks.items() if kind in _FLAGS})[rows]
    ends |= np.append((np.diff(codes[rows]) != 0) | (np.diff(owners[rows]) != 0), True)
    return rows, ends, ids[rows][ends]


def _end_at_time_limits(
    steps: Steps,
    marks: dict[str, str],
    ends: np.ndarray,
    states: list[np.ndarray],
    following: np.ndarray | None,
) -> None:
    """Mark in `ends` the resets that no flag shows, if they can be seen."""
    if marks.keys() - {"terminated"}:
        return
    if following is not None:
        follows = np.isclose(following[:-1], np.column_stack(states)[1:], equal_nan=True)
        ends[:-1] |= ~follows.all(axis=1)
        notice = "No 'timeouts': episodes also end where the next observation does not follow on."
    elif marks:
        notice = (
            "No 'timeouts': episodes end only at flagged terminal states, so any that a time "
            "limit cut are joined to the next. If an array marks them, name it with --episode."
        )
    else:
        notice = "No array is known to mark episodes, so the log is one long episode."
    first = steps.recordings[0]
    for path in episode_candidates(first, [p for p in first.arrays if p not in steps.used])[:1]:
        notice += f" If '{path}' marks them, pass --episode {path}."
    steps.notices.append(notice)


def _arrow(values: np.ndarray) -> Any:
    """Arrow takes only the machine's own byte order, and floats of 4 or 8 bytes."""
    if values.dtype.kind == "f":
        return pa.array(values.astype(np.float64, copy=False))
    return pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))
