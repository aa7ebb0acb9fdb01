"""Telling discrete actions from continuous ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from confoundry.data.columns import listing
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.limits import MAX_LABELS
from confoundry.errors import ConfoundryError

# Whole numbers that lie further apart than this are quantities, such as 0 to 100 percent.
MAX_CHOICE_SPAN = 10
# So are several columns of them that occur in more combinations than this.
MAX_GUESSED_COMBINATIONS = 256


def labelled(source: str, names: Sequence[str], columns: Sequence[np.ndarray]) -> dict[str, Any]:
    """The fields of `Demonstrations` for discrete actions.

    Args:
        source: the file, for messages.
        names: the A action columns' names.
        columns: each one's (N,) whole numbers or text. Each combination that occurs is one label.
    """
    indices = np.zeros(len(columns[0]), np.int64)
    spelled = []
    for name, values in zip(names, columns, strict=True):
        if values.dtype.kind == "f" and not _whole(values):
            raise ConfoundryError(
                f"{source}: column '{name}' holds fractions, so it cannot be discrete. Actions are "
                "all choices or all quantities: pick one kind with --action."
            )
        spelled.append(values.astype(np.int64) if values.dtype.kind in "fb" else values)
        levels, codes = np.unique(spelled[-1], return_inverse=True)
        combined = indices * len(levels) + codes
        _, examples, indices = np.unique(combined, return_index=True, return_inverse=True)
    if len(examples) > MAX_LABELS:
        raise ConfoundryError(
            f"{source} has {len(examples):,} different actions in {listing(names)}, and the limit "
            f"for discrete ones is {MAX_LABELS:,}. Log a quantity, and pass --continuous."
        )
    parts = [values[examples].tolist() for values in spelled]
    labels = tuple(zip(*parts, strict=True) if len(parts) > 1 else parts[0])
    return {"actions": indices, "action_labels": labels, "action_bounds": None}


def with_action_kind(demos: Demonstrations, discrete: bool | None) -> Demonstrations:
    """Make the actions discrete or continuous, as the user asked."""
    if discrete is None or discrete == demos.discrete:
        return demos
    if discrete:
        return replace(demos, **labelled(demos.source, demos.action_names, list(demos.actions.T)))
    if demos.logged_actions.dtype.kind not in "iu":
        raise ConfoundryError(
            f"{demos.source}: the actions hold text such as '{demos.logged_actions[0, 0]}', "
            "so they cannot be continuous. Leave out --continuous."
        )
    return replace(demos, actions=demos.logged_actions, action_labels=None)


def with_guessed_action_kind(demos: Demonstrations) -> Demonstrations:
    """Decide for a table's numbers, by value: a spreadsheet saves 1.0 as 1."""
    actions, names = demos.actions, demos.action_names
    if demos.discrete or not names or not (_whole(actions[:100]) and _whole(actions)):
        return demos
    discrete = bool(0 < np.ptp(actions, axis=0).max() <= MAX_CHOICE_SPAN) and (
        len(names) == 1 or len(np.unique(actions, axis=0)) <= MAX_GUESSED_COMBINATIONS
    )
    notice = f"Column '{names[0]}' holds" if len(names) == 1 else f"Columns {listing(names)} hold"
    notice += f" whole numbers from {actions.min():.0f} to {actions.max():.0f}"
    if discrete:
        notice += ", read as discrete choices. Pass --continuous if they are quantities."
    else:
        notice += ", read as quantities. Pass --discrete if they are choices."
    return replace(with_action_kind(demos, discrete), notices=(*demos.notices, notice))


def _whole(values: np.ndarray) -> bool:
    return bool(((values == np.round(values)) & (np.abs(values) <= 2**53)).all())
