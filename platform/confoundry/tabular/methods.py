"""The exact methods, as an experiment file names them."""

import itertools
from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from confoundry.envs.environment import Environment
from confoundry.envs.finite import ContextualMdp, FiniteEnvironment
from confoundry.errors import ConfoundryError
from confoundry.method import Learned, Method, Task
from confoundry.tabular.ambiguity import ambiguity_set, mean_policy
from confoundry.tabular.exact import frequencies, marginal, policy_of, uniform_policy, value
from confoundry.tabular.leader import follow_the_leader

CURVE_POINTS = 100


class TabularMethod(Method):
    """Works from the expert's exact frequencies, as if the log were endless."""

    uses_demonstrations: ClassVar[bool] = False

    def check(self, environment: Environment) -> None:
        _tables(environment)


def _tables(environment: Environment | None) -> ContextualMdp:
    if not isinstance(environment, FiniteEnvironment):
        raise ConfoundryError(
            "An exact method needs an environment given as tables. Use 'three-state', "
            "or a subclass of confoundry.envs.finite.FiniteEnvironment."
        )
    return environment.mdp()


def _online_and_recorded(task: Task) -> tuple[ContextualMdp, ContextualMdp]:
    assert task.environment is not None
    return _tables(task.environment), _tables(task.environment.for_demonstrations())


def _scores(mdp: ContextualMdp, policy: np.ndarray) -> dict[str, float]:
    reached, floor, ceiling = (value(mdp, p) for p in (policy, uniform_policy(mdp), mdp.expert))
    scores = {"return": reached / (1 - mdp.gamma)}
    return scores | {"score": (reached - floor) / (ceiling - floor)} if ceiling > floor else scores


def _learned(mdp: ContextualMdp, table: np.ndarray, metrics: dict[str, float]) -> Learned:
    """The table as a saved policy, with a hidden unit that fires for each context and state."""
    from confoundry.policy.policy import Policy
    from confoundry.policy.storage import PolicySpec

    contexts, states, actions = table.shape
    pairs = np.hstack([np.tile(np.eye(states), (contexts, 1)), np.eye(contexts).repeat(states, 0)])
    logits = np.log(table.clip(min=1e-30)).reshape(-1, actions).T
    spec = PolicySpec(
        observation_names=[f"obs_{index}" for index in range(states + contexts)],
        action_names=["action_0"],
        action_labels=list(range(actions)),
        stochastic=True,
    )
    layers = [(pairs, -np.ones(len(pairs))), (logits, np.zeros(actions))]
    return Learned(Policy.from_layers(spec, layers, "relu"), _scores(mdp, table) | metrics)


class FollowTheLeader(TabularMethod):
    """Exact RL on the reward less `bonus_weight` times the KL divergence from the expert."""

    bonus_weight: NonNegativeFloat = 1.0
    corrected: bool = True
    """Reweight the expert's contexts to lower the divergence."""
    steps: PositiveInt = 1000
    """Rounds of the game."""

    def total_steps(self) -> int:
        return self.steps

    def learn(self, task: Task) -> Learned:
        mdp, recorded = _online_and_recorded(task)
        rounds = follow_the_leader(mdp, recorded.contexts, self.bonus_weight, self.corrected)
        for step, latest in enumerate(itertools.islice(rounds, self.steps), 1):
            if step % max(1, self.steps // CURVE_POINTS) == 0:
                reached = _scores(mdp, latest.policy)["return"]
                task.log(step, {"return": reached, "divergence": latest.divergence})
        return _learned(mdp, latest.policy, {"divergence": latest.divergence})


class AmbiguitySet(TabularMethod):
    """Imitation without reward: the mean of all deterministic policies that fit the log."""

    delta: float = Field(0.0, ge=0, le=1)
    """How far each state-action frequency may be from the log's. Gamma - 1 covers a shift whose
    odds ratio is at most Gamma."""

    def learn(self, task: Task) -> Learned:
        mdp, recorded = _online_and_recorded(task)
        logged = marginal(recorded.contexts, frequencies(recorded, recorded.expert))
        members, distance = ambiguity_set(mdp, logged, self.delta)
        metrics = {"policies": len(members), "divergence": distance}
        worst = _scores(mdp, min(map(policy_of, members), key=lambda policy: value(mdp, policy)))
        metrics |= {f"worst_{name}": number for name, number in worst.items()}
        return _learned(mdp, mean_policy(members), metrics)
