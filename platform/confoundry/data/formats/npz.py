"""NumPy's .npz archives and .npy files. An array of pickled objects is never loaded."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from confoundry.data.arrays.tree import Opener, Tree, leaves_of
from confoundry.data.damage import decoding, opened
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.formats.native import DESCRIPTION_KEY, read_native
from confoundry.data.limits import check_size

_DAMAGE = (NotImplementedError, RuntimeError, TokenError)


def read_npz(path: Path) -> Demonstrations | Tree:
    """Confoundry's own file, or else every array by its name, not yet loaded."""
    opener = partial(opened, path, np.lib.npyio.NpzFile, *_DAMAGE)
    tree: Tree = {}
    with opener() as archive:
        for member in archive.zip.namelist():
            if member.endswith(".npy"):
                with archive.zip.open(member) as file:
                    tree |= _leaves(file, member.removesuffix(".npy"), opener)
        if DESCRIPTION_KEY not in tree:
            return tree
        check_size(str(path), sum(leaf.rows * leaf.width for leaf in tree.values()), 1)
        arrays = {name: archive[leaf.key] for name, leaf in tree.items()}
    return read_native(str(path), arrays)


def read_npy(path: Path) -> Tree:
    """One array, which takes its name from the file, or the fields of a structured one."""
    opener = partial(opened, path, lambda file: nullcontext({"": np.load(file)}), *_DAMAGE)
    with decoding(path, *_DAMAGE), path.open("rb") as file:
        return _leaves(file, "", opener)


def _leaves(file: IO[bytes], name: str, opener: Opener) -> Tree:
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    return leaves_of(name, shape, dtype, opener)
