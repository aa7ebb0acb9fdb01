"""Reference policies, which run like methods."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, cast

import gymnasium as gym

from confoundry.envs.environment import Environment
from confoundry.envs.rollout import expert_actor, random_actor, record_demonstrations, zero_actor
from confoundry.errors import ConfoundryError
from confoundry.imitation.estimators.bc import BcSeq
from confoundry.method import Learned, Method, Task

if TYPE_CHECKING:
    from confoundry.policy.policy import Policy


class _Reference(Method):
    uses_demonstrations: ClassVar[bool] = False
    is_reference: ClassVar[bool] = True


class Expert(_Reference):
    """The expert, with the environment's noise: the ceiling."""

    def check(self, environment: Environment) -> None:
        expert_actor(environment)

    def learn(self, task: Task) -> Learned:
        assert task.environment is not None
        return Learned(expert_actor(task.environment))


class Random(_Reference):
    """Uniformly random actions: a score of 0."""

    def learn(self, task: Task) -> Learned:
        return Learned(random_actor)


class Zero(_Reference):
    """The action 0 at every step."""

    def check(self, environment: Environment) -> None:
        space = environment.spaces[1]
        if isinstance(space, gym.spaces.Discrete) and 0 not in space:
            raise ConfoundryError(f"0 is not one of its actions, {space}.")

    def learn(self, task: Task) -> Learned:
        return Learned(zero_actor)


class Oracle(BcSeq):
    """`bc-seq` on the same episodes with noise-free labels, which no method may see."""

    needs_environment: ClassVar[bool] = True
    is_reference: ClassVar[bool] = True

    def check(self, environment: Environment) -> None:
        expert_actor(environment)

    def learn(self, task: Task) -> Learned:
        assert task.environment is not None and task.demonstrations is not None
        if task.demonstration_seed is None:
            raise ConfoundryError("'oracle' needs the expert's own episodes: a file has no labels.")
        episodes = len(task.demonstrations.lengths)
        clean = record_demonstrations(
            task.environment, episodes, task.demonstration_seed, noise_free_labels=True
        )
        learned = super().learn(replace(task, demonstrations=clean))
        cast("Policy", learned.policy).spec.about["method"] = "oracle"
        return learned
