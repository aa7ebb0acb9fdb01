"""The online methods, as an experiment file names them."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, cast

from pydantic import Field

from confoundry.envs.environment import Environment
from confoundry.envs.rollout import stream_seed
from confoundry.method import Learned, Method, Task
from confoundry.online.settings import BonusSettings, CriticSettings, PpoSettings, Search
from confoundry.online.transitions import RewardCallback

if TYPE_CHECKING:
    from confoundry.online.bonus import DivergenceBonus
    from confoundry.online.rllib.training import Trained


class Ppo(PpoSettings, Method):
    """RLlib's PPO on the environment's reward alone."""

    uses_demonstrations: ClassVar[bool] = False
    unrecorded: ClassVar[frozenset[str]] = frozenset({"cpus_per_runner", "checkpoint_seconds"})
    name: ClassVar[str] = "ppo"

    def check(self, environment: Environment) -> None:
        self.resolved(environment)

    def resources(self) -> list[dict[str, float]]:
        own = {"CPU": 1.0, "GPU": 1.0} if self.device == "cuda" else {"CPU": 1.0}
        return [own, *({"CPU": self.cpus_per_runner} for _ in range(self.env_runners))]

    def total_steps(self) -> int:
        return self.steps

    def learn(self, task: Task) -> Learned:
        from confoundry.online.rllib.training import train

        assert task.environment is not None
        method = self.resolved(task.environment)
        about = {"method": self.name, "options": method.model_dump()}
        return method.outputs(train(method, task, method.reward_callback(task), about))

    def reward_callback(self, task: Task) -> RewardCallback | None:
        """Override this to pay PPO something of your own."""
        return None

    def outputs(self, trained: Trained) -> Learned:
        metrics = dict(trained.callback.metrics()) if trained.callback else {}
        # The name is an option's, so in results.csv it would pass for what was set.
        metrics.pop("bonus_weight", None)
        return Learned(trained.policy, metrics, cpu_seconds=trained.cpu_seconds)


class PpoDemos(CriticSettings, Ppo):
    """PPO on the reward plus a bonus for resembling the demonstrations as they were recorded."""

    uses_demonstrations: ClassVar[bool] = True
    name: ClassVar[str] = "ppo-demos"
    use_reward: ClassVar[bool] = True

    anneal: float = Field(0.5, gt=0)
    """The share of `steps` after which `bonus_weight: auto` has fallen to 0."""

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
    """PPO with the bonus, on demonstrations reweighted by corrective trajectory sampling."""

    name: ClassVar[str] = "ppo-cts"

    def outputs(self, trained: Trained) -> Learned:
        from confoundry.online.plot import weights_png

        learned = super().outputs(trained)
        if self.search == "none":
            return learned
        weights = cast("DivergenceBonus", trained.callback).weights
        return replace(learned, files={"weights.png": weights_png(weights)})


class PpoImitation(PpoCts):
    """PPO on the bonus alone: it imitates, and never learns from the reward."""

    name: ClassVar[str] = "ppo-imitation"
    use_reward: ClassVar[bool] = False

    search: Search = "none"
