"""Contextual MDPs that are small enough to write down as tables."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from confoundry.envs import grid
from confoundry.envs.batched import BatchedEnvironment, BatchedWorld
from confoundry.errors import ConfoundryError


@dataclass(frozen=True)
class ContextualMdp:
    """X contexts, S states and A actions.

    Attributes:
        transitions: (X, S, A, S) probabilities.
        rewards: (X, S, A).
        starts: (X, S) probabilities.
        contexts: (X,) the probability of each context.
        expert: (X, S, A) the expert's action probabilities.
    """

    transitions: np.ndarray
    rewards: np.ndarray
    starts: np.ndarray
    contexts: np.ndarray
    expert: np.ndarray
    gamma: float

    def __post_init__(self) -> None:
        if self.rewards.ndim != 3 or not 0 <= self.gamma < 1:
            raise ConfoundryError("An MDP needs (X, S, A) rewards and a gamma in [0, 1).")
        x, s, a = self.rewards.shape
        shapes = {"transitions": (x, s, a, s), "starts": (x, s), "contexts": (x,)}
        for name, shape in (shapes | {"expert": (x, s, a)}).items():
            table = getattr(self, name)
            if table.shape != shape or table.min() < 0 or not np.allclose(table.sum(axis=-1), 1):
                raise ConfoundryError(
                    f"The MDP's '{name}' must have the shape {shape}, and hold probabilities "
                    "that sum to 1 along the last axis."
                )


class FiniteEnvironment(BatchedEnvironment):
    """Give `mdp`, and `for_demonstrations` if the contexts shift. Every method then runs on it.

    The observation is the state, one-hot, then the context, one-hot. Each step ends the episode
    with probability 1 - gamma, so steps are visited at their discounted frequencies.
    """

    @abstractmethod
    def mdp(self) -> ContextualMdp: ...

    def make_vector(self, count: int) -> FiniteWorld:
        return FiniteWorld(self.mdp(), count)

    def context_indices(self) -> list[int]:
        contexts, states = self.mdp().starts.shape
        return list(range(states, states + contexts))


class FiniteWorld(BatchedWorld):
    """`count` copies that sample a `ContextualMdp`."""

    def __init__(self, mdp: ContextualMdp, count: int) -> None:
        contexts, states, actions = mdp.rewards.shape
        super().__init__(count, states + contexts, actions, step_limit=np.inf)
        self.mdp = mdp
        self.context, self.state = np.zeros((2, count), int)

    def _draw(self, probabilities: np.ndarray) -> np.ndarray:
        return self.np_random.multinomial(1, probabilities).argmax(axis=-1)

    def begin(self, copies: np.ndarray) -> None:
        self.context[copies] = self._draw(np.tile(self.mdp.contexts, (len(copies), 1)))
        self.state[copies] = self._draw(self.mdp.starts[self.context[copies]])

    def advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rewards = self.mdp.rewards[self.context, self.state, actions]
        self.state = self._draw(self.mdp.transitions[self.context, self.state, actions])
        return rewards, self.np_random.random(self.num_envs) >= self.mdp.gamma

    def observe(self) -> np.ndarray:
        contexts, states = self.mdp.starts.shape
        parts = [np.eye(states)[self.state], np.eye(contexts)[self.context]]
        return np.hstack(parts, dtype=np.float32)

    def expert_actions(self) -> np.ndarray:
        return self._draw(self.mdp.expert[self.context, self.state])

    def picture(self) -> np.ndarray:
        cells = np.full((*self.mdp.starts.shape, 3), grid.FLOOR)
        cells[self.context[0], self.state[0]] = grid.AGENT
        return cells
