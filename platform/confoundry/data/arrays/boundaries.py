"""Reading an array that marks episodes: as flags, ids, lengths or offsets."""

import re

import numpy as np

from confoundry.errors import ConfoundryError

_STARTS = re.compile(r"(?i)start|first|begin|new|reset")
_FLAGS = re.compile(r"(?i)done|end|last|term|trunc|timeout|flag|stop")


def kind_of_marks(name: str, values: np.ndarray, steps: int) -> str:
    """What an array that the user named holds: `done`, `starts`, `ids`, `lengths` or `ends`."""
    if len(values) != steps:
        return "lengths" if values.dtype.kind in "iuf" and values.sum() == steps else "ends"
    if values.dtype.kind not in "biuf" or not np.isin(values, (0, 1)).all():
        # A counter that starts again is no id.
        counts = values.dtype.kind in "iuf" and np.mean(np.diff(values) == 1) > 0.5
        return "counter" if counts and (np.diff(values.astype(float)) < 0).any() else "ids"
    named = _STARTS.search(name) or _FLAGS.search(name) or values.dtype.kind == "b"
    if not named and (np.diff(values.astype(int)) >= 0).all() and values.sum() != 1:
        return "ids"
    if values[0] != values[-1]:
        return "starts" if values[0] else "done"
    return "starts" if values[0] and _STARTS.search(name) else "done"


def ends_from(place: str, kind: str, values: np.ndarray, steps: int) -> np.ndarray:
    """(steps,) flags on each episode's last step. `place` names the array in messages."""
    ends = np.zeros(steps, bool)
    if kind == "starts" and len(values) != steps:
        kind = "ends"
    if kind in ("lengths", "ends"):
        return _ends_from_offsets(place, kind, values, ends)
    if len(values) != steps:
        raise ConfoundryError(
            f"{place} should hold one value for each of {steps} steps, but it has {len(values)}. "
            "Export the data again."
        )
    if kind == "ids":
        ends[:-1] = values[1:] != values[:-1]
    elif kind == "counter":
        ends[:-1] = values[1:] <= values[:-1]
    elif kind == "starts":
        ends[:-1] = values[1:] != 0
    else:
        ends[:] = values != 0
    return ends


def _ends_from_offsets(place: str, kind: str, values: np.ndarray, ends: np.ndarray) -> np.ndarray:
    steps = len(ends)
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all() or (values % 1).any():
        raise ConfoundryError(f"{place} does not hold whole numbers. Name another with --episode.")
    offsets = (np.cumsum(values) if kind == "lengths" else values).astype(np.int64)
    if kind == "ends" and len(offsets) and offsets[0] == 0:
        offsets = offsets[1:]  # They are first rows.
    elif (
        kind == "ends" and len(offsets) and offsets[-1] == steps - 1 and _FLAGS.search(place[-12:])
    ):
        offsets = offsets + 1  # They are last rows.
    if (empty := np.diff(offsets, prepend=0) < 1).any():
        raise ConfoundryError(
            f"{place} leaves episode {np.argmax(empty)} with no steps. Remove or repair it."
        )
    if len(offsets) and (offsets[-1] > steps or (kind == "lengths" and offsets[-1] != steps)):
        raise ConfoundryError(
            f"{place} counts {offsets[-1]} steps, and there are {steps}. Export the data again, "
            "or name the array that marks the episodes with --episode."
        )
    ends[offsets - 1] = True
    return ends
