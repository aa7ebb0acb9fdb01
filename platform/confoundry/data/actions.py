"""Telling discrete actions from continuous ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from confoundry.data.demonstrations import Demonstrations
from confoundry.data.limits import MAX_LABELS
from confoundry.errors import ConfoundryError

# Whole numbers that lie further apart than this are quantities, such as 0 to 100 percent.
MAX_CHOICE_SPAN = 10


def labelled(source: str, name: str, values: np.ndarray) -> dict[str, Any]:
    """The fields of `Demonstrations` for (N,) whole numbers or text, taken as discrete actions."""
    if values.dtype.kind == "f" and not _whole(values):
        raise ConfoundryError(
            f"{source}: column '{name}' holds fractions, so it cannot be discrete. "
            "Leave out --discrete, or give each action a name or a whole number."
        )
    labels, indices = np.unique(
        values.astype(np.int64) if values.dtype.kind in "fb" else values, return_inverse=True
    )
    check_label_count(source, name, len(labels))
    return {"actions": indices, "action_labels": tuple(labels.tolist()), "action_bounds": None}


def check_label_count(source: str, name: str, count: int) -> None:
    if count > MAX_LABELS:
        raise ConfoundryError(
            f"{source}: column '{name}' has {count:,} different actions, and the limit for "
            f"discrete ones is {MAX_LABELS:,}. Log a quantity, and pass --continuous."
        )


def with_action_kind(demos: Demonstrations, discrete: bool | None) -> Demonstrations:
    """Make the actions discrete or continuous, as the user asked."""
    if discrete is None or discrete == demos.discrete:
        return demos
    name = demos.action_names[0]
    if discrete:
        if len(demos.action_names) > 1:
            raise ConfoundryError(
                f"{demos.source} has {len(demos.action_names)} action columns, and a discrete "
                "action is one column. Choose it with --action, or leave out --discrete."
            )
        return replace(demos, **labelled(demos.source, name, demos.actions[:, 0]))
    if demos.logged_actions.dtype.kind not in "iu":
        raise ConfoundryError(
            f"{demos.source}: column '{name}' holds text such as '{demos.logged_actions[0, 0]}', "
            "so it cannot be continuous. Leave out --continuous."
        )
    return replace(demos, actions=demos.logged_actions, action_labels=None)


def with_guessed_action_kind(demos: Demonstrations) -> Demonstrations:
    """Decide for a table's numbers, by value: a spreadsheet saves 1.0 as 1."""
    if demos.discrete or len(demos.action_names) != 1 or not _whole(demos.actions):
        return demos
    low, high = demos.actions.min(), demos.actions.max()
    discrete = bool(0 < high - low <= MAX_CHOICE_SPAN)
    notice = f"Column '{demos.action_names[0]}' holds whole numbers from {low:.0f} to {high:.0f}"
    if discrete:
        notice += ", read as discrete choices. Pass --continuous if they are quantities."
    else:
        notice += ", read as quantities. Pass --discrete if they are choices."
    return replace(with_action_kind(demos, discrete), notices=(*demos.notices, notice))


def _whole(values: np.ndarray) -> bool:
    return bool(((values == np.round(values)) & (np.abs(values) <= 2**53)).all())
