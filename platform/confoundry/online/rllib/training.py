"""One trial: start or resume, iterate, validate, log and checkpoint."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from confoundry.envs.actors import Playable
from confoundry.envs.rollout import stream_seed
from confoundry.method import Task
from confoundry.online import checkpoint
from confoundry.online.cloning import Examples, clone
from confoundry.online.gradient import keep_kernels_between_runs
from confoundry.online.rllib.fast import FastPPO
from confoundry.online.rllib.sampler import Sampler
from confoundry.online.rllib.stock import StockPPO
from confoundry.online.settings import PpoSettings
from confoundry.online.start import examples_of, is_perceptron, match_strategies
from confoundry.online.strategies import Matching
from confoundry.online.transitions import RewardCallback
from confoundry.online.validation import Selection
from confoundry.online.weights import TrajectoryWeights
from confoundry.policy.policy import Policy, load_policy


@dataclass(frozen=True)
class Trained:
    """`cpu_seconds` counts the runners, and interrupted attempts up to their last checkpoint."""

    policy: Playable
    callback: RewardCallback | None
    metrics: dict[str, float | str]
    cpu_seconds: float
    checkpoint: bytes


class Training:
    """A run of PPO.

    Args:
        settings: resolved.
        task: its `checkpoint`, if any, is resumed.
        callback: gives the rewards to learn from.
        weights: those of the log's trajectories in cloning. The callback may move them.
        probe_episodes: in how many contexts to try each of the log's strategies.
        configure: edits the configuration of the stock path.
    """

    def __init__(
        self,
        settings: PpoSettings,
        task: Task,
        callback: RewardCallback | None,
        weights: TrajectoryWeights | None,
        probe_episodes: int,
        configure: Callable[[Any], Any],
    ) -> None:
        assert task.environment is not None
        self.settings, self.task, self.environment = settings, task, task.environment
        self.callback, self.weights = callback, weights
        self.probe_episodes, self.configure = probe_episodes, configure
        self.selection = Selection()
        self.examples: Examples | None = None
        self.saved: Policy | None = None
        self._validation_steps = self._validation_cost = self._copying_steps = 0
        self._seconds_offset = -time.process_time()

    def run(self) -> Trained:
        keep_kernels_between_runs()
        settings, task = self.settings, self.task
        with ExitStack() as stack:
            runners = 0 if settings.stock else settings.runners
            self.sampler = Sampler(settings, self.environment, task.seed, runners)
            stack.enter_context(closing(self.sampler))
            self.ppo = stack.enter_context(closing(self._build()))
            if task.checkpoint is None:
                self._start()
            else:
                self._resume(checkpoint.decode(task.checkpoint))
            saved_at = time.monotonic()
            while not self._finished():
                curves = self.ppo.iterate(min(1, self.steps / settings.steps))
                curves |= self.callback.metrics() if self.callback else {}
                allowed = settings.validation_share * self.steps
                if allowed and (self._finished() or self._validation_steps < allowed):
                    curves["validation_return"] = self._validate()
                task.log(self.steps, curves)
                if time.monotonic() - saved_at >= settings.checkpoint_seconds:
                    task.save_checkpoint(self._checkpoint())
                    saved_at = time.monotonic()
            final, metrics = self._checkpoint(), self._metrics()
            return Trained(self._chosen(), self.callback, metrics, self._cpu_seconds(), final)

    @property
    def steps(self) -> int:
        """All that the environment has taken, whether to learn, to probe or to validate."""
        return self.ppo.steps + self.sampler.played_steps + self._copying_steps

    def _finished(self) -> bool:
        """It leaves room for the last validation."""
        return self.ppo.steps > 0 and self.steps + self._validation_cost >= self.settings.steps

    def _build(self) -> FastPPO | StockPPO:
        settings, environment, seed = self.settings, self.environment, self.task.seed
        if settings.stock:
            return StockPPO(settings, environment, seed, self.callback, self.configure)
        if settings.start == "clone":
            assert self.task.demonstrations is not None and self.weights is not None
            hidden = environment.context_indices()
            log = self.task.demonstrations
            self.examples = Examples(log, environment, self.weights, seed, hidden)
        elif settings.start != "scratch":
            self.saved = load_policy(settings.start)
            if is_perceptron(self.saved, environment):
                networks = self.saved.graph.networks
                shape = {"hidden": networks.sizes[1:-1], "activation": networks.activation}
                settings = settings.model_copy(update=shape)
            else:
                self.examples = examples_of(self.saved, environment, seed)
                self._copying_steps = len(self.examples.log)
        return FastPPO(settings, self.sampler, seed, self.callback, self.examples)

    def _start(self) -> None:
        settings, examples, seed = self.settings, self.examples, self.task.seed
        first = self.saved
        if examples is not None:
            if self.probe_episodes:
                examples.matching = match_strategies(examples, settings, seed, self._probe)
            if examples.matching is not None:
                examples.weights.set_prior(examples.matching.importance_weights())
            first = clone(examples, settings, stream_seed(seed, "clone"))
        if first is not None:
            assert isinstance(self.ppo, FastPPO)
            self.ppo.network.adopt(first)
        if settings.validation_share:
            self._validate(self.saved)

    def _probe(self, policy: Policy) -> Any:
        return self.sampler.play(policy, self.probe_episodes, stream_seed(self.task.seed, "probe"))

    def _validate(self, saved: Policy | None = None) -> float:
        """Offer the present policy, or the saved one, which goes by no weights."""
        episodes, seed = self.settings.validation_episodes, self.task.seed
        policy = saved or self.ppo.policy()
        played = self.sampler.play(policy, episodes, stream_seed(seed, "validation"))
        self._validation_cost = int(played.lengths.sum())
        self._validation_steps += self._validation_cost
        self.selection.offer(played.returns, {} if saved else self.ppo.weights(), self.ppo.steps)
        return float(played.returns.mean())

    def _chosen(self) -> Playable:
        if self.saved and self.selection.kept is not None and not self.selection.weights:
            return self.saved
        return self.ppo.policy(self.selection.weights or None)

    def _metrics(self) -> dict[str, float | str]:
        metrics: dict[str, float | str] = {"ppo_path": self.ppo.path}
        first, kept = self.selection.first, self.selection.kept
        if first is not None and kept is not None:
            metrics |= {"start_return": first.mean(), "validation_return": kept.mean()}
            metrics |= {"validation_steps": self._validation_steps}
            metrics |= {"chosen_step": self.selection.step}
        if self.examples is not None and self.examples.matching is not None:
            metrics |= {"strategies": self.examples.matching.chances.shape[1]}
            metrics |= {"probe_steps": self.sampler.played_steps - self._validation_steps}
        return metrics

    def _cpu_seconds(self) -> float:
        return self._seconds_offset + time.process_time() + self.sampler.remote_cpu_seconds

    def _checkpoint(self) -> bytes:
        matching = self.examples and self.examples.matching
        return checkpoint.encode(
            self.ppo.get_state()
            | {
                "start": self.settings.start,
                "sampler": self.sampler.get_state(),
                "reward_callback": self.callback and self.callback.get_state(),
                "selection": vars(self.selection),
                "matching": matching and vars(matching),
                "validation": [self._validation_steps, self._validation_cost],
                "cpu_seconds": self._cpu_seconds(),
            }
        )

    def _resume(self, state: Mapping[str, Any]) -> None:
        self.ppo.set_state(state)
        self.sampler.set_state(state["sampler"])
        if self.examples is not None and state["matching"]:
            self.examples.matching = Matching(**state["matching"])
            self.examples.weights.set_prior(self.examples.matching.importance_weights())
        if self.callback is not None:
            self.callback.set_state(state["reward_callback"])
        self.selection = Selection(**state["selection"])
        self._validation_steps, self._validation_cost = state["validation"]
        self._seconds_offset += state["cpu_seconds"]
