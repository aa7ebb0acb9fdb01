"""PPO on stock RLlib's module, learner and env runner, with the same reward callback."""

import copy
import shutil
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import ray
import torch
from gymnasium.vector import VectorEnv
from ray.rllib.core import (
    COMPONENT_LEARNER,
    COMPONENT_OPTIMIZER,
    COMPONENT_RL_MODULE,
    DEFAULT_MODULE_ID,
)
from ray.rllib.core.columns import Columns
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, EPISODE_RETURN_MEAN
from torch import nn

from confoundry.envs.actors import Playable
from confoundry.envs.environment import Environment
from confoundry.envs.rollout import Controller, stream_seed
from confoundry.errors import ConfoundryError
from confoundry.online.networks import perceptron_policy
from confoundry.online.rllib.augmented import KL_COEFFICIENT, STEPS, AugmentedPPO
from confoundry.online.rllib.config import ppo_config
from confoundry.online.settings import PpoSettings
from confoundry.online.transitions import RewardCallback


class StockPPO:
    """It takes `FastPPO`'s place. `configure` may change anything in the `PPOConfig`."""

    path = "stock"

    def __init__(
        self,
        settings: PpoSettings,
        environment: Environment,
        seed: int,
        callback: RewardCallback | None,
        configure: Callable[[Any], Any],
    ) -> None:
        if not ray.is_initialized():
            raise ConfoundryError(
                "'stock' needs Ray. Use `confoundry run`, or call ray.init() first."
            )
        name = f"confoundry-{id(self)}"
        ray.tune.register_env(name, lambda config: environment.make())
        rate = settings.learning_rate
        model = {
            "fcnet_hiddens": settings.hidden,
            "fcnet_activation": settings.activation,
            "fcnet_kernel_initializer": "orthogonal_",
            "fcnet_kernel_initializer_kwargs": {"gain": nn.init.calculate_gain("relu")},
            "fcnet_bias_initializer": "zeros_",
            "free_log_std": bool(environment.spaces[1].shape),
        }
        config = (
            ppo_config(settings)
            .environment(name)
            .env_runners(
                num_env_runners=settings.runners,
                num_envs_per_env_runner=settings.copies // max(1, settings.runners),
                num_cpus_per_env_runner=settings.cpus_per_runner,
                sample_timeout_s=None,
            )
            .learners(num_gpus_per_learner=int(settings.device == "cuda"))
            .rl_module(model_config=model)
            .training(lr=[[0, rate], [settings.steps, 0.0]] if settings.decay else rate)
            .debugging(seed=stream_seed(seed, "stock"), log_sys_usage=False)
        )
        changed = configure(config.copy(copy_frozen=False))
        self.is_plain = changed is None
        self.settings, self.space, self.steps = settings, environment.spaces[1], 0
        self.algorithm: AugmentedPPO = (changed or config).build_algo()
        self.algorithm.reward_callback = callback
        self._start_the_policy_head()

    def _start_the_policy_head(self) -> None:
        """As on the fast path: outputs near 0, and `log_std`. RLlib has an option for neither."""
        weights = self.weights()
        for name, values in weights.items():
            if name == "pi.log_std":
                values.fill(self.settings.log_std)
            elif name.startswith("pi.net.") and self.is_plain:
                values *= 0.01
        self.algorithm.learner_group.set_weights({DEFAULT_MODULE_ID: weights})
        self.algorithm.share_weights()

    def iterate(self, share_done: float) -> dict[str, float]:
        result = self.algorithm.train()
        self.steps += self.settings.batch_size
        return {
            "return": result[ENV_RUNNER_RESULTS].get(EPISODE_RETURN_MEAN, np.nan),
            "steps_per_second": self.settings.batch_size / result["time_this_iter_s"],
        }

    def weights(self) -> dict[str, np.ndarray]:
        return copy.deepcopy(self.algorithm.learner_group.get_weights()[DEFAULT_MODULE_ID])

    def policy(self, weights: Mapping[str, np.ndarray] | None = None) -> Playable:
        """A `Policy` if the configuration is ours; else an actor, which is scored but not saved."""
        algorithm = self.algorithm
        module = algorithm.config.get_rl_module_spec(spaces=algorithm.spaces).build()
        module.set_state(weights or self.weights())
        if not self.is_plain:
            return lambda envs, seed: _controller(algorithm, module, envs, self.settings.greedy)
        parts = [*module.encoder.actor_encoder.modules(), *module.pi.modules()]
        layers = [(part.weight.T, part.bias) for part in parts if isinstance(part, nn.Linear)]
        return perceptron_policy(self.space, layers, self.settings.activation, self.settings.greedy)

    def get_state(self) -> dict[str, Any]:
        parts = [f"{COMPONENT_LEARNER}/{p}" for p in (COMPONENT_RL_MODULE, COMPONENT_OPTIMIZER)]
        coefficient = self.algorithm.added_state()[KL_COEFFICIENT]
        state = self.algorithm.learner_group.get_state(parts)
        return state | {"steps": self.steps, KL_COEFFICIENT: coefficient}

    def set_state(self, state: Mapping[str, Any]) -> None:
        algorithm, self.steps = self.algorithm, state["steps"]
        algorithm.learner_group.set_state({COMPONENT_LEARNER: state[COMPONENT_LEARNER]})
        algorithm.set_added_state({KL_COEFFICIENT: state[KL_COEFFICIENT], STEPS: self.steps})
        algorithm.share_weights()

    def close(self) -> None:
        self.algorithm.stop()
        # RLlib makes an empty folder in the user's home for every algorithm.
        shutil.rmtree(self.algorithm.logdir, ignore_errors=True)


def _controller(algorithm: AugmentedPPO, module: Any, envs: VectorEnv, greedy: bool) -> Controller:
    """Acts through the configuration's connectors, which also carry a recurrent state."""
    to_module = algorithm.config.build_env_to_module_connector(envs)
    to_env = algorithm.config.build_module_to_env_connector(envs)
    explore = not (greedy or envs.single_action_space.shape)
    episodes = [SingleAgentEpisode() for _ in range(envs.num_envs)]
    decided: dict[str, Any] = {}

    @torch.no_grad()
    def control(observations: np.ndarray) -> np.ndarray:
        for index, episode in enumerate(episodes):
            if not decided:
                episode.add_env_reset(observations[index])
                continue
            extras = {name: column[index] for name, column in decided.items()}
            action = extras.pop(Columns.ACTIONS)
            episode.add_env_step(observations[index], action, 0.0, extra_model_outputs=extras)
        shared = {"episodes": episodes, "rl_module": module, "explore": explore, "shared_data": {}}
        forward = module.forward_exploration if explore else module.forward_inference
        decided.update(to_env(batch=forward(to_module(**shared)), **shared))
        return np.array(decided.pop(Columns.ACTIONS_FOR_ENV, decided[Columns.ACTIONS]))

    return control
