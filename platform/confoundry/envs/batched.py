"""The base of small discrete-action worlds whose copies step together as arrays."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from confoundry.envs.environment import Environment

CELL_PIXELS = 16


class BatchedWorld(VectorEnv, ABC):
    """Copies that share one random generator, and reset in the step that ends an episode.

    An episode succeeds if its last reward is positive.
    """

    def __init__(self, count: int, observation_size: int, actions: int, step_limit: float) -> None:
        self.num_envs, self.step_limit = count, step_limit
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        shape = (observation_size,)
        self.single_observation_space = gym.spaces.Box(-np.inf, np.inf, shape, np.float32)
        self.single_action_space = gym.spaces.Discrete(actions)
        self.observation_space = batch_space(self.single_observation_space, count)
        self.action_space = batch_space(self.single_action_space, count)
        self.time = np.zeros(count, int)

    @abstractmethod
    def begin(self, copies: np.ndarray) -> None:
        """Draw a context and a first state for the copies with these indices."""

    @abstractmethod
    def advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Move every copy. Returns the rewards, and which reached a terminal state."""

    @abstractmethod
    def observe(self) -> np.ndarray:
        """(copies, D) float32."""

    @abstractmethod
    def expert_actions(self) -> np.ndarray: ...

    @abstractmethod
    def picture(self) -> np.ndarray:
        """The first copy as (rows, columns, 3) colours, a pixel a cell."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.time[:] = 0
        self.begin(np.arange(self.num_envs))
        return self.observe(), {}

    def step_without_reset(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rewards, terminated = self.advance(np.asarray(actions))
        self.time += 1
        return rewards, terminated, ~terminated & (self.time >= self.step_limit)

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, dict]:
        rewards, terminated, truncated = self.step_without_reset(actions)
        done, info = terminated | truncated, {}
        if done.any():
            outcome = {"success": rewards > 0, "_success": done}
            info = {"final_obs": self.observe(), "final_info": outcome}
            info |= {"_final_obs": done, "_final_info": done}
            self.time[done] = 0
            self.begin(np.flatnonzero(done))
        return self.observe(), rewards, terminated, truncated, info


class OneCopy(gym.Env):
    """A `BatchedWorld` of one, as an ordinary Gymnasium environment."""

    def __init__(self, world: BatchedWorld, render_mode: str | None = None) -> None:
        self.world, self.render_mode = world, render_mode
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 8}
        self.observation_space = world.single_observation_space
        self.action_space = world.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.world.np_random = self.np_random
        return self.world.reset()[0][0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        (reward,), (terminated,), (truncated,) = self.world.step_without_reset(np.array([action]))
        info = {"success": bool(reward > 0)} if terminated or truncated else {}
        return self.world.observe()[0], float(reward), bool(terminated), bool(truncated), info

    def expert_action(self) -> int:
        return int(self.world.expert_actions()[0])

    def render(self) -> Any:
        return self.world.picture().astype(np.uint8).repeat(CELL_PIXELS, 0).repeat(CELL_PIXELS, 1)


class BatchedEnvironment(Environment):
    """An environment whose `make_vector` gives a `BatchedWorld`."""

    has_expert: ClassVar[bool] = True

    @abstractmethod
    def make_vector(self, count: int) -> BatchedWorld: ...

    def make(self, render_mode: str | None = None) -> gym.Env:
        return OneCopy(self.make_vector(1), render_mode)

    def expert_actions(self, envs: VectorEnv, observations: np.ndarray) -> np.ndarray:
        assert isinstance(envs, BatchedWorld)
        return envs.expert_actions()
