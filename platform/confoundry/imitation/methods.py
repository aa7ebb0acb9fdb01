"""What offline methods have in common. Each of ours is a file in `estimators`.

Notation: x_t is the policy's input (the last `history` observations), a_t the logged action and
z_t the history up to t-k. The noise in a_t is independent of z_t, so E[a_t - pi(x_t) | z_t] = 0.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import gymnasium as gym
from pydantic import Field

from confoundry.errors import ConfoundryError
from confoundry.imitation.settings import Training
from confoundry.method import Learned, Log, Method, Task, discard

if TYPE_CHECKING:
    from confoundry.data.demonstrations import Demonstrations
    from confoundry.envs.environment import Environment
    from confoundry.imitation.analysis import Analysis
    from confoundry.imitation.training import Trainer
    from confoundry.policy.network import Networks
    from confoundry.policy.policy import Policy

MAX_K = 1000
NO_DISCRETE = (
    "It assumes noise that adds to a number, and these actions are discrete. "
    "Use auto, bc or bc-seq."
)


class OfflineMethod(Method):
    """Learns from a log alone. Subclass it and write `fit`, or see `NetworkMethod`."""

    needs_environment: ClassVar[bool] = False
    handles_discrete: ClassVar[bool] = False
    uses_k: ClassVar[bool] = True

    k: Annotated[int, Field(ge=1, le=MAX_K)] | Literal["estimate"] | None = None
    """The noise horizon. By default the environment's true one, where it has one. `estimate`
    reads it from the log, as `fit` does."""

    @property
    def given_k(self) -> int | None:
        """`k`, if it is a number."""
        return self.k if isinstance(self.k, int) else None

    def fit(self, demonstrations: Demonstrations, seed: int, log: Log = discard) -> Policy:
        """Learn a policy.

        Args:
            demonstrations: all that the method may see.
            seed: equal seeds must give equal policies.
            log: takes a step and the learning curves' values at it.
        """
        raise NotImplementedError(f"{type(self).__name__} must define fit().")

    def check(self, environment: Environment) -> None:
        if not self.handles_discrete and isinstance(environment.spaces[1], gym.spaces.Discrete):
            raise ConfoundryError(NO_DISCRETE)

    def learn(self, task: Task) -> Learned:
        from confoundry.imitation.analysis import estimate_k

        log, k, metrics = task.demonstrations, self.given_k, dict[str, float | str]()
        assert log is not None
        if self.uses_k:
            source = "option"
            if self.k is None and task.environment:
                k, source = task.environment.noise_horizon(), "environment"
            # A user's own `fit` gets an estimate only on request, as that takes seconds.
            if k is None and (self.k or isinstance(self, NetworkMethod)):
                k, source = estimate_k(log, task.seed), "estimate"
            metrics |= {"k_used": k, "k_source": source} if k else {}
        policy = self.model_copy(update={"k": k}).fit(log, task.seed, task.log).with_support(log)
        if estimator := policy.spec.about.get("estimator"):
            metrics["estimator"] = estimator
        return Learned(policy, metrics)


class NetworkMethod(OfflineMethod, Training):
    """A method that trains networks with the shared loop. Subclass it and write `estimate`."""

    name: ClassVar[str] = ""
    """What its saved policies call it. By default, the class's name."""
    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "learning_rate": {"loguniform": [3e-4, 3e-2]},
        "weight_decay": {"loguniform": [1e-3, 1.0]},
        "width": {"choice": [64, 128]},
    }

    def estimate(self, trainer: Trainer, k: int) -> Networks:
        """Train a policy network.

        Args:
            trainer: the training loop. Its `problem` holds the scaled log, and gives the windows
                and the instruments of any rows.
            k: the noise horizon, given or estimated.

        Returns:
            Networks from `trainer.policy_networks`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define estimate().")

    def window(self, k: int) -> int:
        """How many observations the policy sees."""
        return 1

    def analyse(self, demonstrations: Demonstrations, seed: int, log: Log = discard) -> Analysis:
        """The analysis of the log that this method and the diagnostics share."""
        from confoundry.imitation.analysis import Analysis

        return Analysis(demonstrations, seed, Training(device=self.device))

    def fit(self, demonstrations: Demonstrations, seed: int, log: Log = discard) -> Policy:
        return self.fit_analysed(self.analyse(demonstrations, seed, log), log)

    def fit_analysed(self, analysis: Analysis, log: Log = discard) -> Policy:
        """`fit`, with an analysis that the caller can use again."""
        from confoundry.imitation.training import one_thread

        name = self.name or type(self).__name__
        if analysis.log.discrete and not self.handles_discrete:
            raise ConfoundryError(f"'{name}' cannot fit this log. {NO_DISCRETE}")
        analysis.problem.rows(self.given_k or 0)
        with one_thread():
            networks, found = self.networks_for(analysis, log)
        about = {"method": name, "options": self.model_dump(), "seed": analysis.seed}
        return analysis.problem.policy(networks, about | found)

    def networks_for(self, analysis: Analysis, log: Log) -> tuple[Networks, dict[str, Any]]:
        """The trained policy network, and anything to record about it."""
        from confoundry.imitation.training import Trainer

        k = self.given_k or (analysis.k if self.uses_k else 1)
        return self.estimate(Trainer(analysis.problem.reseeded(), self, log), k), {}


class HistoryMethod(NetworkMethod):
    """A `NetworkMethod` whose policy sees several observations."""

    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **NetworkMethod.search_space,
        "history": {"choice": [1, 2, 4, 8]},
    }

    history: int | None = Field(None, ge=1, le=256)
    """How many observations the policy sees, the current one included. By default 4."""

    def window(self, k: int) -> int:
        return self.history or (k + 3 if self.preset == "paper" else 4)
