"""One trial on the fast path: resume, iterate, log and checkpoint."""

import time
from dataclasses import dataclass
from typing import Any

from confoundry.method import Task
from confoundry.online import checkpoint
from confoundry.online.rllib.fast import FastPPO, fast_config
from confoundry.online.settings import PpoSettings
from confoundry.online.transitions import RewardCallback
from confoundry.policy.policy import Policy


@dataclass(frozen=True)
class Trained:
    """`cpu_seconds` counts the runners, and interrupted attempts up to their last checkpoint."""

    policy: Policy
    callback: RewardCallback | None
    cpu_seconds: float


def train(
    settings: PpoSettings, task: Task, callback: RewardCallback | None, about: dict[str, Any]
) -> Trained:
    """`settings` must be resolved. `about` is saved with the policy."""
    assert task.environment is not None
    started, earlier_seconds = time.process_time(), 0.0
    config = fast_config(settings, task.environment, task.seed)
    config.reward_callback = callback
    algorithm: FastPPO = config.build_algo(use_copy=False)

    def cpu_seconds() -> float:
        return earlier_seconds + time.process_time() - started + algorithm.runner_cpu_seconds

    try:
        if task.checkpoint is not None:
            state = checkpoint.decode(task.checkpoint)
            algorithm.resume(state)
            earlier_seconds = state["cpu_seconds"]
        saved_at = time.monotonic()
        while algorithm.steps < settings.steps:
            algorithm.train()
            task.log(algorithm.steps, algorithm.curves)
            if time.monotonic() - saved_at >= settings.checkpoint_seconds:
                state = algorithm.snapshot() | {"cpu_seconds": cpu_seconds()}
                task.save_checkpoint(checkpoint.encode(state))
                saved_at = time.monotonic()
        policy = algorithm.learner.network.as_policy(settings.greedy, about)
        return Trained(policy, algorithm.reward_callback, cpu_seconds())
    finally:
        algorithm.stop()
