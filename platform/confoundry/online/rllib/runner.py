"""An env runner that steps a vector of environments into flat arrays, with no connectors."""

import time
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import VectorEnv
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner

from confoundry.envs.environment import Environment
from confoundry.envs.rollout import reported, stream_seed
from confoundry.errors import ConfoundryError
from confoundry.online.actions import BoxUnits
from confoundry.online.rllib.module import FlatActorCritic
from confoundry.online.transitions import Transitions


@dataclass(frozen=True)
class Fragment:
    """One runner's part of a batch.

    Attributes:
        samples: the policy's draws, row for row.
        returns: of the episodes that ended in it.
        successes: of the same episodes; NaN where the environment reports none.
    """

    transitions: Transitions
    samples: np.ndarray
    returns: np.ndarray
    successes: np.ndarray
    cpu_seconds: float


class FastEnvRunner(EnvRunner):
    """`env_config` has `environment` and `seed`.

    Each request brings the weights, so a runner that was just replaced needs no other state.
    """

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self.environment: Environment = config.env_config["environment"]
        self.module: FlatActorCritic = config.get_rl_module_spec(spaces=self.get_spaces()).build()
        self.env: VectorEnv | None = None
        space = self.environment.spaces[1]
        self._units = BoxUnits(space) if isinstance(space, gym.spaces.Box) else None

    def _start(self, step: int) -> VectorEnv:
        # With the step in the seed, a replaced or resumed runner replays no episode.
        name = f"runner {self.worker_index} from step {step}"
        seed = self.config.env_config["seed"]
        self._rng = np.random.default_rng(stream_seed(seed, f"actions of {name}"))
        envs = self.environment.make_vector(self.config.num_envs_per_env_runner)
        self._observations = np.array(envs.reset(seed=stream_seed(seed, name))[0])
        self._returns = np.zeros(envs.num_envs)
        return envs

    @torch.inference_mode()
    def sample(self, *, weights: dict[str, np.ndarray], rounds: int, step: int) -> Fragment:
        """Step every copy `rounds` times. `step` counts the whole run's steps so far."""
        started = time.process_time()
        self.env = self.env or self._start(step)
        self.module.set_state(weights)
        layers, _, log_std = self.module.unpack(self.module.weights)
        shape = (rounds, self.env.num_envs, len(layers[-1][1]))
        if self._units is None:
            noises = self._rng.gumbel(size=shape)
        else:
            noises = self._rng.standard_normal(shape, np.float32) * log_std.exp().numpy()
        steps = []
        for noise in noises:
            standardised = self.module.observation_moments(torch.from_numpy(self._observations))
            outputs = self.module.perceptron(layers, standardised).numpy()
            steps.append(self._step(self.env, outputs + noise))
        steps[-1]["last"] = np.ones(self.env.num_envs, bool)
        # Copy by copy, so that an episode's steps are consecutive rows.
        columns = {name: np.concatenate(np.stack([s[name] for s in steps], 1)) for name in steps[0]}
        ended = columns["terminated"] | columns["truncated"]
        samples = columns.pop("samples")
        returns, successes = columns.pop("returns")[ended], columns.pop("successes")[ended]
        transitions = Transitions(**columns)
        return Fragment(transitions, samples, returns, successes, time.process_time() - started)

    def _step(self, envs: VectorEnv, noisy_outputs: np.ndarray) -> dict[str, np.ndarray]:
        if self._units is None:
            samples = noisy_outputs.argmax(axis=1)
            actions = samples + envs.single_action_space.start  # type: ignore[attr-defined]
        else:
            samples, actions = noisy_outputs, self._units.to_environment(noisy_outputs)
        before = self._observations
        observations, rewards, terminated, truncated, info = envs.step(actions.copy())
        self._observations = after = np.array(observations)
        done = terminated | truncated
        if done.any():
            after = after.copy()
            after[done] = np.stack(list(info["final_obs"][done]))
        if not (np.isfinite(after).all() and np.isfinite(rewards).all()):
            raise ConfoundryError(
                "The environment gave a missing or infinite observation or reward. Mend its step()."
            )
        returns = self._returns + rewards
        self._returns = np.where(done, 0, returns)
        # A log holds the action after any noise, so the critic must see the agent's likewise.
        applied = reported(info, "applied_action", done, actions)
        return {
            "observations": before,
            "actions": applied if self._units is None else applied.reshape(len(done), -1),
            "rewards": np.array(rewards, float),
            "next_observations": after,
            "terminated": np.array(terminated),
            "truncated": np.array(truncated),
            "last": done,
            "samples": samples,
            "returns": returns,
            "successes": reported(info, "success", done, np.full(len(done), np.nan)),
        }

    def get_spaces(self) -> dict[str, tuple[gym.Space, gym.Space]]:
        return dict.fromkeys((INPUT_ENV_SPACES, DEFAULT_MODULE_ID), self.environment.spaces)

    def assert_healthy(self) -> None:
        assert self.module is not None

    def get_state(self, *_: Any, **__: Any) -> dict[str, Any]:
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        """RLlib sends its connectors' state and the weights here; neither is needed."""

    def stop(self) -> None:
        if self.env is not None:
            self.env.close()
