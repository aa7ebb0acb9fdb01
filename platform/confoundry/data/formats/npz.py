"""Opening an .npz archive, in whichever of three layouts it is."""

from pathlib import Path

import numpy as np

from confoundry.data.demonstrations import Demonstrations
from confoundry.data.formats.flat import read_flat
from confoundry.data.formats.imitation import read_imitation_npz
from confoundry.data.formats.native import DESCRIPTION_KEY, read_native
from confoundry.data.limits import check_size
from confoundry.errors import ConfoundryError


def read_npz(path: Path) -> Demonstrations:
    source = str(path)
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        assert arrays.zip is not None
        unpacked_bytes = sum(member.file_size for member in arrays.zip.infolist())
        check_size(source, unpacked_bytes // 8, 1)
        try:
            if DESCRIPTION_KEY in arrays:
                return read_native(source, arrays)
            if {"obs", "acts", "indices"} <= set(arrays):
                return read_imitation_npz(source, arrays)
            return read_flat(source, arrays)
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise ConfoundryError(
                f"{source} stores its steps as pickled objects, which could run code and are never "
                "opened. Save plain arrays with a row for each step."
            ) from error
