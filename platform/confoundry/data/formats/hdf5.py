"""HDF5 files: D4RL's, robomimic's, d3rlpy's, Minari's and anyone's own."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from confoundry.data.arrays.tree import Tree, leaves_of
from confoundry.data.damage import opened
from confoundry.data.limits import MAX_ARRAYS, check_nesting
from confoundry.errors import ConfoundryError

_DAMAGE = (KeyError, RuntimeError, TypeError)


def read_hdf5(path: Path) -> Tree:
    """Every dataset by its path, and each field of a compound one. None is loaded yet."""
    opener, tree = partial(opened, path, h5py.File, *_DAMAGE), {}
    with opener() as file:
        datasets = list(islice(_datasets(str(path), file), MAX_ARRAYS + 1))
    if len(datasets) > MAX_ARRAYS:
        raise ConfoundryError(
            f"{path} holds more than {MAX_ARRAYS:,} arrays, which is the limit. Join some."
        )
    for dataset in datasets:
        for name, leaf in leaves_of(*dataset, opener).items():
            is_text = h5py.check_string_dtype(leaf.dtype)
            tree[name] = replace(leaf, dtype=np.dtype("S")) if is_text else leaf
    return tree


def _datasets(source: str, group: Any, prefix: str = "") -> Iterator[tuple[str, Any, np.dtype]]:
    """Each one's path, shape and type. `visititems` would pass over links."""
    check_nesting(source, prefix.count("/"))
    for name, member in group.items():
        if isinstance(member, h5py.Group):
            yield from _datasets(source, member, f"{prefix}{name}/")
        elif isinstance(member, h5py.Dataset) and member.shape is not None:
            yield f"{prefix}{name}", member.shape, member.dtype
