"""Applying the user's choices to logs that arrive as `Demonstrations` already."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from confoundry.data.actions import labelled, with_action_kind
from confoundry.data.columns import Columns, Header, listing
from confoundry.data.demonstrations import (
    EPISODE_ARRAYS,
    STEP_ARRAYS,
    Demonstrations,
    level_name,
    logged_names,
)
from confoundry.errors import ConfoundryError


def joined(source: str, logs: Mapping[str, Demonstrations]) -> Demonstrations:
    """Several files' episodes, one file after another. `logs` has each by its file's name."""
    first, *others = logs.values()
    if not others:
        return first
    for log in others:
        if _layout(log) != _layout(first):
            raise ConfoundryError(f"{log.source} has other columns than {first.source}. Remove it.")
    changes: dict[str, Any] = {}
    for name in (*STEP_ARRAYS, *EPISODE_ARRAYS):
        arrays = [getattr(log, name) for log in logs.values()]
        changes[name] = None if any(array is None for array in arrays) else np.concat(arrays)
    ids = [
        f"{name}/{n}" if log.lengths.size > 1 else name
        for name, log in logs.items()
        for n in range(log.lengths.size)
    ]
    changes |= {"episode_ids": np.array(ids), "table_rows": None, "source": source}
    if first.discrete:
        actions = np.concat([log.logged_actions for log in logs.values()])
        changes |= labelled(source, first.action_names, list(actions.T))
    return replace(first, **changes)


def _layout(log: Demonstrations) -> tuple[Any, ...]:
    return log.observation_names, log.action_names, log.discrete


def narrowed(log: Demonstrations, columns: Columns) -> Demonstrations:
    """The chosen columns of a log that has its own episodes, order and categories."""
    if columns.episode or columns.step:
        raise ConfoundryError(
            f"{log.source} marks its own episodes and steps. Leave out --episode and --step."
        )
    if columns.with_actions and not set(columns.categorical) <= log.categories.keys():
        raise ConfoundryError(
            f"{log.source} states its own categories. Leave out --categorical, or convert the log "
            "to Parquet first."
        )
    if columns.obs:
        log = _with_observations(log, columns.obs)
    if columns.action and columns.with_actions:
        chosen = Header(log.source, log.action_names).take(columns.action, "--action")
        names, positions = tuple(chosen), list(chosen.values())
        changes = _taken(log, positions, "action_bounds")
        changes["action_names"] = names
        if not log.discrete:
            changes |= _taken(log, positions, "actions")
        elif len(log.action_names) > 1:
            changes |= labelled(log.source, names, list(log.logged_actions.T[positions]))
        log = replace(log, **changes)
    return with_action_kind(log, columns.discrete)


def _with_observations(log: Demonstrations, wanted: tuple[str, ...]) -> Demonstrations:
    header = Header(log.source, logged_names(log.observation_names, log.categories))
    stored = {name: position for position, name in enumerate(log.observation_names)}
    positions: dict[str, int] = {}
    categories = {}
    for name, position in header.take(wanted, "--obs").items():
        own = header.names[position]
        if levels := log.categories.get(own):
            categories[name] = levels
            positions |= {level_name(name, one): stored[level_name(own, one)] for one in levels}
        else:
            positions[name] = stored[own]
    unused = [f"Not used: {listing(header.unused())}."] * bool(header.unused())
    return replace(
        log,
        **_taken(log, list(positions.values()), "observations", "final_observations"),
        observation_names=tuple(positions),
        categories=categories,
        file_order=None,
        notices=(*log.notices, *unused),
    )


def _taken(log: Demonstrations, positions: list[int], *names: str) -> dict[str, Any]:
    arrays = {name: getattr(log, name) for name in names}
    return {name: array[:, positions] for name, array in arrays.items() if array is not None}
