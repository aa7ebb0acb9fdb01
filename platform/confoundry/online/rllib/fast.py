"""PPO on the lean runner and the tight learner."""

import copy
import dataclasses
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from ray.rllib.core import COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from confoundry.envs.rollout import stream_seed
from confoundry.online.cloning import Examples
from confoundry.online.rllib.config import ppo_config
from confoundry.online.rllib.learner import FastLearner
from confoundry.online.rllib.module import FlatActorCritic
from confoundry.online.rllib.runner import Fragment
from confoundry.online.rllib.sampler import Sampler
from confoundry.online.settings import PpoSettings
from confoundry.online.transitions import RewardCallback, Transitions, paid_rewards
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
        self._waiting: tuple[Fragment, dict[str, np.ndarray]] | None = None
        """With `overlap`: the batch to learn from next, and the weights that sampled it."""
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
        if self.settings.overlap:
            batch, learning = self._sample_while_learning(step, share_done)
        else:
            batch = self.sampler.sample(*self.network.explorer())
            learning = self._learn(batch, None, step, share_done)
        seconds, steps = time.perf_counter() - started, batch.transitions
        return {
            **self._episode_mean("return", batch.returns),
            **self._episode_mean("success", batch.successes),
            "reward_per_step": float(steps.rewards.mean()),
            "steps_per_second": len(steps) / seconds,
            "sample_seconds": seconds - learning,
            "learn_seconds": learning,
            "healthy_runners": self.sampler.healthy_runners,
        }

    def _sample_while_learning(self, step: int, share_done: float) -> tuple[Fragment, float]:
        """Both end here, so validation and checkpoints never meet a batch under way."""
        weights, explorer, learning = self.weights(), copy.deepcopy(self.network.explorer()), 0.0
        with ThreadPoolExecutor(1) as waiter:
            # A simulator in this process stays on the thread that made it.
            ahead = waiter.submit(self.sampler.sample, *explorer) if self.sampler.runners else None
            if self._waiting is not None:
                learning = self._learn(*self._waiting, step - self.settings.batch_size, share_done)
            batch = ahead.result() if ahead else self.sampler.sample(*explorer)
        self._waiting = batch, weights
        return batch, learning

    def _learn(
        self, batch: Fragment, sampled_by: Mapping[str, Any] | None, step: int, share_done: float
    ) -> float:
        """The seconds that it took. `sampled_by` are weights, if not the present ones."""
        started, steps, behaviour = time.perf_counter(), batch.transitions, None
        if sampled_by is not None:
            earlier = copy.deepcopy(self.network)
            earlier.set_state(sampled_by)
            behaviour = earlier.log_probabilities(steps.observations, batch.samples)
        paid = dataclasses.replace(steps, rewards=paid_rewards(self.callback, steps))
        # After a step, by the environment's own reward.
        progress = batch.progress + np.column_stack([np.ones(len(steps)), steps.rewards])
        batch = dataclasses.replace(batch, transitions=paid)
        self.learner.learn(self.learner.prepare(batch, progress, behaviour), step, share_done)
        return time.perf_counter() - started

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
            "waiting": self._waiting and [dataclasses.asdict(self._waiting[0]), self._waiting[1]],
            "learner": self.learner.get_state([COMPONENT_RL_MODULE]),
            "adam": {
                name: part.numpy(force=True) for name, part in self.learner.adam_state.items()
            },
            "recent": {name: list(values) for name, values in self._recent.items()},
            "kl_coefficient": self.learner.kl_coefficient.item(),
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.learner.set_state(state["learner"])
        for name, part in self.learner.adam_state.items():
            part.copy_(torch.tensor(state["adam"][name]))
        self.learner.kl_coefficient.fill_(state["kl_coefficient"])
        for name, values in state["recent"].items():
            self._recent[name].extend(values)
        if waiting := state.get("waiting"):
            columns, weights = waiting
            steps = Transitions(**columns["transitions"])
            self._waiting = Fragment(**columns | {"transitions": steps}), weights

    def close(self) -> None:
        """The sampler is its owner's to close."""
