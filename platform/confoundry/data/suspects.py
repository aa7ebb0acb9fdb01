"""Signs that a log, though it was read, is not what its user takes it for."""

import numpy as np

from confoundry.data.columns import listing
from confoundry.data.demonstrations import Demonstrations

_LEAST_STEPS = 10
"""Fewer steps than this may be alike by chance."""


def describe_suspects(demos: Demonstrations) -> list[str]:
    """A warning for each sign."""
    return _out_of_bounds(demos) + _copies(demos) + _padding(demos)


def _out_of_bounds(demos: Demonstrations) -> list[str]:
    """A warning, if logged actions lie outside the bounds that the dataset declares."""
    if demos.action_bounds is None or demos.discrete:
        return []
    low, high = demos.action_bounds
    slack = 1e-6 * np.abs(demos.actions)  # Bounds are often float32.
    outside = (demos.actions + slack < low) | (demos.actions - slack > high)
    if not outside.any():
        return []
    declared = listing([*dict.fromkeys(f"{a:g} to {b:g}" for a, b in zip(low, high, strict=True))])
    return [
        f"{outside.sum():,} of {outside.size:,} action values, in {outside.any(axis=1).sum():,} "
        f"steps, lie outside the declared bounds: they run from {demos.actions.min():.3g} to "
        f"{demos.actions.max():.3g}. A policy keeps to the declared {declared}. If the logged "
        "range is the true one, convert the log to Parquet, which has no bounds, and fit that."
    ]


def _copies(demos: Demonstrations) -> list[str]:
    """A folder may hold a backup of a run, or all its runs again in one file."""
    seen: dict[int, int] = {}
    copies = []
    for episode in np.flatnonzero(demos.lengths >= _LEAST_STEPS):
        start = demos.starts[episode]
        rows = slice(start, start + demos.lengths[episode])
        key = hash((demos.observations[rows].tobytes(), demos.actions[rows].tobytes()))
        if (first := seen.setdefault(key, start)) != start:
            copies.append((first, start))
    return [
        f"{len(copies):,} of {len(demos.lengths):,} episodes repeat an earlier one exactly, such "
        f"as those from {demos.place(first)} and {demos.place(second)}. If they were saved twice, "
        "remove them: they make intervals too narrow."
        for first, second in copies[:1]
    ]


def _padding(demos: Demonstrations) -> list[str]:
    """A replay buffer is often saved at its full size."""
    if demos.observations[-_LEAST_STEPS:].any() or demos.actions[-_LEAST_STEPS:].any():
        return []
    used = demos.observations.any(axis=1) | demos.actions.reshape(len(demos), -1).any(axis=1)
    if not used.any():
        return []
    return [
        f"The last {used[::-1].argmax():,} steps hold only zeros. If they are padding, cut them."
    ]
