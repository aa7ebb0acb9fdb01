"""Nested training state as bytes: safetensors for the arrays, JSON for the rest."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from confoundry.errors import ConfoundryError

VERSION = 2
_ARRAY = "__array__"
_OUTLINE = "outline"


def encode(state: Mapping[str, Any]) -> bytes:
    """`state` holds arrays and JSON values, in nested dicts and lists."""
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
    """What `encode` was given, in the present version's layout."""

    def put_back(entries: dict[str, Any]) -> Any:
        if _ARRAY in entries:
            return arrays[entries[_ARRAY]].copy()
        # JSON made text of the numbers by which an optimizer knows its parameters.
        return {int(key) if key.isdecimal() else key: value for key, value in entries.items()}

    try:
        arrays = safetensors.numpy.load(content)
        outline = json.loads(arrays[_OUTLINE].tobytes(), object_hook=put_back)
        if outline["version"] not in (1, VERSION):
            raise ValueError("a later Confoundry saved it")
        return outline["state"] if outline["version"] == VERSION else _upgraded(outline["state"])
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise ConfoundryError(
            f"Cannot read the checkpoint: {error}. Run into a new folder to start again."
        ) from error


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Version 1 always started from scratch, never validated, and kept no episode in progress."""
    steps = state.pop("steps")
    sampler = {"steps": steps, "restarted_at": steps, "played_steps": 0, "longest": 0}
    added: dict[str, Any] = {"start": "scratch", "selection": {}, "matching": None}
    (optimizer,) = state["learner"].pop("optimizer").values()
    added |= {"validation": [0, 0], "adam": optimizer["state"]["state"][0]}
    return state | added | {"sampler": sampler | {"history": np.empty(0)}}
