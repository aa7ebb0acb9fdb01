"""A file's arrays by path, known by shape and type before any is loaded."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from confoundry.data.columns import OPTIONAL, START_NAMES, natural_key
from confoundry.data.images import is_image
from confoundry.data.limits import check_nesting
from confoundry.errors import ConfoundryError

# What the libraries call each array, in order of preference.
USUAL_NAMES = {
    "obs": ("observations", "obs", "observation", "states", "state"),
    "action": ("actions", "acts", "action", "act"),
    "next": ("next_observations", "next_obs", "new_obs", "next_states"),
    "rewards": (*OPTIONAL["rewards"], "rews"),
    "terminated": ("terminals", "terminations", "terminated", "terminateds", "is_terminal"),
    "truncated": OPTIONAL["truncated"],
    "done": OPTIONAL["done"],
    "starts": START_NAMES,
    "ids": ("episode", "episode_id", "episode_ids", "episode_index", "eps_id"),
    "lengths": ("episode_lengths", "lengths", "traj_lengths", "ep_lengths"),
    "ends": ("episode_ends", "indices"),
    "valid": ("valid", "valids", "mask"),
}
_SHOWN_ARRAYS = 40

type Opener = Callable[[], AbstractContextManager[Any]]
"""Opens a file as a mapping from keys to arrays, as h5py and NumPy do."""


@dataclass(frozen=True, slots=True, eq=False)
class Leaf:
    """The array under `key`, or its part at `index` in `field`. Its first axis is time."""

    shape: tuple[int, ...]
    dtype: np.dtype
    opener: Opener
    key: str = ""
    field: str = ""
    index: tuple[Any, ...] = ()

    @property
    def rows(self) -> int:
        """The length of the first axis; 1 for a single value."""
        return self.shape[0] if self.shape else 1

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return math.prod(self.shape[1:])

    @property
    def is_numeric(self) -> bool:
        """Whether it holds numbers or booleans."""
        return self.dtype.kind in "biuf"

    def is_image(self, path: str) -> bool:
        """Whether each row is a picture."""
        return is_image(path, self.shape[1:], self.dtype == np.uint8)


type Tree = dict[str, Leaf]


def leaves_of(key: str, shape: tuple[int, ...], dtype: np.dtype, opener: Opener) -> Tree:
    """A file's array, or each field of a structured one."""
    kinds = {field: dtype[field] for field in dtype.names or ()} or {"": dtype}
    return {
        f"{key}/{field}".strip("/"): Leaf((*shape, *kind.shape), kind.base, opener, key, field)
        for field, kind in kinds.items()
    }


def load(leaves: Iterable[Leaf]) -> Iterator[np.ndarray]:
    """Each leaf's values. A file is opened, and an array loaded, once for neighbours in it."""
    for opener, in_file in groupby(leaves, attrgetter("opener")):
        with opener() as arrays:
            for (key, field, dtype), parts in groupby(in_file, attrgetter("key", "field", "dtype")):
                array = np.asarray(arrays[key][field or ()], dtype)
                yield from (np.asarray(array[leaf.index], dtype) for leaf in parts)


def load_one(leaf: Leaf) -> np.ndarray:
    """One leaf's values."""
    (array,) = load([leaf])
    return array


def tree_of(source: str, values: Any, path: str = "", depth: int = 0) -> Tree:
    """The arrays in nested dicts and tuples. A list of dicts is a list of episodes."""
    check_nesting(source, depth)
    if isinstance(values, Leaf):
        return {path: values}
    if isinstance(values, list) and values and isinstance(values[0], Mapping):
        values = {f"episode_{index}": part for index, part in enumerate(values)}
    if isinstance(values, tuple):
        values = dict(enumerate(values))
    if isinstance(values, Mapping):
        tree: Tree = {}
        for key, part in values.items():
            tree |= tree_of(source, part, f"{path}/{key}".strip("/"), depth + 1)
        return tree
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ConfoundryError(
            f"{source}: the rows of '{path}' differ in length. Give a dict for each episode."
        ) from error
    if array.dtype.kind == "O" and all(isinstance(cell, str) for cell in array.flat):
        array = array.astype(str)
    return {path: Leaf(array.shape, array.dtype, partial(nullcontext, {"": array}))}


@lru_cache(maxsize=1024)
def _pattern(name: str) -> re.Pattern[str]:
    words = [re.escape(word).replace(r"\*", "[^/]*") for word in re.split(r"[/\s_-]+", name)]
    return re.compile(rf"(?:^|(?<=/)){r'[/\s_-]+'.join(filter(None, words))}(?=/|$)", re.I)


def find(paths: Iterable[str], name: str) -> dict[str, tuple[str, str]]:
    """The paths in or under an array or group called `name`, which may have wildcards.

    Each comes with the group that holds the match, and the match's own whole path. Matches that lie
    deeper than others do not count: `actions` is not also `infos/actions`.
    """
    search = _pattern(name).search
    found = {
        path: (path[: match.start()].rstrip("/"), path[: match.end()])
        for path in paths
        if (match := search(path))
    }
    depths = {path: parent.count("/") + bool(parent) for path, (parent, _) in found.items()}
    least = min(depths.values(), default=0)
    return {path: match for path, match in found.items() if depths[path] == least}


def collapsed(paths: Iterable[str]) -> dict[str, list[str]]:
    """Paths that differ only in their numbers, under one path with `*` for those."""
    groups: dict[str, list[str]] = {}
    for path in sorted(paths, key=natural_key):
        groups.setdefault(re.sub(r"\d+", "*", path, count=1), []).append(path)
    return {(name if len(group) > 1 else group[0]): group for name, group in groups.items()}


def outline(tree: Tree) -> tuple[str, ...]:
    """A line for each array, with its shape and type."""
    groups = collapsed(tree)
    lines = []
    for name, (first, *others) in list(groups.items())[:_SHOWN_ARRAYS]:
        leaf = tree[first]
        kind = {"U": "text", "S": "text", "O": "objects"}.get(leaf.dtype.kind, leaf.dtype.name)
        count = f", the first of {len(others) + 1:,}" if others else ""
        lines.append(f"{name}  {leaf.shape} {kind}{count}")
    rest = len(groups) - _SHOWN_ARRAYS
    return (*lines, *[f"and {rest:,} more"] * (rest > 0))
