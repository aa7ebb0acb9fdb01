"""The paper's two confounders, for any Gymnasium environment with Box spaces."""

from collections.abc import Sequence
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from confoundry.envs.noise import NoiseKind, NoiseTarget, endless_average, noise_process
from confoundry.errors import ConfoundryError

TARGET_DRAWS = (-2.0, 4.0)
TARGET_HORIZON = 30
MIN_TARGET = 0.1
"""The observed position divides by the target."""
ACTION_GAIN = 20.0

Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


def _unbounded(size: int) -> gym.spaces.Box:
    return gym.spaces.Box(-np.inf, np.inf, (size,), np.float64)


class HiddenTargetSpeed(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Pays for moving at a drifting speed, `target_speed`, that the observation lacks.

    The inner environment's `step` must report `info["x_velocity"]`. The observation gains a first
    entry, the position with each step's advance divided by the target: the only trace of it.
    The reward is `healthy_reward - (speed - target)^2 - control_cost |a|^2`. With `charge_falls`,
    a fall also pays for each step that is left, as a body lying still: -target^2.
    """

    def __init__(
        self,
        env: gym.Env,
        episode_steps: int = 500,
        healthy_reward: float = 1.0,
        control_cost: float = 0.1,
        charge_falls: bool = True,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self,
            episode_steps=episode_steps,
            healthy_reward=healthy_reward,
            control_cost=control_cost,
            charge_falls=charge_falls,
        )
        super().__init__(env)
        self.episode_steps, self.charge_falls = episode_steps, charge_falls
        self.healthy_reward, self.control_cost = healthy_reward, control_cost
        self.observation_space = _unbounded(1 + gym.spaces.flatdim(env.observation_space))
        self._step_seconds = getattr(env.unwrapped, "dt", 1.0)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        observation, _ = self.env.reset(seed=seed, options=options)
        rng = self.np_random.spawn(1)[0]
        speeds = endless_average(lambda size: rng.uniform(*TARGET_DRAWS, size), TARGET_HORIZON)
        self._targets = (max(float(speed), MIN_TARGET) for speed in speeds)
        self._position, self.speed_error, self._steps_left = 0.0, 0.0, self.episode_steps
        return self._advance(observation), {}

    def step(self, action: np.ndarray) -> Step:
        observation, _, fell, truncated, info = self.env.step(action)
        if "x_velocity" not in info:
            raise ConfoundryError("HiddenTargetSpeed needs info['x_velocity'] from each step.")
        self.speed = info["x_velocity"]
        self.speed_error = self.speed - self.target_speed
        self._position += self.speed * self._step_seconds / self.target_speed
        self._steps_left -= 1
        reward = -(self.speed_error**2) - self.control_cost * np.dot(action, action)
        if not fell:
            reward += self.healthy_reward
        elif self.charge_falls:
            reward -= sum(next(self._targets) ** 2 for _ in range(self._steps_left))
        truncated = not fell and (truncated or self._steps_left == 0)
        # Vector environments merge every key of every copy, so the inner ones are dropped.
        info = {"success": not fell} if fell or truncated else {}
        return self._advance(observation), float(reward), fell, truncated, info

    def _advance(self, observation: np.ndarray) -> np.ndarray:
        self.target_speed = next(self._targets)
        return np.concatenate(([self._position], observation))


class HorizonNoise(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds a noise e_t to the observation s_t and, times `action_gain`, to the action a_t.

    The noisy action, clipped, reaches the inner environment; unclipped, it is
    `info["applied_action"]`, which a log records.

    Args:
        k: the noise's time scale. Values of a moving average `k` steps apart are independent.
        scale: the standard deviation of e.
        clean_entries: the observation entries that get no noise.
        kind: the process; see `noise_process`.
        sources: `shared` adds one scalar everywhere, and `separate` gives each joint and sensor
            its own. A number mixes that many, by loadings that depend only on the sizes.
        on: where the noise is added.
        heavy_tails: draw from Student's t with 3 degrees of freedom.
    """

    def __init__(
        self,
        env: gym.Env,
        k: int,
        scale: float = 0.01,
        action_gain: float = ACTION_GAIN,
        clean_entries: Sequence[int] = (),
        kind: NoiseKind = "moving-average",
        sources: Literal["shared", "separate"] | int = "shared",
        on: NoiseTarget = "both",
        heavy_tails: bool = False,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self,
            k=k,
            scale=scale,
            action_gain=action_gain,
            clean_entries=clean_entries,
            kind=kind,
            sources=sources,
            on=on,
            heavy_tails=heavy_tails,
        )
        super().__init__(env)
        actions, observations = env.action_space, env.observation_space
        if not isinstance(actions, gym.spaces.Box) or len(observations.shape or ()) != 1 or k < 1:
            raise ConfoundryError("HorizonNoise needs Box actions, flat observations and k >= 1.")
        self.k, self.kind, self.heavy_tails = k, kind, heavy_tails
        self._low, self._high = actions.low, actions.high
        sensors = gym.spaces.flatdim(observations)
        self.observation_space = _unbounded(sensors)
        loadings = scale * _loadings(sources, sensors + actions.low.size)
        self._to_sensors = loadings[:sensors] * (on != "actions")
        self._to_sensors[list(clean_entries)] = 0
        self._to_actions = loadings[sensors:] * action_gain * (on != "sensors")

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        rng, sources = self.np_random.spawn(1)[0], self._to_actions.shape[1]
        self._stream = noise_process(rng, self.kind, self.k, sources, self.heavy_tails)
        return self._advance(observation), info

    def step(self, action: np.ndarray) -> Step:
        applied = action + (self._to_actions @ self._noise).reshape(self._low.shape)
        clipped = np.minimum(np.maximum(applied, self._low), self._high)
        observation, reward, terminated, truncated, info = self.env.step(clipped)
        info = info | {"applied_action": applied}
        return self._advance(observation), float(reward), terminated, truncated, info

    def _advance(self, observation: np.ndarray) -> np.ndarray:
        self._noise = next(self._stream)
        return observation + self._to_sensors @ self._noise


def _loadings(sources: Literal["shared", "separate"] | int, entries: int) -> np.ndarray:
    """(entries, sources), with rows of length 1."""
    if sources == "shared":
        return np.ones((entries, 1))
    if sources == "separate":
        return np.eye(entries)
    mixing = np.random.default_rng([entries, sources]).normal(size=(entries, sources))
    return mixing / np.linalg.norm(mixing, axis=1, keepdims=True)
