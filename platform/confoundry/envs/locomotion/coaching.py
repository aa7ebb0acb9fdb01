"""Shaping that leads an expert in training to a good gait. No imitator is scored under it."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from confoundry.envs.wrappers import Step

HURRY_REWARD = 3.0


class TiltLimit(gym.Wrapper):
    """A torso that tilts further than `radians` has fallen."""

    def __init__(self, env: gym.Env, radians: float) -> None:
        super().__init__(env)
        body: Any = env.unwrapped
        # A view of the rotation's last entry: the cosine of the torso's tilt.
        self._uprightness = body.data.xmat[1, -1:]
        self._least_uprightness = math.cos(radians)

    def step(self, action: np.ndarray) -> Step:
        observation, reward, fell, truncated, info = self.env.step(action)
        tilted = bool(self._uprightness[0] < self._least_uprightness)
        return observation, float(reward), fell or tilted, truncated, info


class GaitRewards(gym.Wrapper):
    """Pays for sheer speed, less and less over `hurry_steps`, and charges for vertical speed."""

    def __init__(self, env: gym.Env, hurry_steps: int, bounce_cost: float) -> None:
        super().__init__(env)
        self._hurry = iter(np.linspace(HURRY_REWARD, 0, hurry_steps))
        self._bounce_cost = bounce_cost
        body: Any = env.unwrapped
        self._height, self._step_seconds = body.data.xpos[1, 2:], body.dt

    def step(self, action: np.ndarray) -> Step:
        before = self._height[0]
        observation, reward, fell, truncated, info = self.env.step(action)
        bounce = self._bounce_cost * ((self._height[0] - before) / self._step_seconds) ** 2
        hurry = next(self._hurry, 0)
        if hurry:
            reward = float(reward) + hurry * self.get_wrapper_attr("speed")
        return observation, float(reward) - bounce, fell, truncated, info
