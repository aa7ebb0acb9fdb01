"""Observations as callers hold them, put in the order that a policy's network takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from confoundry.data.columns import listing, name_key
from confoundry.data.demonstrations import level_name, level_text, logged_names
from confoundry.errors import ConfoundryError
from confoundry.policy.storage import PolicySpec


def has_names(observation: Any) -> bool:
    """Whether it is a dict, or a Series or DataFrame with other labels than 0, 1, 2 and so on."""
    if isinstance(observation, np.ndarray) or not hasattr(observation, "keys"):
        return False
    return isinstance(observation, Mapping) or observation.keys().dtype.kind != "i"


def from_array(spec: PolicySpec, observation: Any) -> np.ndarray:
    """(D,) or (B, D) float64, from numbers that are in the policy's order already."""
    names = spec.observation_names
    try:
        values = np.asarray(observation, np.float64)
    except (TypeError, ValueError) as error:
        raise ConfoundryError(
            f"The observation is not all numbers ({error}). Pass a dict of {listing(spec.columns)}."
        ) from error
    if values.ndim not in (1, 2) or values.shape[-1] != len(names):
        raise ConfoundryError(
            f"An observation has {len(names)} entries ({listing(names)}), "
            f"but this one has the shape {values.shape}."
        )
    return values


def from_names(
    spec: PolicySpec, given: Any, source: str = "The observation", new_levels: bool = False
) -> np.ndarray:
    """(D,) or (B, D) float64, from a dict, a Series or a DataFrame. Other names are ignored.

    With `new_levels`, a level that the policy never saw gives zeros instead of an error.
    """
    try:
        columns = [given[name] for name in spec.observation_names]
    except KeyError:
        columns = _matched(spec, given, source, new_levels)
    try:
        values = np.array(columns, np.float64).T
    except (TypeError, ValueError) as error:
        raise ConfoundryError(
            f"{source} needs a number under each of {listing(spec.columns)}, or equally many "
            f"under each ({error})."
        ) from error
    return from_array(spec, values)


def _matched(spec: PolicySpec, given: Any, source: str, new_levels: bool) -> list[Any]:
    """Names match as a table's do, and `pos` may hold `pos_0`, `pos_1` and so on."""
    exact = {str(name): values for name, values in given.items()}
    loose = {name_key(name): values for name, values in exact.items()}
    for name, levels in spec.categories.items():
        if (values := exact.get(name, loose.get(name_key(name)))) is not None:
            text = level_text(values)
            if not new_levels and (unseen := set(text.ravel().tolist()) - set(levels)):
                raise ConfoundryError(
                    f"{source} has '{min(unseen)}' in '{name}', and the policy knows only "
                    f"{listing(levels)}."
                )
            exact |= {level_name(name, level): text == level for level in levels}
    columns = []
    for name in spec.observation_names:
        stem, _, index = (key := name_key(name)).rpartition("_")
        if name in exact or key in loose:
            columns.append(exact.get(name, loose.get(key)))
        elif index.isdigit() and np.shape(loose.get(stem))[-1:] > (int(index),):
            columns.append(np.asarray(loose[stem])[..., int(index)])
        else:
            (column,) = logged_names([name], spec.categories)
            raise ConfoundryError(
                f"{source} lacks the column '{column}', which the policy needs. "
                f"It has {listing([str(key) for key, _ in given.items()])}."
            )
    return columns


def has_new_level(spec: PolicySpec, rows: np.ndarray) -> np.ndarray:
    """(B,) which of (B, D) observations have none of some category's levels."""
    new = np.zeros(len(rows), bool)
    for name, levels in spec.categories.items():
        positions = [spec.observation_names.index(level_name(name, level)) for level in levels]
        new |= ~rows[:, positions].any(axis=1)
    return new
