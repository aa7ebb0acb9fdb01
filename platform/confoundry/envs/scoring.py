"""Scoring a policy against the random policy and the noise-free expert."""

from functools import lru_cache

import gymnasium as gym
import numpy as np

from confoundry.envs.actors import Playable, as_actor
from confoundry.envs.catalog import get_environment
from confoundry.envs.environment import Environment
from confoundry.envs.rollout import Episodes, expert_actor, random_actor, roll_out, stream_seed
from confoundry.errors import ConfoundryError


def evaluate(
    policy: Playable, environment: Environment | str, episodes: int = 50, seed: int = 0
) -> dict[str, float]:
    """Roll out `policy`, and score it.

    Args:
        policy: a `Policy`; or a function, or a model with `predict` such as scikit-learn's, from
            (B, D) observations to B actions.
        environment: an `Environment`, or a name for `get_environment`.
        episodes: how many to play.
        seed: equal seeds give equal starts, whatever the policy.

    Returns:
        Each of these that applies.

        - `return`: the mean sum of rewards of an episode.
        - `score`: 0 for a random policy and 1 for the noise-free expert, on the same seeds.
        - `mse`: the mean squared distance from the expert's noise-free action, per action entry.
        - `median_mse`: that of the median episode, since the mean is heavy-tailed.
        - `success`: the share of episodes that succeed.

    Raises:
        ConfoundryError: if an action or a reward is NaN or infinite, or an episode is endless.
    """
    return evaluate_episodes(policy, environment, episodes, seed)[0]


def evaluate_episodes(
    policy: Playable, environment: Environment | str, episodes: int, seed: int
) -> tuple[dict[str, float], dict[str, list]]:
    """What `evaluate` gives, and columns with a value for each episode."""
    if isinstance(environment, str):
        environment = get_environment(environment)
    environment.check()
    environment = environment.for_scoring()
    has_expert = environment.has_expert
    ask_expert = has_expert and isinstance(environment.spaces[1], gym.spaces.Box)
    seed = stream_seed(seed, "evaluation")
    played = roll_out(environment, as_actor(policy, environment), episodes, seed, ask_expert)
    _check_finite(played, "the policy")
    scores = {"return": played.rewards.sum() / episodes}
    columns = {
        "episode": np.arange(episodes),
        "return": played.sum_by_episode(played.rewards),
        "length": played.lengths,
    }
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
        columns["mse"] = played.sum_by_episode(squared) / played.lengths
        scores["mse"], scores["median_mse"] = squared.mean(), np.median(columns["mse"])
    if not np.isnan(played.successes).all():
        scores["success"], columns["success"] = np.nanmean(played.successes), played.successes
    table = {name: column.tolist() for name, column in columns.items()}
    for name in dict.fromkeys(name for info in played.last_infos for name in info):
        table.setdefault(name, [info.get(name) for info in played.last_infos])
    return {name: float(value) for name, value in scores.items()}, table


def _check_finite(played: Episodes, player: str) -> None:
    for noun, values in (("an action", played.chosen_actions), ("a reward", played.rewards)):
        if len(places := np.argwhere(~np.isfinite(values))):
            ends = np.cumsum(played.lengths)
            episode = np.searchsorted(ends, places[0, 0], side="right")
            step = places[0, 0] - ends[episode] + played.lengths[episode]
            raise ConfoundryError(
                f"At step {step} of evaluation episode {episode}, with {player} playing, {noun} "
                f"was {values[tuple(places[0])]}. Only finite ones can be scored."
            )


def _value(environment: Environment, played: Episodes) -> float:
    count = len(played.rewards) if environment.score_per_step else len(played.lengths)
    return float(played.rewards.sum() / count)


# A cell's methods share both anchors, and all values of `k` share the noise-free expert's.
@lru_cache(maxsize=512)
def _anchor(kind: type[Environment], options: str, expert: bool, episodes: int, seed: int) -> float:
    environment = kind.model_validate_json(options)
    actor = expert_actor(environment) if expert else random_actor
    played = roll_out(environment, actor, episodes, seed)
    _check_finite(played, "the expert" if expert else "a random policy")
    return _value(environment, played)
