"""Reading an array or a column that marks episodes: as flags, codes, ids, lengths or offsets."""

import re
import shlex

import numpy as np

from confoundry.errors import ConfoundryError

_STARTS = re.compile(r"(?i)start|first|begin|new|reset")
_FLAGS = re.compile(r"(?i)done|end|last|term|trunc|timeout|flag|stop")
_LEAST_USUAL_SHARE, _MOST_REPEATED_CODES = 0.55, 0.2


def kind_of_marks(name: str, values: np.ndarray, steps: int) -> str:
    """What an array that the user named holds, as one of the kinds of `ends_from`."""
    if len(values) != steps:
        return "lengths" if values.dtype.kind in "iuf" and values.sum() == steps else "ends"
    if are_codes(values) and _usual(values):
        return "codes"
    if values.dtype.kind not in "biuf" or not np.isin(values, (0, 1)).all():
        counts = values.dtype.kind in "iuf" and np.mean(np.diff(values) == 1) > 0.5
        # A counter is no id if it starts again, or if it is called a step.
        restarts = counts and ("step" in name.lower() or (np.diff(values.astype(float)) < 0).any())
        return "counter" if restarts else "ids"
    named = _STARTS.search(name) or _FLAGS.search(name) or values.dtype.kind == "b"
    if not named and (np.diff(values.astype(int)) >= 0).all() and values.sum() != 1:
        return "ids"
    if values[0] != values[-1]:
        return "starts" if values[0] else "done"
    return "starts" if values[0] and _STARTS.search(name) else "done"


def are_codes(values: np.ndarray) -> bool:
    """Whether most steps share one value, and one or two others mark first or last steps.

    So do `is_first`, `not_done`, a discount, and dm_env's `step_type`.
    """
    if not 1 < len(np.unique(values)) <= 3:
        return False
    marked = values != _usual(values)
    repeats = np.count_nonzero(marked[1:] & (values[1:] == values[:-1]))
    return marked.mean() < 1 - _LEAST_USUAL_SHARE and repeats <= _MOST_REPEATED_CODES * marked.sum()


def _usual(values: np.ndarray) -> np.generic:
    levels, counts = np.unique(values, return_counts=True)
    return levels[counts.argmax()]


def describe_inner_flags(name: str, flags: np.ndarray, ends: np.ndarray) -> list[str]:
    """A notice, if end flags stand alone inside episodes. One that stays set is a success."""
    before, after = np.append(False, flags[:-1]), np.append(flags[1:], True)
    count = np.count_nonzero(flags & ~before & ~after & ~ends)
    return [
        f"'{name}' is set on {count:,} steps inside episodes. If one ends at each, pass "
        f"--episode {shlex.quote(name)}."
    ] * bool(count)


def ends_from(place: str, kind: str, values: np.ndarray, steps: int) -> np.ndarray:
    """(steps,) flags on each episode's last step.

    Args:
        place: names the array in messages.
        kind: `ids`, `counter`, `codes`, `starts`, `lengths` or `ends`; any other is an end flag.
    """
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
    elif kind == "codes":
        marked = values != _usual(values)
        starts = marked & (values == values[0])
        ends = marked & ~starts | np.append(starts[1:], False)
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
