"""HDF5 files: D4RL's, robomimic's, d3rlpy's, Minari's and anyone's own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from confoundry.data.arrays.tree import Leaf, Tree
from confoundry.data.damage import decoding
from confoundry.data.limits import check_array_count, check_nesting

_DAMAGE = (KeyError, RuntimeError, TypeError)


def read_hdf5(path: Path) -> Tree:
    """Every dataset by its path, and each field of a compound one. None is loaded yet."""
    opener, tree = partial(_opened, path), {}
    datasets: list[tuple[str, tuple[int, ...], np.dtype]] = []
    with decoding(path, *_DAMAGE), h5py.File(path, "r") as file:
        _collect(str(path), file, "", datasets)
    for name, shape, dtype in datasets:
        for field in dtype.names or (None,):
            own = dtype[field] if field else dtype
            kind = np.dtype("S") if h5py.check_string_dtype(own.base) else own.base
            leaf = Leaf((*shape, *own.shape), kind, opener, (name, field))
            tree[f"{name}/{field}" if field else name] = leaf
    return tree


def _collect(source: str, group: Any, prefix: str, datasets: list[Any]) -> None:
    # Not `visititems`, which passes over links.
    check_nesting(source, prefix.count("/"))
    check_array_count(source, len(datasets))
    for name, member in group.items():
        if isinstance(member, h5py.Group):
            _collect(source, member, f"{prefix}{name}/", datasets)
        elif isinstance(member, h5py.Dataset) and member.shape is not None:
            datasets.append((f"{prefix}{name}", member.shape, member.dtype))


@contextmanager
def _opened(path: Path) -> Iterator[Callable[[Any], np.ndarray]]:
    def read(key: tuple[str, str | None]) -> np.ndarray:
        name, field = key
        with decoding(path, *_DAMAGE):
            values = np.asarray((file[name].fields(field) if field else file[name])[()])
            return values.astype("S") if values.dtype.kind == "O" else values

    with decoding(path):
        file = h5py.File(path, "r")
    with file:
        yield read
