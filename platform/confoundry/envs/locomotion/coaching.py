"""Shaping that leads an expert in training to a good gait. No imitator is scored under it."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from confoundry.envs.wrappers import Step

HURRY_REWARD = 3.0


def uprightness(env: gym.Env) -> float:
    """The cosine of the torso's angle from the pose in which it starts."""
    return env.unwrapped.data.xmat[1, -1]  # type: ignore[attr-defined]


class TiltLimit(gym.Wrapper):
    """A torso that tilts further than `radians` has fallen."""

    def __init__(self, env: gym.Env, radians: float) -> None:
        super().__init__(env)
        self._least_uprightness = math.cos(radians)

    def step(self, action: np.ndarray) -> Step:
        observation, reward, fell, truncated, info = self.env.step(action)
        tilted = bool(uprightness(self) < self._least_uprightness)
        return observation, float(reward), fell or tilted, truncated, info


class GaitRewards(gym.Wrapper):
    """Pays for sheer speed, less and less over `hurry_steps`, and charges for vertical speed."""

    def __init__(self, env: gym.Env, hurry_steps: int, bounce_cost: float) -> None:
        super().__init__(env)
        self._hurry = iter(np.linspace(HURRY_REWARD, 0, hurry_steps))
        self._bounce_cost = bounce_cost
        self._body: Any = env.unwrapped
        self._height = self._body.data.xpos[1, 2:]

    def step(self, action: np.ndarray) -> Step:
        before = self._height[0]
        observation, reward, fell, truncated, info = self.env.step(action)
        bounce = self._bounce_cost * ((self._height[0] - before) / self._body.dt) ** 2
        hurry = next(self._hurry, 0)
        if hurry:
            reward = float(reward) + hurry * self.get_wrapper_attr("speed")
        return observation, float(reward) - bounce, fell, truncated, info
