"""What the platform needs to know about an environment."""

from abc import abstractmethod
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from confoundry.options import Options


class Environment(Options):
    """A family of Gymnasium environments; the fields are the options under `env:`.

    Only `make` is required. The environment that it returns may also have:

    - a method `expert_action()`, the expert's noise-free action in the current state
      (then set `has_expert`);
    - `info["applied_action"]` from `step`, where noise changes the action: it is what a log holds;
    - `info["success"]` on an episode's last step, whose other scalars go to episodes.csv.

    An episode counts as endless at 100,000 steps, or at the option `max_episode_steps` if any.
    """

    has_expert: ClassVar[bool] = False
    score_per_step: ClassVar[bool] = False
    """Score the mean reward of a step, where an episode's length confounds its return."""
    batch_limit: ClassVar[int] = 256
    """The most copies to hold at once when rolling out."""
    demonstration_options: ClassVar[frozenset[str]] = frozenset()
    """Options, such as `beta`, that reach only `for_demonstrations`. A method that uses no
    demonstrations runs once for all their values."""

    @abstractmethod
    def make(self, render_mode: str | None = None) -> gym.Env:
        """The environment in which a learner acts and is scored."""

    def make_vector(self, count: int) -> VectorEnv:
        """`count` copies that reset in the step that ends an episode. Override it for speed."""
        return SyncVectorEnv([self.make] * count, autoreset_mode=AutoresetMode.SAME_STEP)

    def expert_actions(self, envs: VectorEnv, observations: np.ndarray) -> np.ndarray:
        """The expert's noise-free action in each copy from `make_vector`."""
        return np.stack(envs.call("expert_action"))  # type: ignore[attr-defined]

    def for_demonstrations(self) -> Environment:
        """Where the expert is recorded: differs from `self` when the contexts are shifted."""
        return self

    def for_scoring(self) -> Environment:
        """Where a policy is scored: differs from `self` when the reward is too noisy to average."""
        return self

    def without_noise(self) -> Environment:
        """Where the expert earns a score of 1."""
        return self

    def context_indices(self) -> list[int]:
        """The observation entries that an online agent sees and a log lacks."""
        return []

    def context_likelihood(self, contexts: np.ndarray) -> np.ndarray | None:
        """(N,) the density with which `make` draws (N, C) first contexts; None if unknown.

        Only the reference `ppo-true-weights` reads it, and divides by `for_demonstrations()`'s.
        """
        return None

    def noise_horizon(self) -> int | None:
        """Noise values this many steps apart are independent; None if unknown."""
        return getattr(self, "k", None)

    def files(self) -> dict[str, Path]:
        """The files or folders that results depend on. A run does not resume once one changes."""
        return {}

    def check(self) -> None:
        """Raise `ConfoundryError` before any compute if this cannot run here."""

    @cached_property
    def spaces(self) -> tuple[gym.Space, gym.Space]:
        """The observation space and the action space."""
        with self.make() as env:
            return env.observation_space, env.action_space

    def first_observations(self, episodes: int, seed: int) -> np.ndarray:
        """(episodes, D) with which `roll_out` would begin, at the cost of the resets alone."""
        parts = []
        for first in range(0, episodes, self.batch_limit):
            with closing(self.make_vector(min(self.batch_limit, episodes - first))) as envs:
                parts.append(np.array(envs.reset(seed=seed + first)[0]))
        return np.concatenate(parts)

    def visible(self, observations: np.ndarray) -> np.ndarray:
        """(..., D) observations without their context."""
        return np.delete(observations, self.context_indices(), axis=-1)

    def critic_features(self, visible: np.ndarray, actions: np.ndarray) -> np.ndarray | None:
        """(N, F) what a divergence critic compares; None for the observation and the action."""
        return None
