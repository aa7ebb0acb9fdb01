"""Logged episodes, stored flat."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from confoundry.errors import ConfoundryError

STEP_ARRAYS = ("observations", "actions", "rewards", "steps", "table_rows")
EPISODE_ARRAYS = ("lengths", "terminated", "truncated", "final_observations", "episode_ids")


@dataclass(frozen=True, eq=False, repr=False)
class Demonstrations:
    """N steps of E episodes, one episode after another. Row t holds s_t and the logged a_t.

    Attributes:
        observations: (N, D) float64.
        actions: (N, A) float64, or (N,) int64 indices into `action_labels`.
        lengths: (E,) steps in each episode.
        action_labels: what each discrete action is called in the log; None if continuous.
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
    """

    observations: np.ndarray
    actions: np.ndarray
    lengths: np.ndarray
    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    action_labels: tuple[int | str, ...] | None = None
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
        actions = self.actions.reshape(len(self), -1)
        put("observation_names", self._named("obs", self.observations, self.observation_names))
        put("action_names", self._named("action", actions, self.action_names))
        if self.action_labels and not 0 <= actions.min() <= actions.max() < len(self.action_labels):
            raise ConfoundryError(f"{self.source}: an action is not an index of action_labels.")

    def _named(self, prefix: str, values: np.ndarray, names: Sequence[str]) -> tuple[str, ...]:
        """The columns' names, after checking that every value in them is finite."""
        width = values.shape[1]
        names = tuple(names) or tuple(f"{prefix}_{index}" for index in range(width))
        if len(names) != width:
            raise ConfoundryError(f"{self.source}: {len(names)} {prefix} names, {width} columns.")
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            episode = self.episode_of_row[row]
            label = episode if self.episode_ids is None else self.episode_ids[episode]
            raise ConfoundryError(
                f"{self.source}: column '{names[column]}' is {values[row, column]} at row {row} "
                f"(episode {label}, step {self.time[row]}). Fill in or remove that step."
            )
        return names

    def __len__(self) -> int:
        return int(self.lengths.sum())

    def __repr__(self) -> str:
        return f"Demonstrations({len(self.lengths)} episodes, {len(self)} steps)"

    @property
    def discrete(self) -> bool:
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
        return np.asarray(self.action_labels)[self.actions, None]

    def select(self, episodes: Sequence[int] | np.ndarray) -> Self:
        """The given episodes, in the log's order."""
        kept = np.isin(np.arange(len(self.lengths)), episodes)
        masks = dict.fromkeys(STEP_ARRAYS, kept[self.episode_of_row])
        masks |= dict.fromkeys(EPISODE_ARRAYS, kept)
        present = {name: mask for name, mask in masks.items() if getattr(self, name) is not None}
        return replace(self, **{name: getattr(self, name)[mask] for name, mask in present.items()})
