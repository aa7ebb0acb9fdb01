"""A user's own Gymnasium environment."""

import pkgutil
import re
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import FlattenObservation, TimeLimit
from pydantic import Field, NonNegativeInt, PositiveInt

from confoundry.envs.environment import Environment
from confoundry.errors import ConfoundryError
from confoundry.registry import Registry


def is_gymnasium_id(name: str) -> bool:
    """Whether `name` is registered with Gymnasium, or has the form NAME-vN."""
    return name in gym.registry or re.search(r"-v\d+$", name) is not None


class External(Environment):
    """A Gymnasium id, or `module:factory` of a function that returns an environment."""

    source: str
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Passed to `gymnasium.make` or to the factory."""
    context: list[NonNegativeInt] = Field(default_factory=list)
    """The entries of the flattened observation that the demonstrations lack."""
    expert: str | None = None
    """`module:function` from one whole observation to the expert's action."""
    k: PositiveInt | None = None
    """The noise horizon, if known."""
    max_episode_steps: PositiveInt | None = None

    @property
    def has_expert(self) -> bool:  # type: ignore[override]
        if self.expert is not None:
            return True
        with self.make() as env:
            return env.has_wrapper_attr("expert_action")

    def make(self, render_mode: str | None = None) -> gym.Env:
        kwargs = dict(self.kwargs)
        if render_mode:
            kwargs["render_mode"] = render_mode
        try:
            if is_gymnasium_id(self.source):
                env = gym.make(self.source, max_episode_steps=self.max_episode_steps, **kwargs)
            else:
                env = Registry("environment", {}).load(self.source)(**kwargs)
        except (gym.error.Error, ImportError, TypeError) as error:
            raise ConfoundryError(f"Cannot make '{self.source}': {error}") from error
        if not isinstance(env, gym.Env):
            raise ConfoundryError(f"'{self.source}' must return a gymnasium.Env, not {env!r}.")
        if self.max_episode_steps:
            env = TimeLimit(env, self.max_episode_steps)
        space = env.observation_space
        if isinstance(space, gym.spaces.Dict):
            # The readers order a log's keys by name, too.
            env = gym.Wrapper(env)
            env.observation_space = gym.spaces.Dict(sorted(space.spaces.items()))
        flat = isinstance(space, gym.spaces.Box) and len(space.shape) == 1
        return env if flat else FlattenObservation(env)

    def expert_actions(self, envs: VectorEnv, observations: np.ndarray) -> np.ndarray:
        if self.expert is None:
            return super().expert_actions(envs, observations)
        expert = pkgutil.resolve_name(self.expert)
        return np.stack([expert(observation) for observation in observations])

    def context_indices(self) -> list[int]:
        return self.context

    def check(self) -> None:
        observations, actions = self.spaces
        if not isinstance(actions, gym.spaces.Box | gym.spaces.Discrete):
            raise ConfoundryError(
                f"'{self.source}' has {actions} actions. Wrap it so that they are Box or Discrete."
            )
        size = gym.spaces.flatdim(observations)
        if self.context and max(self.context) >= size:
            raise ConfoundryError(
                f"'context' names entry {max(self.context)}, but the observations of "
                f"'{self.source}' have entries 0 to {size - 1}."
            )
        if self.expert is not None:
            Registry("expert", {}).load(self.expert)
