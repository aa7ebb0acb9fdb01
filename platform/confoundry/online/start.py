"""The policy that PPO starts from: a clone of the log, or a saved one."""

from collections.abc import Callable

import gymnasium as gym
import numpy as np

from confoundry.data.demonstrations import Demonstrations
from confoundry.envs.actors import as_actor
from confoundry.envs.environment import Environment
from confoundry.envs.rollout import roll_out, stream_seed
from confoundry.online.cloning import Examples, clone
from confoundry.online.settings import PpoSettings
from confoundry.online.strategies import Matching, find_strategies
from confoundry.online.validation import Played
from confoundry.online.weights import TrajectoryWeights
from confoundry.policy.policy import Policy

COPIED_EPISODES = 100


def match_strategies(
    examples: Examples, settings: PpoSettings, seed: int, play: Callable[[Policy], Played]
) -> Matching | None:
    """Clone each of the log's strategies, and `play` them all in the same online contexts."""
    if not examples.hidden or not (strategies := find_strategies(examples.trajectories())).any():
        return None
    settings = settings.model_copy(update={"greedy": True})
    probes = [
        play(clone(examples, settings, stream_seed(seed, f"strategy {index}"), strategies == index))
        for index in range(strategies.max() + 1)
    ]
    contexts = probes[0].first_observations[:, examples.hidden]
    return Matching.from_returns(strategies, contexts, np.stack([p.returns for p in probes], 1))


def is_perceptron(policy: Policy, environment: Environment) -> bool:
    """Whether PPO's network can take the policy's weights as they are."""
    networks, (observations, actions) = policy.graph.networks, environment.spaces
    labels = None
    if isinstance(actions, gym.spaces.Discrete):
        labels = list(range(actions.start, actions.start + actions.n))
    return (
        (networks.members, policy.spec.history, policy.spec.action_labels) == (1, 1, labels)
        and networks.shortcut is None
        and len(networks.layers) > 1
        and networks.sizes[0] == gym.spaces.flatdim(observations)
    )


def examples_of(policy: Policy, environment: Environment, seed: int) -> Examples:
    """The policy's own episodes, from which one of another shape than PPO's is cloned."""
    actor, seed = as_actor(policy, environment), stream_seed(seed, "copying")
    played = roll_out(environment, actor, COPIED_EPISODES, seed)
    actions = played.chosen_actions.reshape(len(played.rewards), -1).astype(float)
    log = Demonstrations(played.observations, actions, played.lengths)
    return Examples(log, environment, TrajectoryWeights(log.lengths), seed)
