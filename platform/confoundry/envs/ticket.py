"""Ticket pricing, from "A Unifying Framework for Causal Imitation Learning with Hidden
Confounders", equations 30 to 36."""

from typing import Any, ClassVar, Literal

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from pydantic import Field

from confoundry.envs.environment import Environment
from confoundry.envs.noise import horizon_draw, moving_average

DEMAND_HORIZON = 30
ACTION_NOISE_GAIN = 10


class Ticket(Environment):
    """Ticket pricing with hidden demand and cost noise of horizon `k`.

    s_t = sign(s_{t-1}) u_t - e_t. The expert plays clip(-s_t / u_t), and the log holds that plus
    10 e_t. The reward, -(s_t + u_t clip(a_t))^2, is that of the action before noise.
    """

    has_expert: ClassVar[bool] = True

    k: int = Field(1, ge=1, le=1000)
    variant: Literal["paper", "released"] = "paper"
    """`released` is the authors' code: s_t = sign(s_{t-1}) u_{t-1} + e_t."""
    noise: float = Field(0.1, ge=0)
    """The standard deviation of e_t."""
    episode_steps: int = Field(500, ge=1, le=1_000_000)

    def make(self, render_mode: str | None = None) -> gym.Env:
        return TicketEnv(self)

    def make_vector(self, count: int) -> VectorEnv:
        return TicketVectorEnv(self, count)

    def expert_actions(self, envs: VectorEnv, observations: np.ndarray) -> np.ndarray:
        assert isinstance(envs, TicketVectorEnv)
        return envs.expert_actions()

    def without_noise(self) -> Ticket:
        return self.model_copy(update={"noise": 0.0})


class TicketVectorEnv(VectorEnv):
    """Copies that run in step. Actions do not move the state, so a reset draws whole episodes."""

    def __init__(self, options: Ticket, count: int) -> None:
        self.options = options
        self.num_envs = count
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)
        self.single_action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, count)
        self.action_space = batch_space(self.single_action_space, count)
        self.generators = [np.random.default_rng() for _ in range(count)]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        if seed is not None:
            self.generators = [np.random.default_rng(seed + copy) for copy in range(self.num_envs)]
        demand, self._cost = np.stack([self._draw(rng) for rng in self.generators], axis=-1)
        self._demand = demand[1:]
        driver, sign = (demand[1:], -1) if self.options.variant == "paper" else (demand[:-1], 1)
        self._states = np.empty(self._demand.shape)
        state = np.ones(self.num_envs)
        for time in range(len(driver)):
            state = self._states[time] = np.sign(state) * driver[time] + sign * self._cost[time]
        self._time = 0
        return self._observe(), {}

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        steps, k = self.options.episode_steps + 1, self.options.k
        demand = moving_average(rng.uniform(-1, 1, steps + DEMAND_HORIZON), DEMAND_HORIZON)
        cost = moving_average(horizon_draw(rng, self.options.noise, k)(steps + k), k)
        return np.stack([demand, cost])

    def _observe(self) -> np.ndarray:
        return self._states[self._time, :, None].astype(np.float32)

    def expert_actions(self) -> np.ndarray:
        ratio = self._states[self._time] / self._demand[self._time]
        return np.clip(-ratio, -1, 1)[:, None].astype(np.float32)

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, dict]:
        prices = np.clip(np.reshape(actions, self.num_envs), -1, 1)
        rewards = -np.square(self._states[self._time] + self._demand[self._time] * prices)
        applied = prices + ACTION_NOISE_GAIN * self._cost[self._time]
        info: dict[str, Any] = {"applied_action": applied[:, None]}
        self._time += 1
        truncated = np.full(self.num_envs, self._time == self.options.episode_steps)
        if truncated[0]:
            info |= {"final_obs": self._observe(), "_final_obs": truncated}
            self.reset()
        return self._observe(), rewards, np.zeros(self.num_envs, bool), truncated, info


class TicketEnv(gym.Env):
    """One copy of `TicketVectorEnv`."""

    def __init__(self, options: Ticket | None = None) -> None:
        self._copy = TicketVectorEnv(options or Ticket(), 1)
        self.observation_space = self._copy.single_observation_space
        self.action_space = self._copy.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._copy.generators = [self.np_random]
        return self._copy.reset()[0][0], {}

    def expert_action(self) -> np.ndarray:
        return self._copy.expert_actions()[0]

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        observations, rewards, _, truncated, info = self._copy.step(action)
        observation = info.get("final_obs", observations)[0]
        applied = {"applied_action": info["applied_action"][0]}
        return observation, float(rewards[0]), False, bool(truncated[0]), applied
