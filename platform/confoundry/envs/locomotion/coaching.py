"""Where the shipped experts were trained. No imitator is scored here."""

import math
from typing import Any, Literal, Self

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformObservation
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from confoundry.envs.environment import Environment
from confoundry.envs.locomotion.specs import Ant, HalfCheetah, Hopper, expert_view
from confoundry.envs.wrappers import HiddenTargetSpeed, HorizonNoise, Step

HURRY_REWARD = 3.0
BODIES = {body.expert_name: body for body in (Hopper, HalfCheetah, Ant)}


class Coaching(Environment):
    """A locomotion task that shows the target speed, and is shaped toward a good gait.

    The noise on observations is drawn apart from that on actions. Otherwise an expert learns to
    cancel the second by reading the first, which no log can teach an imitator.
    """

    body: Literal["hopper", "half-cheetah", "ant"]
    k: PositiveInt = 1
    noise: NonNegativeFloat = 0.01
    healthy_reward: NonNegativeFloat = 1.0
    """Falls cost nothing more, so this must make every upright step pay."""
    control_cost: NonNegativeFloat = 0.1
    hurry_steps: NonNegativeInt = 0
    """Also pay for sheer speed, less and less over each copy's first steps.
    Asked for 1 m/s from the start, Hopper learns to fall slowly and never to hop."""
    bounce_cost: NonNegativeFloat = 0.0
    """Charge this times the square of the torso's vertical speed.
    Hopper then takes low hops, and spends less time in the air, where it can hardly steer."""
    max_tilt: float | None = Field(None, gt=0, le=math.pi)
    """A torso that tilts further, in radians, has fallen.
    Otherwise HalfCheetah may learn to walk on its nose, or end on its back."""

    def make(self, render_mode: str | None = None) -> gym.Env:
        body = BODIES[self.body]().body(render_mode)
        runner = HiddenTargetSpeed(
            TiltLimit(body, self.max_tilt) if self.max_tilt else body,
            healthy_reward=self.healthy_reward,
            control_cost=self.control_cost,
            charge_falls=False,
        )
        every_entry = range(gym.spaces.flatdim(runner.observation_space))
        env: gym.Env = HorizonNoise(runner, self.k, self.noise, clean_entries=every_entry)
        env = HorizonNoise(env, self.k, self.noise, action_gain=0, clean_entries=[0])
        env = GaitRewards(env, self.hurry_steps, self.bounce_cost)
        return TransformObservation(
            env, lambda seen: expert_view(seen, runner.target_speed), env.observation_space
        )

    def for_scoring(self) -> Self:
        return self.model_copy(update={"hurry_steps": 0})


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
