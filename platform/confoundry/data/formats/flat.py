"""Flat arrays with a row for each step: D4RL's HDF5 files and similar .npz archives."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from confoundry.data.arrays import features, from_steps, lengths_from_ends, vector
from confoundry.data.columns import listing
from confoundry.data.demonstrations import Demonstrations
from confoundry.errors import ConfoundryError

_KEYS = {
    "observations": ("observations", "obs", "observation", "states"),
    "actions": ("actions", "acts", "action"),
    "next": ("next_observations", "next_obs"),
    "rewards": ("rewards", "rews", "reward"),
    "terminated": ("terminals", "terminations", "terminated", "terminateds"),
    "truncated": ("timeouts", "truncations", "truncated", "truncateds"),
    "done": ("dones", "done"),
    "start": ("episode_starts",),
    "episode": ("episode", "episode_id", "episode_ids", "episode_index", "eps_id"),
}


def read_hdf5(path: Path) -> Demonstrations:
    import h5py

    with h5py.File(path, "r") as file:
        return read_flat(str(path), file)


def read_flat(source: str, arrays: Mapping[str, Any]) -> Demonstrations:
    keys = {role: key for role, names in _KEYS.items() for key in names[::-1] if key in arrays}
    for role in ("observations", "actions"):
        if role not in keys:
            raise ConfoundryError(
                f"{source} has no array '{role}'. It has: {listing(list(arrays))}. "
                "Save the data under that name."
            )
    observations = features(source, "obs", arrays[keys["observations"]])
    actions = features(source, "action", arrays[keys["actions"]])
    count = len(actions[1])
    if not count:
        raise ConfoundryError(f"{source} holds no steps. Record some first.")
    per_step: dict[str, np.ndarray] = {
        role: vector(source, keys[role], arrays[keys[role]], count)
        for role in ("rewards", "terminated", "truncated", "done", "start", "episode")
        if role in keys
    }
    ends = _flagged_ends(per_step, count)
    fields: dict[str, Any] = {"notices": ()}
    following = features(source, "obs", arrays[keys["next"]])[1] if "next" in keys else None
    if following is not None and following.shape != observations[1].shape:
        following = None
    if not per_step.keys() & {"truncated", "done", "start", "episode"}:
        fields["notices"] = (_end_at_time_limits(ends, observations[1], following),)
    lengths = lengths_from_ends(ends)
    last = np.cumsum(lengths) - 1
    for role in per_step.keys() & {"terminated", "truncated"}:
        fields[role] = per_step[role][last].astype(bool)
    if "rewards" in per_step:
        fields["rewards"] = per_step["rewards"].astype(float)
    if "episode" in per_step:
        fields["episode_ids"] = per_step["episode"][last]
    if following is not None:
        fields["final_observations"] = following[last].astype(float)
    return from_steps(source, observations, actions, lengths, **fields)


def _flagged_ends(per_step: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    ends = np.zeros(count, bool)
    for role in per_step.keys() & {"terminated", "truncated", "done"}:
        ends |= per_step[role].astype(bool)
    if "start" in per_step:
        ends[:-1] |= per_step["start"][1:].astype(bool)
    if "episode" in per_step:
        ends[:-1] |= per_step["episode"][1:] != per_step["episode"][:-1]
    return ends


def _end_at_time_limits(ends: np.ndarray, states: np.ndarray, following: np.ndarray | None) -> str:
    """Mark in `ends` the resets that no flag shows, if they can be seen. Returns the notice."""
    if following is not None:
        ends[:-1] |= ~np.isclose(following[:-1], states[1:]).all(axis=1)
        return "No 'timeouts': episodes also end where the next observation does not follow on."
    return (
        "No 'timeouts': episodes end only at flagged terminal states, so any that a time limit "
        "cut are joined to the next. Add 'timeouts' if there was a limit."
    )
