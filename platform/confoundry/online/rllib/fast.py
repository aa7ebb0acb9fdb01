"""PPO on the lean runner and the tight learner."""

import contextlib
import dataclasses
import tempfile
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import ray
import torch
from ray.rllib.core import COMPONENT_OPTIMIZER, COMPONENT_RL_MODULE
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from confoundry.envs.environment import Environment
from confoundry.envs.rollout import stream_seed
from confoundry.errors import ConfoundryError
from confoundry.online.gradient import UPDATES_THAT_REPAY_COMPILING
from confoundry.online.rllib.augmented import AugmentedPPO, AugmentedPPOConfig
from confoundry.online.rllib.learner import FastLearner, TrainingBatch
from confoundry.online.rllib.module import FlatActorCritic
from confoundry.online.rllib.runner import FastEnvRunner, Fragment
from confoundry.online.settings import PpoSettings
from confoundry.online.transitions import Transitions

RECENT_EPISODES = 20
"""A curve's point averages the episodes that ended in its batch, or else this many."""
ATTEMPTS_WITHOUT_SAMPLES = 10


def fast_config(settings: PpoSettings, environment: Environment, seed: int) -> AugmentedPPOConfig:
    """`settings` must be resolved. RLlib's own seed stays unset, as it seeds global generators."""
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise ConfoundryError("'device' is cuda, but torch finds no GPU here. Set it to cpu.")
    updates = settings.steps // settings.minibatch_size * settings.epochs
    worth_it = settings.device == "cpu" and updates >= UPDATES_THAT_REPAY_COMPILING
    rate = settings.learning_rate
    model = settings.model_dump(include={"hidden", "activation", "log_std"})
    return (
        AugmentedPPOConfig(FastPPO)
        .environment(env_config={"environment": environment, "seed": seed})
        .env_runners(
            env_runner_cls=FastEnvRunner,
            num_env_runners=settings.env_runners,
            num_envs_per_env_runner=settings.envs_per_runner,
            num_cpus_per_env_runner=settings.cpus_per_runner,
            merge_env_runner_states=False,
            broadcast_env_runner_states=False,
        )
        .fault_tolerance(restart_failed_env_runners=True)
        .rl_module(
            rl_module_spec=RLModuleSpec(
                FlatActorCritic, model_config=model | {"seed": stream_seed(seed, "networks")}
            )
        )
        .learners(
            learner_class=FastLearner,
            num_gpus_per_learner=int(settings.device == "cuda"),
            learner_config_dict={
                "compile": worth_it if settings.compile == "auto" else settings.compile,
                "normalize_observations": settings.normalize_observations,
                "seed": seed,
            },
        )
        .training(
            train_batch_size_per_learner=settings.batch_size,
            minibatch_size=settings.minibatch_size,
            num_epochs=settings.epochs,
            lr=[[0, rate], [settings.steps, 0.0]] if settings.decay else rate,
            gamma=settings.gamma,
            lambda_=settings.gae_lambda,
            clip_param=settings.clip,
            entropy_coeff=settings.entropy,
            use_kl_loss=settings.kl_coefficient > 0,
            kl_coeff=settings.kl_coefficient,
            kl_target=settings.kl_target,
            vf_loss_coeff=settings.value_coefficient,
            vf_clip_param=float("inf"),
            grad_clip=settings.max_gradient_norm,
        )
        .debugging(log_sys_usage=False)
    )


def without_starting_ray() -> contextlib.AbstractContextManager:
    """RLlib stores values for remote runners even if there are none, which would start Ray."""
    if ray.is_initialized():
        return contextlib.nullcontext()
    return mock.patch.object(ray, "put", lambda value: value)


class FastPPO(AugmentedPPO):
    """After each `train()`, `curves` holds that iteration's values."""

    def _setup_logdir(self) -> None:
        # RLlib would leave an empty folder in the user's home for every trial.
        self._logdir = tempfile.gettempdir()

    def setup(self, config: AugmentedPPOConfig) -> None:
        if self.config.num_env_runners and not ray.is_initialized():
            raise ConfoundryError(
                "'env_runners' needs Ray. Use `confoundry run`, or call ray.init() first."
            )
        with without_starting_ray():
            super().setup(config)
        self.learner: FastLearner = self.learner_group._learner
        self.steps = 0
        self.runner_cpu_seconds = 0.0
        self.curves: dict[str, float] = {}
        self._recent = {
            name: deque[float](maxlen=RECENT_EPISODES) for name in ("return", "success")
        }

    def training_step(self) -> None:
        started = time.perf_counter()
        fragments = self._sample()
        sampled = time.perf_counter()
        batch = Transitions.concatenate([fragment.transitions for fragment in fragments])
        samples = np.concatenate([fragment.samples for fragment in fragments])
        self.steps += len(batch)
        paid = dataclasses.replace(batch, rewards=self.rewards_for(batch))
        self.learn_from(self.steps, batch=TrainingBatch(paid, samples))
        finished = time.perf_counter()
        self.curves = {
            **self._episode_mean("return", [fragment.returns for fragment in fragments]),
            **self._episode_mean("success", [fragment.successes for fragment in fragments]),
            **(self.reward_callback.metrics() if self.reward_callback else {}),
            "reward_per_step": float(batch.rewards.mean()),
            "steps_per_second": len(batch) / (finished - started),
            "sample_seconds": sampled - started,
            "learn_seconds": finished - sampled,
            "healthy_runners": self.env_runner_group.num_healthy_remote_workers(),
        }

    def _episode_mean(self, name: str, parts: list[np.ndarray]) -> dict[str, float]:
        values = np.concatenate(parts)
        values = values[~np.isnan(values)]
        recent = self._recent[name]
        recent.extend(values)
        if not recent:
            return {}
        return {name: float(np.mean(values if len(values) > len(recent) else recent))}

    def _sample(self) -> list[Fragment]:
        """Exactly one batch. Survivors make up a dead runner's share, and none is timed out."""
        group, envs = self.env_runner_group, self.config.num_envs_per_env_runner
        missing = self.config.total_train_batch_size // envs
        request = {"weights": self.learner.network.get_state(), "step": self.steps}
        if not self.config.num_env_runners:
            return [self.env_runner.sample(rounds=missing, **request)]
        fragments: list[Fragment] = []
        fruitless = 0
        while missing:
            answers = self._ask(group.healthy_worker_ids()[:missing], missing, request)
            if not answers:
                fruitless += 1
                if fruitless == ATTEMPTS_WITHOUT_SAMPLES:
                    raise ConfoundryError(
                        "The env runners keep dying. Run with `env_runners: 0` to see why."
                    )
                if not self.restore_env_runners(group):
                    time.sleep(fruitless)
            for answer in answers:
                if isinstance(answer, Exception):
                    raise answer
                fragments.append(answer)
                missing -= len(answer.transitions) // envs
                self.runner_cpu_seconds += answer.cpu_seconds
        return fragments

    def _ask(self, runners: list[int], rounds: int, request: dict[str, Any]) -> list[Any]:
        if not runners:
            return []
        calls: list[Callable] = [
            partial(_sample_or_error, rounds=len(share), **request)
            for share in np.array_split(range(rounds), len(runners))
        ]
        return self.env_runner_group.foreach_env_runner(
            calls, remote_worker_ids=runners, local_env_runner=False
        )

    def snapshot(self) -> dict[str, Any]:
        """All that learning depends on, as plain arrays and numbers."""
        learner = self.learner.get_state([COMPONENT_RL_MODULE, COMPONENT_OPTIMIZER])
        recent = {name: list(values) for name, values in self._recent.items()}
        return {"learner": learner, "steps": self.steps, "recent": recent, **self.added_state()}

    def resume(self, snapshot: Mapping[str, Any]) -> None:
        self.learner.set_state(snapshot["learner"])
        self.steps = snapshot["steps"]
        for name, values in snapshot["recent"].items():
            self._recent[name].extend(values)
        self.set_added_state(snapshot)


def _sample_or_error(runner: FastEnvRunner, **request: Any) -> Fragment | Exception:
    """An environment's bug must fail the trial. Raised here, RLlib would restart the runner."""
    try:
        return runner.sample(**request)
    except Exception as error:
        return error
