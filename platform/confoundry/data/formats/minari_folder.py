"""Minari datasets, read and written through the `minari` library."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from confoundry.data.arrays import from_episodes
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.limits import MAX_LABELS, check_size
from confoundry.errors import ConfoundryError

# Our entry in the metadata: the names, and which of Minari's required fields are only padding.
_EXTRAS = "confoundry"
_REQUIRED_BY_MINARI = ("rewards", "terminated", "truncated", "final_observations")


def read_minari(source: str, data: Path) -> Demonstrations:
    metadata = MinariStorage.read_raw_metadata(data)
    if not {"observation_space", "action_space"} <= metadata.keys():
        # Minari would build the environment to find them, running whatever code the file names.
        raise ConfoundryError(
            f"{data / 'metadata.json'} does not state the observation and action spaces. "
            "Save the dataset again with a recent release of Minari."
        )
    storage = MinariStorage.read(data)
    check_size(source, storage.total_steps, int(np.prod(storage.observation_space.shape or 1)))
    episodes = (
        episode
        | {
            "terminated": np.any(episode["terminations"][-1:]),
            "truncated": np.any(episode["truncations"][-1:]),
        }
        for episode in storage.get_episodes(range(storage.total_episodes))
    )
    demos = _with_space(from_episodes(source, episodes), storage.action_space)
    extras = metadata.get(_EXTRAS)
    if extras is None:
        return demos
    changes: dict[str, Any] = dict.fromkeys(set(extras["padded"]) & set(_REQUIRED_BY_MINARI))
    for name in ("observation_names", "action_names", "action_labels"):
        changes[name] = extras[name] and tuple(extras[name])
    return replace(demos, **changes)


def _with_space(demos: Demonstrations, space: spaces.Space[Any]) -> Demonstrations:
    """The stated action space outranks what the logged values suggest."""
    if isinstance(space, spaces.Discrete) and int(space.n) <= MAX_LABELS:
        first, count = int(space.start), int(space.n)
        labels = tuple(range(first, first + count))
        return replace(demos, actions=demos.logged_actions - first, action_labels=labels)
    if isinstance(space, spaces.Box):
        bounds = np.array([space.low.ravel(), space.high.ravel()], np.float64)
        demos = replace(demos, actions=demos.logged_actions, action_labels=None, notices=())
        return replace(demos, action_bounds=bounds) if np.isfinite(bounds).any() else demos
    return demos


def write_minari(demos: Demonstrations, folder: Path) -> None:
    (folder / "data").mkdir(parents=True)
    width = len(demos.observation_names)
    storage = MinariStorage.new(
        folder / "data",
        observation_space=spaces.Box(-np.inf, np.inf, (width,), np.float64),
        action_space=_action_space(demos),
    )
    name = re.sub(r"[^-\w]", "-", folder.name)
    storage.update_metadata(
        {
            "dataset_id": name if re.search(r".-v\d+$", name) else f"{name}-v0",
            "minari_version": minari.__version__,
            _EXTRAS: {
                "observation_names": demos.observation_names,
                "action_names": demos.action_names,
                "action_labels": demos.action_labels and np.array(demos.action_labels).tolist(),
                "padded": [name for name in _REQUIRED_BY_MINARI if getattr(demos, name) is None],
            },
        }
    )
    storage.update_episodes(_episode(demos, index) for index in range(len(demos.lengths)))


def _action_space(demos: Demonstrations) -> spaces.Space[Any]:
    if demos.action_labels is not None:
        return spaces.Discrete(len(demos.action_labels))
    unbounded = np.outer([-np.inf, np.inf], np.ones(len(demos.action_names)))
    low, high = unbounded if demos.action_bounds is None else demos.action_bounds
    return spaces.Box(low, high, dtype=np.float64)


def _episode(demos: Demonstrations, index: int) -> EpisodeBuffer:
    length = demos.lengths[index]
    rows = slice(demos.starts[index], demos.starts[index] + length)
    observations, finals = demos.observations[rows], demos.final_observations
    terminated = demos.terminated is not None and bool(demos.terminated[index])
    truncated = not terminated if demos.truncated is None else bool(demos.truncated[index])
    is_last = np.arange(length) == length - 1
    return EpisodeBuffer(
        id=index,
        observations=np.vstack(
            [observations, observations[-1] if finals is None else finals[index]]
        ),
        actions=demos.actions[rows],
        rewards=np.zeros(length) if demos.rewards is None else demos.rewards[rows],
        terminations=is_last & terminated,
        truncations=is_last & truncated,
    )
