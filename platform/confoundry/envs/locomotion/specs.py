"""The MuJoCo tasks of "A Unifying Framework for Causal Imitation Learning with Hidden
Confounders", appendix C.2."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from pydantic import Field, NonNegativeFloat

from confoundry.envs.environment import Environment
from confoundry.envs.noise import NoiseOptions, NoiseTarget
from confoundry.envs.wrappers import HiddenTargetSpeed, HorizonNoise

if TYPE_CHECKING:
    from confoundry.policy.policy import Policy

EXPERTS = Path(__file__).parent / "experts"
# Every noise is reset, so that all share one noise-free expert's roll-outs.
NO_NOISE = NoiseOptions().model_dump() | {
    "noise": 0.0,
    "noise_sources": "shared",
    "noise_on": "both",
}


class Locomotion(NoiseOptions, Environment):
    """The options that the MuJoCo tasks share."""

    has_expert: ClassVar[bool] = True
    task: ClassVar[str]
    task_options: ClassVar[dict[str, Any]] = {}
    expert_name: ClassVar[str]

    noise: NonNegativeFloat = 0.01
    """The standard deviation of the noise on observations. That on actions is 20 times as much."""
    noise_sources: Literal["shared", "separate"] | Annotated[int, Field(ge=1, le=100)] = "shared"
    """One source for all joints and sensors, one for each, or a mix of this many."""
    noise_on: NoiseTarget = "both"
    episode_steps: int = Field(500, ge=1, le=1_000_000)

    def body(self, render_mode: str | None = None) -> gym.Env:
        """Gymnasium's task, with no time limit and no reward."""
        import mujoco

        # HalfCheetah's model draws a warning, which MuJoCo would write into the working folder.
        mujoco.set_mju_user_warning(lambda message: None)
        body = gym.make(self.task, render_mode=render_mode, **self.task_options).unwrapped
        # The task's own reward is thrown away, and costs a fifth of a step.
        body._get_rew = lambda *_: (0.0, {})  # type: ignore[attr-defined]
        return body

    def make(self, render_mode: str | None = None) -> gym.Env:
        runner = HiddenTargetSpeed(self.body(render_mode), self.episode_steps)
        return HorizonNoise(
            runner,
            self.k,
            self.noise,
            clean_entries=[0],
            kind=self.noise_kind,
            sources=self.noise_sources,
            on=self.noise_on,
            heavy_tails=self.heavy_tails,
        )

    def expert_actions(self, envs: VectorEnv, observations: np.ndarray) -> np.ndarray:
        targets = envs.get_attr("target_speed")  # type: ignore[attr-defined]
        return self.expert().act_on_windows(expert_view(observations, targets)[:, None])

    @classmethod
    @cache
    def expert(cls) -> Policy:
        from confoundry.policy.policy import load_policy

        return load_policy(EXPERTS / cls.expert_name)

    def files(self) -> dict[str, Path]:
        return {"expert": EXPERTS / self.expert_name}

    def without_noise(self) -> Self:
        return self.model_copy(update=NO_NOISE)


def expert_view(observations: np.ndarray, targets: Any) -> np.ndarray:
    """(..., D) observations with the target speed in place of the position."""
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
