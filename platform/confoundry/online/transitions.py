"""A training batch, and the hook that may change its rewards."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from confoundry.errors import ConfoundryError


@dataclass(frozen=True)
class Transitions:
    """N steps from all runners, as runs of consecutive steps of one episode.

    Attributes:
        observations: (N, D) flat, with the context.
        actions: (N, A), or (N,) if discrete, in the environment's own units.
        rewards: (N,) the environment's own.
        next_observations: (N, D); an episode's last step has its final observation.
        terminated: (N,) the step reached a terminal state.
        truncated: (N,) a time limit ended the episode at this step.
        last: (N,) the run stops here, because the episode or the batch ended.
    """

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    last: np.ndarray

    def __len__(self) -> int:
        return len(self.rewards)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.concatenate, columns))


class RewardCallback(ABC):
    """Sees each whole batch once, before advantages, and says what PPO is paid for it."""

    @abstractmethod
    def __call__(self, batch: Transitions) -> np.ndarray:
        """(N,) the rewards to learn from. Logged returns stay the environment's own."""

    def metrics(self) -> Mapping[str, float]:
        """Values to log after each batch."""
        return {}

    def get_state(self) -> dict[str, Any]:
        """What a checkpoint must hold: arrays and JSON values, in nested dicts and lists."""
        return {}

    def set_state(self, state: Mapping[str, Any]) -> None:  # noqa: B027
        """Continue from what `get_state` gave."""


def paid_rewards(callback: RewardCallback | None, batch: Transitions) -> np.ndarray:
    """(N,) what `callback` pays, checked; the environment's own rewards if there is none."""
    if callback is None:
        return batch.rewards
    rewards = np.asarray(callback(batch), float)
    if rewards.shape != (len(batch),) or not np.isfinite(rewards).all():
        raise ConfoundryError(
            f"The reward callback must return {len(batch)} finite rewards, one for each step. "
            f"It gave the shape {rewards.shape}; {np.sum(~np.isfinite(rewards))} not finite."
        )
    return rewards
