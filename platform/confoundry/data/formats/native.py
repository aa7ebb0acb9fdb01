"""Confoundry's own file: an .npz archive of plain arrays and a JSON description."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from confoundry.data.damage import decoding
from confoundry.data.demonstrations import EPISODE_ARRAYS, STEP_ARRAYS, Demonstrations
from confoundry.errors import ConfoundryError

DESCRIPTION_KEY = "confoundry"
VERSION = 2
_ARRAYS = sorted({*STEP_ARRAYS, *EPISODE_ARRAYS, "action_bounds"} - {"table_rows"})
_DESCRIBED = (
    *("observation_names", "action_names", "action_labels", "episode_column", "step_column"),
    *("categories", "file_order"),  # Since version 2.
)


def write_native(demos: Demonstrations, path: Path) -> None:
    """Write everything that `demos` holds of the log."""
    description = {"version": VERSION} | {name: getattr(demos, name) for name in _DESCRIBED}
    arrays: dict[str, Any] = {DESCRIPTION_KEY: json.dumps(description, default=np.generic.item)}
    for name in _ARRAYS:
        if getattr(demos, name) is not None:
            array = np.asarray(getattr(demos, name))
            # NumPy would pickle Python strings.
            arrays[name] = np.array(array.tolist(), str) if array.dtype.kind in "OT" else array
    with path.open("wb") as file:
        np.savez(file, **arrays)


def read_native(source: str, arrays: Mapping[str, np.ndarray]) -> Demonstrations:
    """The log in the arrays of a file that any release wrote."""
    with decoding(source, KeyError, TypeError):
        description = json.loads(str(arrays[DESCRIPTION_KEY]))
        is_newer = description["version"] > VERSION
    if is_newer:
        raise ConfoundryError(
            f"{source} is in version {description['version']} of the format, and this release "
            f"reads up to version {VERSION}. Upgrade Confoundry."
        )
    if missing := {"observations", "actions", "lengths"} - arrays.keys():
        raise ConfoundryError(f"{source} is damaged: it has no '{min(missing)}'. Save it again.")
    fields: dict[str, Any] = {name: arrays[name] for name in _ARRAYS if name in arrays}
    for name in description.keys() & _DESCRIBED:
        value = description[name]
        fields[name] = tuple(value) if isinstance(value, list) else value
    return Demonstrations(**fields, source=source)
