"""NumPy's .npz archives and .npy files. An array of pickled objects is never loaded."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from confoundry.data.arrays.tree import Leaf, Opener, Tree
from confoundry.data.damage import decoding
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.formats.native import DESCRIPTION_KEY, read_native
from confoundry.data.limits import check_size

_DAMAGE = (NotImplementedError, RuntimeError, TokenError)


def read_npz(path: Path) -> Demonstrations | Tree:
    """Confoundry's own file, or else every array by its name, not yet loaded."""
    opener = partial(_opened, path)
    tree: Tree = {}
    with decoding(path, *_DAMAGE), ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as file:
                    tree |= _leaves(file, member.removesuffix(".npy"), opener, member)
    if DESCRIPTION_KEY not in tree:
        return tree
    check_size(str(path), sum(leaf.rows * leaf.width for leaf in tree.values()), 1)
    with opener() as read:
        arrays = {name: read(leaf.key) for name, leaf in tree.items()}
    return read_native(str(path), arrays)


def read_npy(path: Path) -> Tree:
    """One array, which takes its name from the file, or the fields of a structured one."""

    def read(_: Any) -> np.ndarray:
        with decoding(path, *_DAMAGE):
            return np.load(path, allow_pickle=False)

    with decoding(path, *_DAMAGE), path.open("rb") as file:
        return _leaves(file, "", lambda: nullcontext(read), path)


def _leaves(file: IO[bytes], name: str, opener: Opener, key: Any) -> Tree:
    formats = np.lib.format
    is_first_version = formats.read_magic(file) == (1, 0)
    read_header = (
        formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
    )
    shape, _, dtype = read_header(file)
    if not dtype.names:
        return {name: Leaf(shape, dtype, opener, key)}
    return {
        f"{name}/{field}".lstrip("/"): Leaf(
            (*shape, *dtype[field].shape), dtype[field].base, opener, key, field=field
        )
        for field in dtype.names
    }


@contextmanager
def _opened(path: Path) -> Iterator[Callable[[str], np.ndarray]]:
    def read(member: str) -> np.ndarray:
        with decoding(path, *_DAMAGE), archive.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    with decoding(path):
        archive = ZipFile(path)
    with archive:
        yield read
