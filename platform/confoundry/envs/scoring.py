"""Scoring a policy against the random policy and the noise-free expert."""

from functools import lru_cache
from typing import TYPE_CHECKING

import gymnasium as gym
import numpy as np

from confoundry.envs.catalog import get_environment
from confoundry.envs.environment import Environment
from confoundry.envs.rollout import (
    Actor,
    Controller,
    Episodes,
    expert_actor,
    random_actor,
    roll_out,
    stream_seed,
)
from confoundry.errors import ConfoundryError

if TYPE_CHECKING:
    from confoundry.policy.policy import Policy


def evaluate(
    policy: Policy | Actor, environment: Environment | str, episodes: int = 50, seed: int = 0
) -> dict[str, float]:
    """Roll out `policy`, and give each of these that applies.

    - `return`: the mean sum of rewards of an episode.
    - `score`: 0 for a random policy and 1 for the noise-free expert, on the same seeds.
    - `mse`: the mean squared distance from the expert's noise-free action, per action entry.
    - `median_mse`: that of the median episode, since the mean is heavy-tailed.
    - `success`: the share of episodes that succeed.
    """
    if isinstance(environment, str):
        environment = get_environment(environment)
    environment.check()
    environment = environment.for_scoring()
    has_expert = environment.has_expert
    ask_expert = has_expert and isinstance(environment.spaces[1], gym.spaces.Box)
    seed = stream_seed(seed, "evaluation")
    played = roll_out(environment, as_actor(policy, environment), episodes, seed, ask_expert)
    scores = {"return": played.rewards.sum() / episodes}
    if has_expert:
        floor, ceiling = (
            _anchor(type(one), one.model_dump_json(), expert, episodes, seed)
            for one, expert in ((environment, False), (environment.without_noise(), True))
        )
        if ceiling > floor:
            scores["score"] = (_value(environment, played) - floor) / (ceiling - floor)
    if ask_expert:
        errors = played.chosen_actions - played.expert_actions
        squared = np.square(errors, dtype=float).reshape(len(errors), -1).mean(axis=1)
        scores["mse"] = squared.mean()
        scores["median_mse"] = np.median(played.sum_by_episode(squared) / played.lengths)
    if not np.isnan(played.successes).all():
        scores["success"] = np.nanmean(played.successes)
    return {name: float(value) for name, value in scores.items()}


def _value(environment: Environment, played: Episodes) -> float:
    count = len(played.rewards) if environment.score_per_step else len(played.lengths)
    return float(played.rewards.sum() / count)


# A cell's methods share both anchors, and all values of `k` share the noise-free expert's.
@lru_cache(maxsize=512)
def _anchor(kind: type[Environment], options: str, expert: bool, episodes: int, seed: int) -> float:
    environment = kind.model_validate_json(options)
    actor = expert_actor(environment) if expert else random_actor
    return _value(environment, roll_out(environment, actor, episodes, seed))


def as_actor(policy: Policy | Actor, environment: Environment) -> Actor:
    """Fit a policy to an environment. One that was learned from a log is not shown the context."""
    if callable(policy):
        return policy
    observation_space, action_space = environment.spaces
    whole = gym.spaces.flatdim(observation_space)
    inputs = len(policy.spec.observation_names)
    if inputs not in (whole, whole - len(environment.context_indices())):
        raise ConfoundryError(
            f"The policy takes {inputs} observation entries, but the environment gives {whole}. "
            "Evaluate it on the environment that its log came from."
        )
    labels = policy.spec.action_labels
    if isinstance(action_space, gym.spaces.Discrete):
        fits = labels is not None and all(label in action_space for label in labels)
    else:
        fits = labels is None and len(policy.spec.action_names) == gym.spaces.flatdim(action_space)
    if not fits:
        raise ConfoundryError(
            f"The policy's actions are {', '.join(map(str, labels or policy.spec.action_names))}, "
            f"but the environment takes {action_space}."
        )

    def start(envs: object, seed: int) -> Controller:
        policy.reset(seed)
        if inputs == whole:
            return lambda observations: policy.act(observations, warn=False)
        return lambda observations: policy.act(environment.visible(observations), warn=False)

    return start
