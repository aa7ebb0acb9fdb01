"""The MuJoCo tasks of "A Unifying Framework for Causal Imitation Learning with Hidden
Confounders", appendix C.2."""

import math
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import TransformObservation
from pydantic import Field, NonNegativeFloat

from confoundry.envs.environment import Environment
from confoundry.envs.locomotion.coaching import GaitRewards, TiltLimit
from confoundry.envs.wrappers import ACTION_GAIN, HiddenTargetSpeed, HorizonNoise

if TYPE_CHECKING:
    from confoundry.policy.policy import Policy

EXPERTS = Path(__file__).parent / "experts"


class Locomotion(Environment):
    task: ClassVar[str]
    task_options: ClassVar[dict[str, Any]] = {}
    expert_name: ClassVar[str]

    k: int = Field(1, ge=1, le=1000)
    noise: NonNegativeFloat = 0.01
    """The standard deviation of the noise on observations. That on actions is 20 times as much."""
    episode_steps: int = Field(500, ge=1, le=1_000_000)
    expert_view: bool = False
    """Observe the target speed in place of the position, as an expert does."""
    healthy_reward: NonNegativeFloat = 1.0
    control_cost: NonNegativeFloat = 0.1
    charge_falls: bool = True
    """A fall pays for the steps that are left, so that ending early never helps the score."""
    hurry_steps: int = Field(0, ge=0, le=10_000_000)
    """For training an expert: also pay for sheer speed, less and less over each copy's first steps.
    Asked for 1 m/s from the start, Hopper learns to fall slowly and never to hop."""
    bounce_cost: NonNegativeFloat = 0.0
    """For training an expert: charge this times the square of the torso's vertical speed.
    Hopper then takes low hops, and spends less time in the air, where it can hardly steer."""
    max_tilt: float | None = Field(None, gt=0, le=math.pi)
    """For training an expert: a torso that tilts further, in radians, has fallen.
    Otherwise HalfCheetah may learn to walk on its nose, or end on its back."""
    separate_noises: bool = False
    """For training an expert: draw the noise on observations apart from that on actions. Otherwise
    it learns to cancel the second by reading the first, which no log can teach an imitator."""

    @property
    def has_expert(self) -> bool:  # type: ignore[override]
        return not self.expert_view

    def make(self, render_mode: str | None = None) -> gym.Env:
        import mujoco

        # HalfCheetah's model draws a warning, which MuJoCo would write into the working folder.
        mujoco.set_mju_user_warning(lambda message: None)
        body = gym.make(self.task, render_mode=render_mode, **self.task_options).unwrapped
        # The task's own reward is thrown away, and costs a fifth of a step.
        body._get_rew = lambda *_: (0.0, {})  # type: ignore[attr-defined]
        if self.max_tilt:
            body = TiltLimit(body, self.max_tilt)
        runner = HiddenTargetSpeed(
            body, self.episode_steps, self.healthy_reward, self.control_cost, self.charge_falls
        )
        env: gym.Env = runner
        if self.separate_noises:
            every_entry = range(gym.spaces.flatdim(env.observation_space))
            env = HorizonNoise(env, self.k, self.noise, clean_entries=every_entry)
        gain = 0 if self.separate_noises else ACTION_GAIN
        env = HorizonNoise(env, self.k, self.noise, gain, clean_entries=[0])
        if self.hurry_steps or self.bounce_cost:
            env = GaitRewards(env, self.hurry_steps, self.bounce_cost)
        if not self.expert_view:
            return env
        return TransformObservation(
            env, lambda seen: _expert_view(seen, runner.target_speed), env.observation_space
        )

    def expert_actions(self, envs: VectorEnv, observations: np.ndarray) -> np.ndarray:
        targets = envs.get_attr("target_speed")  # type: ignore[attr-defined]
        return self.expert().act_on_windows(_expert_view(observations, targets)[:, None])

    @classmethod
    @cache
    def expert(cls) -> Policy:
        from confoundry.policy.policy import load_policy

        return load_policy(EXPERTS / cls.expert_name)

    def files(self) -> dict[str, Path]:
        return {"expert": EXPERTS / self.expert_name} if self.has_expert else {}

    def for_scoring(self) -> Self:
        return self.model_copy(update={"hurry_steps": 0})

    def without_noise(self) -> Self:
        return self.model_copy(update={"noise": 0.0, "k": 1})


def _expert_view(observations: np.ndarray, targets: Any) -> np.ndarray:
    seen = observations.copy()
    seen[..., 0] = targets
    return seen


class Hopper(Locomotion):
    """Hopper-v5 at a hidden, drifting target speed, with noise of horizon `k`."""

    task: ClassVar[str] = "Hopper-v5"
    expert_name: ClassVar[str] = "hopper"


class HalfCheetah(Locomotion):
    """HalfCheetah-v5 at a hidden, drifting target speed, with noise of horizon `k`."""

    task: ClassVar[str] = "HalfCheetah-v5"
    expert_name: ClassVar[str] = "half-cheetah"


class Ant(Locomotion):
    """Ant-v5 at a hidden, drifting target speed, with noise of horizon `k`."""

    task: ClassVar[str] = "Ant-v5"
    task_options: ClassVar[dict[str, Any]] = {"include_cfrc_ext_in_observation": False}
    expert_name: ClassVar[str] = "ant"
