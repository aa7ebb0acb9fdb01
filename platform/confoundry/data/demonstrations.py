"""Logged episodes, stored flat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from confoundry.errors import ConfoundryError

STEP_ARRAYS = ("observations", "actions", "rewards", "steps", "table_rows")
EPISODE_ARRAYS = ("lengths", "terminated", "truncated", "final_observations", "episode_ids")

type Label = int | str | tuple[int | str, ...]
"""A discrete action as the log spells it; a tuple if it spans several columns."""


@dataclass(frozen=True, eq=False, repr=False)
class Demonstrations:
    """N steps of E episodes, one episode after another. Row t holds s_t and the logged a_t.

    Attributes:
        observations: (N, D) float64.
        actions: (N, A) float64, or (N,) int64 indices into `action_labels`.
        lengths: (E,) steps in each episode.
        observation_names: the D columns' names; by default `obs_0`, `obs_1` and so on.
        action_names: the A columns' names; by default `action_0` and so on.
        action_labels: what each discrete action is called in the log; None if continuous. With
            several discrete columns, each label is a tuple: one combination of their values.
        action_bounds: (2, A) least and greatest allowed action, where the source states them.
        rewards: (N,), where logged.
        terminated: (E,) whether the episode reached a terminal state, where logged.
        truncated: (E,) whether a time limit cut the episode, where logged.
        final_observations: (E, D) the observation after the last action, where logged.
        episode_ids: (E,) the log's own name for each episode.
        steps: (N,) the log's own step or timestamp for each row.
        episode_column: the table column that named the episodes, if one did.
        step_column: the table column that ordered the steps, if one did.
        table_rows: (N,) each step's position in the table it was read from, if it was.
        source: the file, for messages.
        notices: what the reader mended or assumed.
        categories: the levels of each categorical observation. It is stored one-hot, as columns
            called `NAME=LEVEL`.
        file_order: the observations' names as the file has them, if a wildcard reordered them.
        layout: a line for each array of the file, if it holds arrays.
    """

    observations: np.ndarray
    actions: np.ndarray
    lengths: np.ndarray
    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    action_labels: tuple[Label, ...] | None = None
    action_bounds: np.ndarray | None = None
    rewards: np.ndarray | None = None
    terminated: np.ndarray | None = None
    truncated: np.ndarray | None = None
    final_observations: np.ndarray | None = None
    episode_ids: np.ndarray | None = None
    steps: np.ndarray | None = None
    source: str = "the demonstrations"
    notices: tuple[str, ...] = ()
    episode_column: str | None = None
    step_column: str | None = None
    table_rows: np.ndarray | None = None
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    file_order: tuple[str, ...] | None = None
    layout: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        def put(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        put("lengths", np.asarray(self.lengths, dtype=np.int64))
        if not self.lengths.size or self.lengths.min() < 1:
            raise ConfoundryError(f"{self.source}: every episode needs at least one step.")
        for names, count, unit in (
            (STEP_ARRAYS, len(self), "steps"),
            (EPISODE_ARRAYS, len(self.lengths), "episodes"),
        ):
            for name in names:
                rows = getattr(self, name)
                if rows is not None and len(rows) != count:
                    raise ConfoundryError(
                        f"{self.source}: there are {count} {unit} in all, "
                        f"but {len(rows)} rows of {name}."
                    )
        put("observations", np.asarray(self.observations, np.float64).reshape(len(self), -1))
        if self.action_labels is None:
            put("actions", np.asarray(self.actions, np.float64).reshape(len(self), -1))
        else:
            put("actions", np.asarray(self.actions, np.int64).reshape(len(self)))
            put("action_labels", tuple(map(_label, self.action_labels)))
            if not 0 <= self.actions.min() <= self.actions.max() < len(self.action_labels):
                raise ConfoundryError(f"{self.source}: an action is not an index of action_labels.")
        actions = self.actions
        if self.action_labels is not None:
            actions = np.zeros((0, np.size(self.action_labels[0])))
        put("categories", {name: tuple(levels) for name, levels in self.categories.items()})
        put("observation_names", self._named("obs", self.observations, self.observation_names))
        put("action_names", self._named("action", actions, self.action_names))

    def _named(self, prefix: str, values: np.ndarray, names: Sequence[str]) -> tuple[str, ...]:
        """The columns' names, after checking that every value in them is finite."""
        width = values.shape[1]
        names = tuple(names) or tuple(f"{prefix}_{index}" for index in range(width))
        if len(names) != width:
            raise ConfoundryError(f"{self.source}: {len(names)} {prefix} names, {width} columns.")
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise ConfoundryError(
                f"{self.source}: column '{names[column]}' is {values[row, column]} at row {row} "
                f"({self.place(row)}). Fill in or remove that step."
            )
        return names

    def __len__(self) -> int:
        return int(self.lengths.sum())

    def __repr__(self) -> str:
        return f"Demonstrations({len(self.lengths)} episodes, {len(self)} steps)"

    @property
    def discrete(self) -> bool:
        """Whether the actions are choices, not quantities."""
        return self.action_labels is not None

    @cached_property
    def starts(self) -> np.ndarray:
        """(E,) the first row of each episode."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def episode_of_row(self) -> np.ndarray:
        """(N,) the index of each row's episode."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def time(self) -> np.ndarray:
        """(N,) each row's position in its episode, from 0."""
        return np.arange(len(self)) - np.repeat(self.starts, self.lengths)

    @property
    def logged_actions(self) -> np.ndarray:
        """(N, A) the actions as the log spells them: labels, not their indices."""
        if self.action_labels is None:
            return self.actions
        return label_array(self.action_labels)[self.actions].reshape(len(self), -1)

    @property
    def logged_observations(self) -> dict[str, np.ndarray]:
        """Each observation's (N,) values by name, with a categorical one as its levels."""
        stored = dict(zip(self.observation_names, self.observations.T, strict=True))
        for name, levels in self.categories.items():
            chosen = np.argmax([stored[level_name(name, level)] for level in levels], axis=0)
            stored[name] = np.array(levels)[chosen]
        return {
            name: stored[name] for name in logged_names(self.observation_names, self.categories)
        }

    def place(self, row: int) -> str:
        """A row's episode and step in the log's own terms, for a message."""
        episode = self.episode_of_row[row]
        name = episode if self.episode_ids is None else self.episode_ids[episode]
        return f"episode {name} step {(self.time if self.steps is None else self.steps)[row]}"

    def without_rows(self, dropped: np.ndarray) -> Self:
        """The steps where the (N,) mask is false. An episode is split where some are dropped."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return type(self)(**drop_rows(values, dropped))

    def select(self, episodes: Sequence[int] | np.ndarray) -> Self:
        """The given episodes, in the log's order."""
        return self.without_rows(~np.isin(self.episode_of_row, episodes))


def _label(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    return tuple(map(_label, value)) if isinstance(value, list | tuple) else value


def label_array(labels: Sequence[Any]) -> np.ndarray:
    """(labels,) or (labels, A). Columns of numbers stay numbers beside columns of words."""
    mixed = isinstance(labels[0], list | tuple) and len(set(map(type, labels[0]))) > 1
    return np.array(labels, object if mixed else None)


def level_name(name: str, level: str) -> str:
    """The name of the one-hot column for one level of a categorical observation."""
    return f"{name}={level}"


def level_text(values: Any) -> np.ndarray:
    """Values as the text of their levels, where 2 and 2.0 are both '2'."""
    values = np.asarray(values)
    if values.dtype.kind in "fb" and (values == np.round(values.astype(float))).all():
        values = values.astype(np.int64)
    return values.astype(str)


def logged_names(names: Sequence[str], categories: Mapping[str, Sequence[str]]) -> list[str]:
    """`names`, with each group of one-hot columns under its categorical observation's name."""
    owners = {level_name(name, level): name for name in categories for level in categories[name]}
    return list(dict.fromkeys(owners.get(name, name) for name in names))


def drop_rows(values: Mapping[str, Any], dropped: np.ndarray) -> dict[str, Any]:
    """The fields of `Demonstrations` without the steps in the (N,) mask, split where they lay."""
    present = {name: value for name, value in values.items() if value is not None}
    lengths, kept = present["lengths"], ~dropped
    is_last = np.zeros(len(kept), bool)
    is_last[np.cumsum(lengths) - 1] = True
    ends = np.flatnonzero(kept & (is_last | np.append(dropped[1:], True)))
    episodes, whole = np.repeat(np.arange(len(lengths)), lengths)[ends], is_last[ends]
    changes = {name: present[name][kept] for name in STEP_ARRAYS if name in present}
    changes |= {name: present[name][episodes] for name in EPISODE_ARRAYS if name in present}
    changes["lengths"] = np.diff(np.cumsum(kept)[ends], prepend=0)
    if "terminated" in changes:
        changes["terminated"] = changes["terminated"].astype(bool) & whole
    if "truncated" in changes:
        changes["truncated"] = changes["truncated"].astype(bool) | ~whole
    if (finals := changes.get("final_observations")) is not None:
        finals[~whole] = present["observations"][ends[~whole] + 1]
        changes["final_observations"] = finals if np.isfinite(finals).all() else None
    return {**values, **changes}
