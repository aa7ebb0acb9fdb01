"""Minari datasets, read and written through the `minari` library."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from confoundry.data.arrays.log import from_trees
from confoundry.data.arrays.tree import Tree, tree_of
from confoundry.data.columns import Columns, name_key
from confoundry.data.damage import check_has_data, decoding
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.formats.hdf5 import read_hdf5
from confoundry.data.images import is_image
from confoundry.data.limits import MAX_LABELS, check_size
from confoundry.data.narrowing import narrowed
from confoundry.errors import ConfoundryError

# Our entry in the metadata: the names, and which of Minari's required fields are only padding.
_EXTRAS = "confoundry"
_REQUIRED_BY_MINARI = ("rewards", "terminated", "truncated", "final_observations")
_ARRAYS = ("observations", "actions", "rewards", "terminations", "truncations")
# Minari checks what it reads with assertions and look-ups.
_DAMAGE = (AssertionError, LookupError, TypeError, NotImplementedError)


def read_minari(source: str, data: Path, columns: Columns) -> Demonstrations:
    """The dataset whose metadata.json lies in the folder `data`."""
    for file in (data / "metadata.json", *data.glob("main_data.hdf5")):
        check_has_data(file)
    with decoding(source, *_DAMAGE):
        metadata = dict(MinariStorage.read_raw_metadata(data))
    if not {"observation_space", "action_space"} <= metadata.keys():
        # Minari would build the environment to find them, running whatever code the file names.
        raise ConfoundryError(
            f"{data / 'metadata.json'} does not state the observation and action spaces. "
            "Save the dataset again with a recent release of Minari."
        )
    with decoding(source, *_DAMAGE):
        storage = MinariStorage.read(data)
        extras = metadata.get(_EXTRAS)
        padded = set(extras["padded"]) & set(_REQUIRED_BY_MINARI) if extras else set()
    space = storage.action_space
    own = Columns() if extras else columns
    if own.discrete is None:
        kinds = {isinstance(part, spaces.Box) for _, part in _parts(space, "")}
        own = replace(own, discrete=kinds == {False})
    log = from_trees(source, {"": _episodes(source, data, storage)}, own)
    if len(log.lengths) == storage.total_episodes:
        log = replace(log, episode_ids=None)
    log = _with_space(log, space)
    if not extras:
        return log
    changes: dict[str, Any] = dict.fromkeys(padded) | {"categories": extras.get("categories", {})}
    for name in ("observation_names", "action_names", "action_labels"):
        changes[name] = extras.get(name) and tuple(extras[name])
    return narrowed(replace(log, **changes), columns)


def _parts(space: Any, path: str) -> Iterator[tuple[str, Any]]:
    """The simple spaces within a space, by the paths of their arrays."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        members = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, member in members:
            yield from _parts(member, f"{path}/{key}")
    else:
        yield path, space


def _episodes(source: str, data: Path, storage: Any) -> Tree:
    images = {
        path: space.shape
        for path, space in _parts(storage.observation_space, "observations")
        if is_image(path, space.shape or (), space.dtype == np.uint8)
    }
    tree: Tree = {}
    if (data / "main_data.hdf5").is_file():
        # Minari's own reader would load and decode every image.
        found = read_hdf5(data / "main_data.hdf5")
        tree = {path.replace("/_index_", "/"): leaf for path, leaf in found.items()}
    else:
        check_size(source, storage.total_steps, 1)
        for index in range(storage.total_episodes):
            with decoding(source, *_DAMAGE):
                (episode,) = storage.get_episodes([index])
            for path, leaf in tree_of(source, {name: episode[name] for name in _ARRAYS}).items():
                kept = replace(leaf, opener=nullcontext) if path in images else leaf  # Frees them.
                tree[f"episode_{index}/{path}"] = kept
    for path, leaf in tree.items():
        if shape := images.get(path.partition("/")[2]):  # As JPEG, it has another shape on disk.
            tree[path] = replace(leaf, shape=(leaf.rows, *shape), dtype=np.dtype(np.uint8))
    return tree


def _with_space(demos: Demonstrations, space: spaces.Space[Any]) -> Demonstrations:
    """The stated action space outranks what the logged values suggest."""
    if isinstance(space, spaces.Discrete) and demos.discrete and int(space.n) <= MAX_LABELS:
        first, count = int(space.start), int(space.n)
        labels = tuple(range(first, first + count))
        return replace(demos, actions=demos.logged_actions - first, action_labels=labels)
    if isinstance(space, spaces.Box) and not demos.discrete:
        bounds = np.array([space.low.ravel(), space.high.ravel()], np.float64)
        own = {f"action_{index}": index for index in range(bounds.shape[1])}
        positions = [own.get(name_key(name), -1) for name in demos.action_names]
        if np.isfinite(bounds).any() and positions and -1 not in positions:
            return replace(demos, action_bounds=bounds[:, positions])
    return demos


def write_minari(demos: Demonstrations, folder: Path) -> None:
    """Write a dataset with HDF5 storage into `folder`."""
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
                "action_labels": demos.action_labels,
                "categories": demos.categories,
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
