"""What the critic is shown of a step: the same for the expert and the agent, never the context."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from confoundry.data.demonstrations import Demonstrations
from confoundry.errors import ConfoundryError
from confoundry.online.transitions import Transitions

FeatureMap = Callable[[np.ndarray, np.ndarray], np.ndarray | None]
"""From (N, D) observations without context and their actions to (N, F); None for the default."""


@dataclass(frozen=True)
class CriticRows:
    """(N, F) `pairs` for g, and (N, D) `states` and `next_states` for the shaping network h."""

    pairs: np.ndarray
    states: np.ndarray
    next_states: np.ndarray
    terminated: np.ndarray


class CriticView:
    """Checks that a log fits an environment, and turns either's steps into `CriticRows`."""

    def __init__(
        self,
        demonstrations: Demonstrations,
        observation_space: gym.Space,
        action_space: gym.Space,
        context: Sequence[int],
        features: FeatureMap | None,
        done_flag: bool,
    ) -> None:
        size = gym.spaces.flatdim(observation_space)
        if not all(0 <= index < size for index in context):
            raise ConfoundryError(f"'context' must name observation entries from 0 to {size - 1}.")
        self.visible = np.delete(np.arange(size), list(context))
        self.action_space, self.features = action_space, features
        # A flag that the log lacks would be always off on its side, and give the agent away.
        self.done_flag = done_flag and demonstrations.terminated is not None
        self.expert = self._expert_rows(demonstrations, size, context)

    def agent_rows(self, batch: Transitions) -> CriticRows:
        states = batch.observations[:, self.visible]
        next_states = batch.next_observations[:, self.visible]
        return self._rows(states, batch.actions, next_states, batch.terminated)

    def _expert_rows(self, log: Demonstrations, size: int, context: Sequence[int]) -> CriticRows:
        kept = visible_columns(log, size, context)
        ends = log.starts + log.lengths - 1
        next_states = np.roll(log.observations, -1, axis=0)
        final = log.final_observations
        next_states[ends] = log.observations[ends] if final is None else final
        terminated = np.zeros(len(log), bool)
        if log.terminated is not None:
            terminated[ends] = log.terminated
        actions = logged_actions(log, self.action_space)
        return self._rows(log.observations[:, kept], actions, next_states[:, kept], terminated)

    def _rows(
        self, states: np.ndarray, actions: np.ndarray, following: np.ndarray, ended: np.ndarray
    ) -> CriticRows:
        pairs = self.features(states, actions) if self.features else None
        if pairs is None:
            space = self.action_space
            if isinstance(space, gym.spaces.Discrete):
                actions = actions[:, None] == _choices(space)
            pairs = np.hstack([states, actions])
        if self.done_flag:
            pairs = np.column_stack([pairs, ended])
        return CriticRows(np.asarray(pairs, float), states, following, ended)


def _choices(space: gym.spaces.Discrete) -> np.ndarray:
    return int(space.start) + np.arange(int(space.n))


def visible_columns(log: Demonstrations, size: int, context: Sequence[int]) -> np.ndarray:
    """The log's columns that are not context, in an environment of `size` observation entries."""
    width, visible = log.observations.shape[1], np.delete(np.arange(size), list(context))
    if width not in (size, len(visible)):
        raise ConfoundryError(
            f"{log.source} has {width} observation columns, but the environment has {size} "
            f"entries, {len(visible)} without its context. List the entries that the log "
            "lacks under `context`, or choose the log's columns."
        )
    return visible if width == size else np.arange(width)


def logged_actions(log: Demonstrations, space: gym.Space) -> np.ndarray:
    """The log's actions as the environment would take them."""
    if not isinstance(space, gym.spaces.Box | gym.spaces.Discrete):
        raise ConfoundryError(f"The critic needs Box or Discrete actions, not {space}.")
    labels = log.action_labels
    if any(isinstance(label, str) for label in labels or ()):
        raise ConfoundryError(
            f"{log.source} names its actions ({', '.join(map(str, labels or ()))}), but the "
            f"environment takes {space}. Replace the names with the environment's numbers."
        )
    # A reader may have taken whole numbers for either kind, so only the values count.
    actions = log.actions if labels is None else np.asarray(labels)[log.actions, None]
    if isinstance(space, gym.spaces.Discrete):
        if actions.shape[1] == 1 and np.isin(actions, _choices(space)).all():
            return actions[:, 0].astype(int)
    elif actions.shape[1] == gym.spaces.flatdim(space):
        return actions
    raise ConfoundryError(
        f"{log.source} has {actions.shape[1]} action column(s) with values from {actions.min():g} "
        f"to {actions.max():g}, but the environment takes {space}. Use a log of this environment."
    )
