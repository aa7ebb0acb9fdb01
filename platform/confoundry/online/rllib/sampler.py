"""Sharing a trial's environment steps among env runners, with results that ignore their number."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from confoundry.envs.actors import Playable
from confoundry.envs.environment import Environment
from confoundry.errors import ConfoundryError
from confoundry.online.rllib.runner import FastEnvRunner, Fragment, Request
from confoundry.online.settings import PpoSettings, has_separate_copies
from confoundry.online.transitions import Transitions
from confoundry.online.validation import Played, play
from confoundry.policy.graph import PolicyGraph

ATTEMPTS_WITHOUT_SAMPLES = 10
PROBE_SECONDS = 0.1
ROUNDS_BETWEEN_RESTARTS, EPISODES_BETWEEN_RESTARTS = 1000, 5
"""The copies are seeded anew once both have passed, which bounds what resuming plays again."""
LONGEST_HISTORY = 250_000
EPISODES_A_CALL = 4

type Call[T] = Callable[[FastEnvRunner], T]


class Sampler:
    """Steps the environments in this process, or on `runners` Ray actors.

    Attributes:
        steps: those taken by `sample`.
        played_steps: those taken by `play`.
        remote_cpu_seconds: spent by the actors.
    """

    def __init__(
        self, settings: PpoSettings, environment: Environment, seed: int, runners: int
    ) -> None:
        self.settings, self.environment, self.runners = settings, environment, runners
        self.steps = self.played_steps = self._restarted_at = self._longest = 0
        self._history: np.ndarray | None = np.empty(0)
        self.remote_cpu_seconds = 0.0
        config = (
            PPOConfig()
            .environment(env_config={"environment": environment, "seed": seed})
            .env_runners(
                env_runner_cls=FastEnvRunner,
                num_env_runners=runners,
                num_cpus_per_env_runner=settings.cpus_per_runner,
            )
            .fault_tolerance(restart_failed_env_runners=True)
        )
        self._local = FastEnvRunner(config=config, worker_index=0)
        if runners and not ray.is_initialized():
            raise ConfoundryError(
                "'env_runners' needs Ray. Use `confoundry run`, or call ray.init() first."
            )
        # A group would start Ray even with no actors in it.
        self.group = EnvRunnerGroup(config=config, local_env_runner=False) if runners else None

    def sample(self, graph: PolicyGraph, deviations: np.ndarray) -> Fragment:
        """Exactly one batch, by the policy in `Request`'s terms."""
        copies, history = self.settings.copies, self._history
        since = (self.steps - self._restarted_at) // copies
        if since >= max(ROUNDS_BETWEEN_RESTARTS, EPISODES_BETWEEN_RESTARTS * self._longest):
            self._restarted_at, since, history = self.steps, 0, np.empty(0)
        rounds, calls = self.settings.batch_size // copies, []
        for share in np.array_split(range(copies), max(1, self.runners)):
            request = Request(
                graph,
                deviations,
                range(share[0], share[-1] + 1),
                copies,
                rounds,
                self.steps,
                self._restarted_at,
                since,
                history[:, share] if since and history is not None else history,
            )
            calls.append(partial(FastEnvRunner.sample, request=request))
        parts = self._call(calls)
        columns = ([getattr(part, field.name) for part in parts] for field in fields(Fragment)[1:])
        transitions = Transitions.concatenate([part.transitions for part in parts])
        batch = Fragment(transitions, *map(np.concatenate, columns))
        self.steps += len(transitions)
        self._longest = max(self._longest, int(batch.progress[:, 0].max()) + 1)
        self._history = None
        if history is not None and self.steps - self._restarted_at <= LONGEST_HISTORY:
            actions = np.stack(np.split(batch.actions, copies), axis=1)
            self._history = np.concatenate([history, actions]) if since else actions
        return batch

    def play(self, policy: Playable, episodes: int, seed: int) -> Played:
        """Whole episodes, apart from those of `sample`."""
        environment = self.environment
        size = EPISODES_A_CALL if has_separate_copies(environment) else episodes

        def call(first: int, runner: FastEnvRunner) -> Played:
            return play(policy, environment, min(size, episodes - first), seed + first)

        parts = self._call([partial(call, first) for first in range(0, episodes, size)])
        played = Played(*map(np.concatenate, zip(*parts, strict=True)))
        self.played_steps += int(played.lengths.sum())
        return played

    def _call[T](self, calls: Sequence[Call[T]]) -> list[T]:
        """Survivors answer a dead runner's call, and none is timed out."""
        if self.group is None:
            return [call(self._local) for call in calls]
        answers: dict[int, T] = {}
        fruitless = 0
        while missing := [index for index in range(len(calls)) if index not in answers]:
            if self.healthy_runners < self.runners:
                self.group.probe_unhealthy_env_runners(PROBE_SECONDS + fruitless)
            pairs = list(zip(self.group.healthy_worker_ids(), missing, strict=False))
            replies = (
                self.group.foreach_env_runner(
                    [partial(_reply, calls[index], index) for _, index in pairs],
                    remote_worker_ids=[runner for runner, _ in pairs],
                )
                if pairs
                else []
            )
            fruitless = 0 if replies else fruitless + 1
            if fruitless == ATTEMPTS_WITHOUT_SAMPLES:
                raise ConfoundryError(
                    "The env runners keep dying. Run with `env_runners: 0` to see why."
                )
            time.sleep(fruitless)
            for index, answer, seconds in replies:
                if isinstance(answer, Exception):
                    raise answer
                answers[index] = answer
                self.remote_cpu_seconds += seconds
        return [answers[index] for index in range(len(calls))]

    @property
    def healthy_runners(self) -> int:
        return self.group.num_healthy_remote_workers() if self.group else 0

    def get_state(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "played_steps": self.played_steps,
            "restarted_at": self._restarted_at,
            "longest": self._longest,
            "history": self._history,
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.steps, self.played_steps = state["steps"], state["played_steps"]
        self._restarted_at, self._longest = state["restarted_at"], state["longest"]
        self._history = state["history"]

    def close(self) -> None:
        self._local.stop()
        if self.group is not None:
            self.group.stop()


def _reply[T](call: Call[T], index: int, runner: FastEnvRunner) -> tuple[int, T | Exception, float]:
    """An environment's bug must fail the trial. Raised here, RLlib would restart the runner."""
    started = time.process_time()
    try:
        return index, call(runner), time.process_time() - started
    except Exception as error:
        return index, error, 0.0
