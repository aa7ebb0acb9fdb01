"""Demonstrations from the arrays that reinforcement-learning libraries save."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from confoundry.data.actions import labelled, with_action_kind
from confoundry.data.columns import Columns, Header, listing
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.limits import check_nesting, check_size
from confoundry.errors import ConfoundryError

Features = tuple[tuple[str, ...], np.ndarray]
"""Column names and their (N, columns) values."""


def features(source: str, name: str, values: Any) -> Features:
    """Flatten an array, or dicts and tuples of arrays. Keys are sorted, as Gymnasium does."""
    names: list[str] = []
    blocks: list[np.ndarray] = []
    for leaf, block in _leaves(source, name, values, depth=0):
        if blocks and len(block) != len(blocks[0]):
            raise ConfoundryError(
                f"{source}: '{leaf}' has {len(block)} rows, but '{names[0]}' has "
                f"{len(blocks[0])}. Export the data again."
            )
        check_size(source, len(block), len(names) + block.shape[1])
        names += [f"{leaf}_{index}" for index in range(block.shape[1])]
        blocks.append(block)
    if not names:
        raise ConfoundryError(f"{source}: '{name}' is empty. Export the data again.")
    return tuple(names), blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def _leaves(source: str, name: str, values: Any, depth: int) -> Iterator[tuple[str, np.ndarray]]:
    check_nesting(source, depth)
    if isinstance(values, tuple):
        values = {str(index): part for index, part in enumerate(values)}
    if isinstance(values, Mapping):
        for key in sorted(values):
            yield from _leaves(source, f"{name}_{key}", values[key], depth + 1)
        return
    shape = np.shape(values)
    width = math.prod(shape[1:])
    check_size(source, shape[0] if shape else 0, width)  # Before HDF5 reads anything.
    array = np.asarray(values)
    if not shape or array.dtype.kind not in "biuf":
        raise ConfoundryError(f"{source}: '{name}' is not an array of numbers. Export it as one.")
    yield name, array.reshape(len(array), width)


def vector(source: str, name: str, values: Any, count: int) -> np.ndarray:
    """(count,) numbers, which may be stored as (count, 1)."""
    _, array = features(source, name, values)
    if array.shape != (count, 1):
        raise ConfoundryError(
            f"{source}: '{name}' should hold one value for each of {count} rows, "
            f"but its shape is {array.shape}. Export the data again."
        )
    return array[:, 0]


def lengths_from_ends(ends: np.ndarray) -> np.ndarray:
    """Episode lengths from (N,) flags on last rows. The very last row ends one, flagged or not."""
    return np.diff(np.flatnonzero(np.append(ends[:-1], True)), prepend=-1)


def from_steps(
    source: str, observations: Features, actions: Features, lengths: np.ndarray, **fields: Any
) -> Demonstrations:
    """Episodes laid end to end, with T or T + 1 observations each. Integer actions are discrete."""
    (observation_names, states), (action_names, moves) = observations, actions
    if len(states) == len(moves) + len(lengths):
        finals = np.cumsum(lengths + 1) - 1
        fields["final_observations"] = states[finals].astype(np.float64)
        states = np.delete(states, finals, axis=0)
    elif len(states) != len(moves):
        raise ConfoundryError(
            f"{source} has {len(states)} observations for {len(moves)} actions in {len(lengths)} "
            "episodes. An episode needs one for each action, or one more. Export the data again."
        )
    fields["actions"] = moves
    if moves.dtype.kind != "f" and len(action_names) == 1:
        fields |= labelled(source, action_names[0], moves[:, 0])
    elif moves.dtype.kind != "f":
        notice = "The actions are several whole numbers each, read as quantities."
        fields["notices"] = (*fields.get("notices", ()), notice)
    return Demonstrations(
        observations=states,
        lengths=lengths,
        observation_names=observation_names,
        action_names=action_names,
        source=source,
        **fields,
    )


def from_episodes(source: str, episodes: Iterable[Mapping[str, Any]]) -> Demonstrations:
    """Each episode has `observations` and `actions`, perhaps `rewards` and its end flags."""
    parts: dict[str, list[Any]] = {}
    names, steps = None, 0
    for index, episode in enumerate(episodes):
        place = f"{source}, episode {index}"
        observation_names, states = features(place, "obs", episode["observations"])
        action_names, moves = features(place, "action", episode["actions"])
        names = names or (observation_names, action_names)
        count = len(moves)
        if not count or len(states) - count not in (0, 1):
            raise ConfoundryError(
                f"{place} has {len(states)} observations for {count} actions. It needs at least "
                "one action, and as many observations or one more. Remove or repair it."
            )
        if names != (observation_names, action_names):
            raise ConfoundryError(f"{place} has other columns than episode 0. Remove or repair it.")
        steps += count
        check_size(source, steps, len(observation_names))
        found = {"observations": states[:count], "actions": moves, "lengths": [count]}
        found |= {
            key: [bool(episode[key])] for key in ("terminated", "truncated") if key in episode
        }
        if len(states) > count:
            found["final_observations"] = states[count:].astype(np.float64)
        if episode.get("rewards") is not None:
            found["rewards"] = vector(place, "rewards", episode["rewards"], count).astype(float)
        for key, value in found.items():
            parts.setdefault(key, []).append(value)
    if names is None:
        raise ConfoundryError(f"{source} holds no episodes. Record some first.")
    whole: dict[str, Any] = {
        key: np.concatenate(values)
        for key, values in parts.items()
        if len(values) == len(parts["lengths"])
    }
    observations, actions = (names[0], whole.pop("observations")), (names[1], whole.pop("actions"))
    return from_steps(source, observations, actions, **whole)


def narrowed(demos: Demonstrations, columns: Columns) -> Demonstrations:
    """Apply the user's choices to a format that has its own episodes and order."""
    if columns.episode or columns.step:
        raise ConfoundryError(
            f"{demos.source} marks its own episodes and steps. Leave out --episode and --step."
        )
    changes: dict[str, Any] = {}
    if columns.obs:
        header = Header(demos.source, demos.observation_names)
        chosen = header.take(columns.obs, "--obs")
        changes |= _taken(demos, list(chosen.values()), "observations", "final_observations")
        changes["observation_names"] = tuple(chosen)
        if header.unused():
            changes["notices"] = (*demos.notices, f"Not used: {listing(header.unused())}.")
    if columns.action:
        chosen = Header(demos.source, demos.action_names).take(columns.action, "--action")
        changes["action_names"] = tuple(chosen)
        if not demos.discrete:
            changes |= _taken(demos, list(chosen.values()), "actions", "action_bounds")
    return with_action_kind(replace(demos, **changes) if changes else demos, columns.discrete)


def _taken(demos: Demonstrations, positions: list[int], *names: str) -> dict[str, np.ndarray]:
    arrays = {name: getattr(demos, name) for name in names}
    return {name: array[:, positions] for name, array in arrays.items() if array is not None}
