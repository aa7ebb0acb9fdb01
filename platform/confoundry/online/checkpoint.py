"""Nested training state as bytes: safetensors for the arrays, JSON for the rest."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from confoundry.errors import ConfoundryError

VERSION = 1
_ARRAY = "__array__"
_OUTLINE = "outline"


def encode(state: Mapping[str, Any]) -> bytes:
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = str(len(arrays))
        arrays[name] = np.array(value, order="C")
        return {_ARRAY: name}

    outline = json.dumps({"version": VERSION, "state": state}, default=set_aside)
    return safetensors.numpy.save({**arrays, _OUTLINE: np.frombuffer(outline.encode(), np.uint8)})


def decode(content: bytes) -> dict[str, Any]:
    def put_back(entries: dict[str, Any]) -> Any:
        if _ARRAY in entries:
            return arrays[entries[_ARRAY]].copy()
        # JSON made text of the numbers by which an optimizer knows its parameters.
        return {int(key) if key.isdecimal() else key: value for key, value in entries.items()}

    try:
        arrays = safetensors.numpy.load(content)
        outline = json.loads(arrays[_OUTLINE].tobytes(), object_hook=put_back)
        if outline["version"] != VERSION:
            raise ValueError(f"it is not version {VERSION} of the format")
        return outline["state"]
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise ConfoundryError(
            f"Cannot read the checkpoint: {error}. Run into a new folder to start again."
        ) from error
