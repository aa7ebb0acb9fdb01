"""The online methods, as an experiment file names them.

They follow "On Covariate Shift of Latent Confounders in Imitation and Reinforcement Learning",
https://arxiv.org/abs/2110.06539. The agent sees a context x that the expert's log lacks.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from pydantic import NonNegativeInt

from confoundry.envs.environment import Environment
from confoundry.envs.rollout import stream_seed
from confoundry.errors import ConfoundryError
from confoundry.method import Learned, Method, Task
from confoundry.online.settings import (
    PRESETS,
    BonusSettings,
    CriticSettings,
    PpoSettings,
    Search,
    has_separate_copies,
)
from confoundry.online.transitions import RewardCallback

if TYPE_CHECKING:
    from ray.rllib.algorithms.ppo import PPOConfig

    from confoundry.online.bonus import DivergenceBonus
    from confoundry.online.rllib.training import Trained

STEPS_THAT_REPAY_RUNNERS = 100_000
"""An env runner takes about 5 s to start."""


class Ppo(PpoSettings, Method):
    """RLlib's PPO on the environment's reward alone.

    It maximises E[min(q A, clip(q, 1 - clip, 1 + clip) A)], where q is the ratio of an action's new
    probability to its old and A its advantage: "Proximal Policy Optimization Algorithms",
    https://arxiv.org/abs/1707.06347.
    """

    uses_demonstrations: ClassVar[bool] = False
    unrecorded: ClassVar[frozenset[str]] = frozenset({"cpus_per_runner", "checkpoint_seconds"})
    extendable: ClassVar[str | None] = "steps"
    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "learning_rate": {"loguniform": [5e-5, 3e-3]},
        "epochs": {"choice": [3, 6, 10]},
        "gamma": {"choice": [0.95, 0.98, 0.99]},
        "gae_lambda": {"choice": [0.9, 0.95]},
    }
    name: ClassVar[str] = "ppo"

    def default_start(self) -> str:
        clones = self.uses_demonstrations and self.preset != "paper" and not self.stock
        return "clone" if clones else "scratch"

    def default_preset(self, environment: Environment, kind: str) -> str:
        is_plain = not self.uses_demonstrations and self.start in ("auto", "scratch")
        sizes = {"batch_size", "minibatch_size", "copies", "envs_per_runner"}
        fits = not sizes & self.model_fields_set and self.runners <= PRESETS["frugal"]["copies"]
        return "frugal" if is_plain and fits and has_separate_copies(environment) else kind

    def files(self) -> dict[str, Path]:
        return {} if self.start in ("auto", "clone", "scratch") else {"start": Path(self.start)}

    def check(self, environment: Environment) -> None:
        start = self.resolved(environment).start
        if self.stock and start != "scratch":
            raise ConfoundryError("'stock' starts only from scratch. Remove it, or 'start'.")
        if self.stock and self.overlap:
            raise ConfoundryError("'stock' cannot overlap sampling. Remove it, or 'overlap'.")
        if start == "clone" and not self.uses_demonstrations:
            raise ConfoundryError(
                f"'{self.name}' reads no log to clone. Use ppo-demos, with `bonus_weight: 0`."
            )
        if self.files():
            from confoundry.envs.actors import as_actor
            from confoundry.policy.policy import load_policy

            if not Path(start).is_dir():
                raise ConfoundryError(
                    f"'start' must be clone, scratch or a policy's folder; {start} is none of them."
                )
            as_actor(load_policy(start), environment)

    def spread(self, cpus: int, environment: Environment) -> Self:
        worth_it = self.steps >= STEPS_THAT_REPAY_RUNNERS and has_separate_copies(environment)
        runners = min(cpus, self.resolved(environment).copies)
        if self.env_runners != "auto" or self.stock or runners < 2 or not worth_it:
            return self
        # Without `overlap`, the trial's own core is idle while they sample.
        share = math.floor(100 * min(1, (cpus - 1) / runners)) / 100
        return self.resolved(environment).model_copy(
            update={"env_runners": runners, "cpus_per_runner": share}
        )

    def resources(self) -> list[dict[str, float]]:
        own = {"CPU": 1.0, "GPU": 1.0} if self.device == "cuda" else {"CPU": 1.0}
        return [own, *({"CPU": self.cpus_per_runner} for _ in range(self.runners))]

    def total_steps(self) -> int:
        return self.steps

    def learn(self, task: Task) -> Learned:
        from confoundry.online import checkpoint
        from confoundry.online.rllib.training import Training
        from confoundry.online.weights import TrajectoryWeights
        from confoundry.policy.policy import Policy

        assert task.environment is not None
        self.check(task.environment)
        method = self
        if task.checkpoint is not None and checkpoint.decode(task.checkpoint)["start"] == "scratch":
            # So did every run of version 1, whatever the default is now.
            method = self.model_copy(update={"start": "scratch"})
        method = method.resolved(task.environment)
        callback = method.reward_callback(task)
        weights = getattr(callback, "weights", None)
        if task.demonstrations is not None and not isinstance(weights, TrajectoryWeights):
            weights = TrajectoryWeights(task.demonstrations.lengths)
        probes = getattr(method, "probe_episodes", 0)
        trained = Training(method, task, callback, weights, probes, method.configure).run()
        if isinstance(policy := trained.policy, Policy):
            about = {"method": self.name, "options": method.model_dump()}
            policy.spec = policy.spec.model_copy(update={"about": about})
        return method.outputs(trained)

    def reward_callback(self, task: Task) -> RewardCallback | None:
        """Override this to pay PPO something of your own."""
        return None

    def configure(self, config: PPOConfig) -> PPOConfig | None:
        """With `stock`, override this to return `config` with connectors or a model of your own."""
        return None

    def outputs(self, trained: Trained) -> Learned:
        """The trial's policy, metrics and files."""
        metrics = trained.metrics | dict(trained.callback.metrics() if trained.callback else {})
        # The name is an option's, so in results.csv it would pass for what was set.
        metrics.pop("bonus_weight", None)
        return Learned(trained.policy, metrics, {}, trained.cpu_seconds, trained.checkpoint)


class PpoDemos(CriticSettings, Ppo):
    """PPO on the reward plus a bonus for resembling the demonstrations as they were recorded.

    It is paid r + lambda (mean g - g), where the critic g(s, a) estimates the f-divergence from the
    log's state-action frequencies, and never sees x.
    """

    uses_demonstrations: ClassVar[bool] = True
    name: ClassVar[str] = "ppo-demos"
    use_reward: ClassVar[bool] = True

    def reward_callback(self, task: Task) -> DivergenceBonus:
        from confoundry.online.bonus import DivergenceBonus

        environment = task.environment
        assert environment is not None and task.demonstrations is not None
        observation_space, action_space = environment.spaces
        options = self.model_dump(include=set(BonusSettings.model_fields))
        options.setdefault("search", "none")
        return DivergenceBonus(
            task.demonstrations,
            observation_space,
            action_space,
            context=environment.context_indices(),
            features=environment.critic_features,
            use_reward=self.use_reward,
            anneal_steps=math.ceil(self.anneal * self.steps),
            gamma=self.gamma,
            seed=stream_seed(task.seed, "critic"),
            **options,
        )


class PpoCts(BonusSettings, PpoDemos):
    """PPO with the bonus, on demonstrations reweighted by corrective trajectory sampling.

    Weights w on whole trajectories minimise D(agent || log under w) + temperature KL(w || prior).
    """

    name: ClassVar[str] = "ppo-cts"

    probe_episodes: NonNegativeInt = 40
    """Where a log to be cloned holds distinct strategies, try each in this many online contexts,
    and take the prior from which suit them. 0 leaves the weights to the paper's search alone."""

    def outputs(self, trained: Trained) -> Learned:
        from confoundry.online.plot import weights_png

        learned = super().outputs(trained)
        if self.search == "none":
            return learned
        weights = cast("DivergenceBonus", trained.callback).weights
        return replace(learned, files={"weights.png": weights_png(weights)})


class PpoTrueWeights(PpoDemos):
    """A reference: `ppo-cts` with the exact importance weights, which no method may know.

    A trajectory that was recorded in the context x weighs p_online(x) / p_log(x).
    """

    name: ClassVar[str] = "ppo-true-weights"

    def check(self, environment: Environment) -> None:
        super().check(environment)
        if type(environment).context_likelihood is Environment.context_likelihood:
            raise ConfoundryError(
                "The environment does not know its distribution of contexts. Give it a "
                "`context_likelihood`, or use lane, recsim or an assistive task."
            )

    def reward_callback(self, task: Task) -> DivergenceBonus:
        bonus = super().reward_callback(task)
        bonus.weights.set_prior(true_weights(task))
        return bonus


def true_weights(task: Task) -> np.ndarray:
    """(E,) p_online(x) / p_log(x), with each context found by starting its episode again."""
    environment, log = task.environment, task.demonstrations
    assert environment is not None and log is not None
    if task.demonstration_seed is None:
        raise ConfoundryError(
            "'ppo-true-weights' needs the expert's own episodes: a file has no contexts."
        )
    source, seed = environment.for_demonstrations(), task.demonstration_seed
    firsts = source.first_observations(len(log.lengths), stream_seed(seed, "demonstrations"))
    if not np.allclose(source.visible(firsts), log.observations[log.starts]):
        raise ConfoundryError("The log's episodes do not begin as their seed says that they did.")
    contexts = firsts[:, environment.context_indices()]
    online, logged = (np.asarray(e.context_likelihood(contexts)) for e in (environment, source))
    if not online.any():
        raise ConfoundryError("No logged context can occur online. Lower 'beta', or record more.")
    return online / logged


class PpoImitation(PpoCts):
    """PPO on the bonus alone: it imitates, and never learns from the reward."""

    name: ClassVar[str] = "ppo-imitation"
    use_reward: ClassVar[bool] = False

    search: Search = "none"
    probe_episodes: NonNegativeInt = 0

    def resolved(self, environment: Environment) -> Self:
        # Validation, probing and the value network's progress would all read the reward.
        unset = {"validation_share": 0.0, "probe_episodes": 0, "value_sees_progress": False}
        unset = {name: off for name, off in unset.items() if name not in self.model_fields_set}
        return super().resolved(environment).model_copy(update=unset)
