"""Arrays that stack episodes along one axis and steps along another, perhaps with padding."""

from dataclasses import replace

import numpy as np

from confoundry.data.arrays.recordings import Recording
from confoundry.data.arrays.tree import Leaf, load_one
from confoundry.data.limits import check_size
from confoundry.errors import ConfoundryError

AXES = ("axis0", "axis1")
_LEAST_AXIS_STEPS = 10
_EXTRA_OBSERVATIONS = ((0, 0), (0, 1), (1, 0))


def along_axis(
    source: str, recording: Recording, actions: Leaf, states: Leaf, episode: str | None
) -> tuple[list[Recording], str] | None:
    """The recordings in (episodes, steps, ...) or (steps, episodes, ...) arrays, and a notice.

    Returns None if the first axis runs over the steps of all episodes.
    """
    if min(len(actions.shape), len(states.shape)) < 2 or episode == "":
        return None
    marks = {
        role: recording.arrays[path]
        for role in ("rewards", "terminated", "truncated", "done", "valid", "lengths")
        if (path := recording.usual(role))
    }
    if episode in recording.arrays:
        leaf = recording.arrays[episode]
        marks["lengths" if len(leaf.shape) == 1 else "valid"] = leaf
    extra = tuple(np.subtract(states.shape[:2], actions.shape[:2]).tolist())
    if episode not in AXES and not _has_two_axes(actions, states, extra, marks):
        _check_time_is_first(source, actions, states)
        return None
    if extra not in _EXTRA_OBSERVATIONS:
        raise ConfoundryError(
            f"{source} has observations of shape {states.shape} and actions of {actions.shape}, "
            "which do not stack the same episodes. Leave out --episode."
        )
    check_size(source, states.rows * states.width, 1)
    seen, done = load_one(states).astype(float), load_one(actions).astype(float)
    seen, done = (values.reshape(*values.shape[:2], -1) for values in (seen, done))
    if episode in AXES:
        axis = AXES.index(episode)
    elif extra != (0, 0) or "lengths" in marks or min(actions.shape[:2]) == 1:
        axis = int(extra == (1, 0) or actions.shape[1] == 1)
    else:
        # Observations change less from step to step than from episode to episode.
        spread = [np.nanmean(np.abs(np.diff(seen[:200, :200], axis=n))) for n in (0, 1)]
        axis = int(spread[0] < 0.7 * spread[1])
    count, steps = actions.shape[axis], actions.shape[1 - axis]
    seen, done = seen.swapaxes(0, axis)[:count, -steps:], done.swapaxes(0, axis)
    lengths = _lengths(seen, done, marks, axis)
    recordings = []
    for index in np.flatnonzero(lengths).tolist():
        arrays = {}
        for path, leaf in recording.arrays.items():
            shape = leaf.shape[1::-1] + leaf.shape[2:] if axis else leaf.shape
            if shape == (count,):
                arrays[path] = replace(leaf, shape=(), index=(index,))
            elif shape[:2] in ((count, steps), (count, steps + 1)):
                rows = int(lengths[index]) + shape[1] - steps
                place = (slice(rows), index) if axis else (index, slice(rows))
                arrays[path] = replace(leaf, shape=(rows, *shape[2:]), index=place)
            else:
                arrays[path] = leaf
        recordings.append(
            Recording(f"{recording.name}/{index}".lstrip("/"), arrays, recording.group)
        )
    padding = count * steps - int(lengths.sum())
    return recordings, (
        f"Axis {axis} is read as {count:,} episodes of {steps:,} steps"
        + (f", without the {padding:,} steps that pad their ends" if padding else "")
        + f". Pass --episode {AXES[1 - axis]} if it is time, or --episode '' if rows are steps."
    )


def _check_time_is_first(source: str, actions: Leaf, states: Leaf) -> None:
    """MATLAB saves a column for each step. Read by rows, that is a few steps of many values."""
    is_wide = actions.width >= max(_LEAST_AXIS_STEPS, 2 * max(actions.rows, states.rows))
    if is_wide and states.shape[-1] - actions.shape[-1] in (0, 1):
        raise ConfoundryError(
            f"{source} has observations of shape {states.shape} and actions of {actions.shape}, "
            "so time seems to run along the last axis. Transpose them. Or pass --episode axis0 if "
            "each row is an episode, or --episode '' if each is one step."
        )


def _has_two_axes(
    actions: Leaf, states: Leaf, extra: tuple[int, ...], marks: dict[str, Leaf]
) -> bool:
    """Whether the arrays are stacked episodes, and not a matrix of observations for each step."""
    if extra not in _EXTRA_OBSERVATIONS:
        return False
    per_step = [leaf for role, leaf in marks.items() if role != "lengths"]
    if actions.shape[1] > 1 and any(leaf.shape == actions.shape[:2] for leaf in per_step):
        return (
            max(map(len, (states.shape, actions.shape))) > 2
            or actions.shape[1] >= _LEAST_AXIS_STEPS
        )
    if len(states.shape) < 3:
        return False
    if "lengths" in marks and marks["lengths"].shape == actions.shape[:1]:
        lengths = load_one(marks["lengths"])
        return bool(1 < lengths.max() <= actions.shape[1] and 2 * lengths.max() > actions.shape[1])
    if len(actions.shape) > 2:
        return True
    return actions.shape[1] >= _LEAST_AXIS_STEPS and not per_step


def _lengths(seen: np.ndarray, done: np.ndarray, marks: dict[str, Leaf], axis: int) -> np.ndarray:
    """(episodes,) the steps before the padding: by lengths, a mask, flags, or zeros and NaN."""
    count, steps = done.shape[:2]
    if "lengths" in marks and marks["lengths"].shape == (count,):
        return load_one(marks["lengths"]).astype(int).clip(0, steps)
    grids = {
        role: load_one(leaf).reshape(leaf.shape[:2]).swapaxes(0, axis) != 0
        for role, leaf in marks.items()
        if role != "rewards" and leaf.shape[1:] and leaf.width == leaf.shape[1]
    }
    grids = {role: grid for role, grid in grids.items() if grid.shape == (count, steps)}
    used = np.nan_to_num(seen).any(axis=2) | np.nan_to_num(done).any(axis=2)
    used = grids.pop("valid", used)
    for flags in grids.values():
        # A flag that stays set marks the steps after the end.
        used[:, 1:] &= ~np.logical_and.accumulate(flags[:, ::-1], axis=1)[:, :0:-1]
    return np.where(used.any(axis=1), steps - used[:, ::-1].argmax(axis=1), 0)
