"""Random feedback systems with known experts, for testing estimators and diagnostics."""

from typing import Any, ClassVar, Literal

import gymnasium as gym
import numpy as np
from pydantic import Field, NonNegativeInt

from confoundry.envs.environment import Environment
from confoundry.envs.noise import NoiseOptions, noise_process, unit_draws

BURN_IN = 50


class Synthetic(NoiseOptions, Environment):
    """A random stable system with a known expert; `system` draws its sizes and parameters.

    s_t = A s_{t-1} + B a_{t-1} + C e_t + G u_t + w_t, and a_t = expert(s_t, u_t) + D e_t.
    The noise e has the time scale `k`, w is white, and the context u drifts slowly. The reward is
    minus the squared distance from the expert's action.
    """

    has_expert: ClassVar[bool] = True

    system: NonNegativeInt = 0
    k: int = Field(5, ge=1, le=1000)
    confounding: Literal["state", "sensors", "action", "none"] = "state"
    """Whether e also moves the state directly, or its readings, or only the action. With `none`,
    e is independent of the state: it is white (k=1), or it touches only the log."""
    noise_sources: Literal["shared", "separate"] | None = None
    """One source for all actions, or one for each. By default `system` draws that."""
    states: int | None = Field(None, ge=1, le=2000)
    """By default `system` draws 1 to 6."""
    strong_feedback: bool = False
    """The plant alone is barely stable or unstable, and the expert undoes most of each error."""
    redundant_columns: int = Field(0, ge=0, le=2000)
    """Observe this many more columns: in turn a constant, and a copy of a state."""
    action_limit: float = Field(50.0, gt=0)
    """The actuator saturates here, and the log holds the clipped action."""
    context: bool = False
    """Whether the expert acts on a hidden context."""
    raw_units: bool = False
    """Give each column its own offset and a scale between 0.001 and 10,000."""
    noise: float = Field(1.0, ge=0)
    """Scales e."""
    episode_steps: int = Field(500, ge=1, le=10_000_000)

    def make(self, render_mode: str | None = None) -> gym.Env:
        return SyntheticEnv(self)

    def without_noise(self) -> Synthetic:
        return self.model_copy(update={"noise": 0.0})


class System:
    """The parameters that `Synthetic.system` draws."""

    def __init__(self, options: Synthetic) -> None:
        rng = np.random.default_rng(options.system)
        states, actions = int(rng.integers(1, 7)), int(rng.integers(1, 4))
        drawn = {None: int(rng.choice([1, actions])), "shared": 1, "separate": actions}
        states, sources = options.states or states, drawn[options.noise_sources]

        def matrix(rows: int, columns: int, size: float) -> np.ndarray:
            values = rng.normal(size=(rows, columns))
            return values * size / np.linalg.norm(values, 2)

        rotation = np.linalg.qr(np.eye(states) + matrix(states, states, rng.uniform(0, 0.8)))[0]
        self.transition = rotation * np.sign(np.diag(rotation)) * rng.uniform(0.6, 0.95, states)
        self.control = matrix(states, actions, rng.uniform(0.3, 1.0))
        regulator = np.linalg.pinv(self.control, rtol=0.3) @ self.transition
        self.gain = -rng.uniform(0.2, 0.7) * regulator + matrix(actions, states, 0.3)
        self.bend_in, self.bend_out = matrix(4, states, 1.5), matrix(actions, 4, rng.uniform(0, 1))
        while abs(np.linalg.eigvals(self.transition + self.control @ self.gain)).max() > 0.96:
            self.gain *= 0.8
        if options.strong_feedback:
            # The closed loop stays as it is, while the plant needs the expert to hold it.
            closed = self.transition + self.control @ self.gain
            self.gain = self.gain - 0.6 * regulator
            self.transition = closed - self.control @ self.gain
        self.noise_to_action = matrix(actions, sources, rng.uniform(0.2, 0.8))
        self.noise_to_state = matrix(states, sources, rng.uniform(0.2, 0.8))
        self.process_noise = float(np.exp(rng.uniform(np.log(0.1), np.log(1.0))))
        self.context_to_action = matrix(actions, 1, rng.uniform(0.3, 1.0))[:, 0]
        self.context_to_state = matrix(states, 1, rng.uniform(0, 0.4))[:, 0]
        self.context_memory = 1 - 1 / rng.uniform(30, 200)
        self.scales = 10 ** rng.uniform(-3, 4, states + actions)
        self.offsets = self.scales * rng.normal(0, 100, states + actions)

    def expert(self, state: np.ndarray, context: float) -> np.ndarray:
        bend = self.bend_out @ np.tanh(self.bend_in @ state)
        return self.gain @ state + bend + self.context_to_action * context


class SyntheticEnv(gym.Env):
    """Simulates the `System` that `options` draw, with its noise."""

    def __init__(self, options: Synthetic) -> None:
        self.options, self.system = options, System(options)
        size = len(self.system.transition)
        scales = self.system.scales if options.raw_units else np.ones_like(self.system.scales)
        self._state_scale, self._action_scale = np.split(scales, [size])
        self._state_offset, self._offset = np.split(self.system.offsets * options.raw_units, [size])
        reach, extra = options.action_limit * self._action_scale, options.redundant_columns
        self._columns = np.r_[:size, np.arange(extra) // 2 % size]
        self._varies = np.r_[np.ones(size), np.arange(extra) % 2]
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size + extra,), np.float64)
        self.action_space = gym.spaces.Box(
            self._offset - reach, self._offset + reach, dtype=np.float64
        )

    def _observe(self) -> np.ndarray:
        units = self._reading() * self._state_scale + self._state_offset
        return units[self._columns] * self._varies

    def _reading(self) -> np.ndarray:
        if self.options.confounding == "sensors":
            return self._state + self.system.noise_to_state @ self._noise
        return self._state

    def _expert(self) -> np.ndarray:
        limit = self.options.action_limit
        return self.system.expert(self._reading(), self._context).clip(-limit, limit)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        own, sources = self.options, self.system.noise_to_action.shape[1]
        rng = self.np_random.spawn(1)[0]
        process = noise_process(rng, own.noise_kind, own.k, sources, own.heavy_tails)
        self._stream = (own.noise * values for values in process)
        self._state = np.zeros(len(self.system.transition))
        self._context = self.np_random.normal() * self.options.context
        self._noise = next(self._stream)
        for _ in range(BURN_IN):
            self._move(self._expert())
        self._steps = 0
        return self._observe(), {}

    def _move(self, action: np.ndarray) -> np.ndarray:
        """Advance one step, and return the action with its noise."""
        system, rng, limit = self.system, self.np_random, self.options.action_limit
        applied = (action + system.noise_to_action @ self._noise).clip(-limit, limit)
        self._noise = next(self._stream)
        log_only = self.options.confounding == "none" and self.options.k > 1
        state = system.transition @ self._state + system.control @ (action if log_only else applied)
        state += system.process_noise * unit_draws(rng, len(state), self.options.heavy_tails)
        if self.options.confounding == "state":
            state += system.noise_to_state @ self._noise
        if self.options.context:
            memory = system.context_memory
            self._context = memory * self._context + (1 - memory**2) ** 0.5 * rng.normal()
            state += system.context_to_state * self._context
        self._state = state
        return applied

    def expert_action(self) -> np.ndarray:
        return self._expert() * self._action_scale + self._offset

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        plain = (action - self._offset) / self._action_scale
        reward = -np.square(plain - self._expert()).sum()
        info = {"applied_action": self._move(plain) * self._action_scale + self._offset}
        self._steps += 1
        truncated = self._steps == self.options.episode_steps
        return self._observe(), float(reward), False, truncated, info
