"""Choosing which of a run's policies to hand back, on episodes that are never reported."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from confoundry.envs.actors import Playable, as_actor
from confoundry.envs.environment import Environment
from confoundry.envs.rollout import roll_out

CLEARLY = 1.3
"""Standard errors. A single unlucky episode makes a difference of 1."""


class Played(NamedTuple):
    """For each episode: its return, its length and its first observation."""

    returns: np.ndarray
    lengths: np.ndarray
    first_observations: np.ndarray


def play(policy: Playable, environment: Environment, episodes: int, seed: int) -> Played:
    """Where the environment is scored by the step, a return is the episode's mean reward."""
    played = roll_out(environment, as_actor(policy, environment), episodes, seed)
    returns, lengths = played.sum_by_episode(played.rewards), played.lengths
    firsts = played.observations[np.cumsum(lengths) - lengths]
    return Played(returns / lengths if environment.score_per_step else returns, lengths, firsts)


@dataclass
class Selection:
    """Keeps the latest policy that is not clearly worse than the best, or than the first.

    All play the same episodes. Taking the highest mean instead would often prefer an early policy
    that was lucky on these few to a later one that fails less often.

    Attributes:
        first, best, kept: those policies' returns, episode by episode.
        weights: the kept policy's.
        step: the one at which it was offered.
    """

    first: np.ndarray | None = None
    best: np.ndarray | None = None
    kept: np.ndarray | None = None
    weights: dict[str, Any] = field(default_factory=dict)
    step: int = 0

    def offer(self, returns: np.ndarray, weights: dict[str, Any], step: int) -> None:
        if self.first is None:
            self.first = returns
        if self.best is None or returns.mean() > self.best.mean():
            self.best = returns
        if not any(_clearly_below(returns, other) for other in (self.first, self.best)):
            self.kept, self.weights, self.step = returns, weights, step


def _clearly_below(returns: np.ndarray, others: np.ndarray) -> bool:
    lead = others - returns
    return bool(lead.mean() > CLEARLY * lead.std() / np.sqrt(max(1, len(lead) - 1)))
