"""PPO on the lean runner and the tight learner."""

import dataclasses
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.rllib.core import COMPONENT_OPTIMIZER, COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from confoundry.envs.rollout import stream_seed
from confoundry.online.cloning import Examples
from confoundry.online.rllib.config import ppo_config
from confoundry.online.rllib.learner import FastLearner
from confoundry.online.rllib.module import FlatActorCritic
from confoundry.online.rllib.sampler import Sampler
from confoundry.online.settings import PpoSettings
from confoundry.online.transitions import RewardCallback, paid_rewards
from confoundry.policy.policy import Policy

RECENT_EPISODES = 20
"""A curve's point averages the episodes that ended in its batch, or else this many."""


class FastPPO:
    """RLlib's PPO learner and env runner group, without an `Algorithm`, which always starts Ray.

    Args:
        settings: resolved.
        sampler: takes the steps.
        seed: of the first weights and the minibatches.
        callback: gives the rewards to learn from.
        examples: those of the cloning term, if there is one.
    """

    def __init__(
        self,
        settings: PpoSettings,
        sampler: Sampler,
        seed: int,
        callback: RewardCallback | None = None,
        examples: Examples | None = None,
    ) -> None:
        self.settings, self.sampler, self.callback = settings, sampler, callback
        model = settings.model_dump(
            include={"hidden", "activation", "log_std", "value_sees_progress"}
        ) | {"seed": stream_seed(seed, "networks")}
        config = (
            ppo_config(settings)
            .rl_module(rl_module_spec=RLModuleSpec(FlatActorCritic, model_config=model))
            .learners(
                learner_class=FastLearner, learner_config_dict={"settings": settings, "seed": seed}
            )
        )
        spaces = {DEFAULT_MODULE_ID: sampler.environment.spaces}
        self.learner: FastLearner = config.build_learner(spaces=spaces)
        self.learner.examples = examples
        self.network = self.learner.network
        self._recent = {
            name: deque[float](maxlen=RECENT_EPISODES) for name in ("return", "success")
        }

    @property
    def steps(self) -> int:
        return self.sampler.steps

    @property
    def path(self) -> str:
        return self.learner.path

    def iterate(self, share_done: float) -> dict[str, float]:
        """Sample a batch, learn from it, and give the curves' values."""
        started, step = time.perf_counter(), self.steps
        batch = self.sampler.sample(*self.network.explorer())
        sampled, steps = time.perf_counter(), batch.transitions
        paid = dataclasses.replace(steps, rewards=paid_rewards(self.callback, steps))
        # After a step, by the environment's own reward.
        progress = batch.progress + np.column_stack([np.ones(len(steps)), steps.rewards])
        self.learner.learn(dataclasses.replace(batch, transitions=paid), progress, step, share_done)
        finished = time.perf_counter()
        return {
            **self._episode_mean("return", batch.returns),
            **self._episode_mean("success", batch.successes),
            "reward_per_step": float(steps.rewards.mean()),
            "steps_per_second": len(steps) / (finished - started),
            "sample_seconds": sampled - started,
            "learn_seconds": finished - sampled,
            "healthy_runners": self.sampler.healthy_runners,
        }

    def _episode_mean(self, name: str, values: np.ndarray) -> dict[str, float]:
        values = values[~np.isnan(values)]
        recent = self._recent[name]
        recent.extend(values)
        if not recent:
            return {}
        return {name: float(np.mean(values if len(values) > len(recent) else recent))}

    def weights(self) -> dict[str, np.ndarray]:
        return self.network.get_state()

    def policy(self, weights: Mapping[str, np.ndarray] | None = None) -> Policy:
        """The present policy, after going back to `weights` if they are given."""
        if weights is not None:
            self.network.set_state(weights)
        return self.network.as_policy(self.settings.greedy)

    def get_state(self) -> dict[str, Any]:
        return {
            "learner": self.learner.get_state([COMPONENT_RL_MODULE, COMPONENT_OPTIMIZER]),
            "recent": {name: list(values) for name, values in self._recent.items()},
            "kl_coefficient": self.learner.kl_coefficient.item(),
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.learner.set_state(state["learner"])
        self.learner.kl_coefficient.fill_(state["kl_coefficient"])
        for name, values in state["recent"].items():
            self._recent[name].extend(values)

    def close(self) -> None:
        """The sampler is its owner's to close."""
