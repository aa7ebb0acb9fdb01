"""Running an actor for whole episodes, many at once."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from confoundry.data.demonstrations import Demonstrations
from confoundry.envs.environment import Environment
from confoundry.errors import ConfoundryError

MAX_EPISODE_STEPS = 1_000_000

Controller = Callable[[np.ndarray], np.ndarray]
"""From a batch of observations to a batch of actions, one step after another."""
Actor = Callable[[VectorEnv, int], Controller]
"""Starts a controller on freshly reset copies, with a seed for its own draws."""


@dataclass(frozen=True)
class Episodes:
    """Roll-outs, stored flat like `Demonstrations`. `observations` hold the context too."""

    observations: np.ndarray
    chosen_actions: np.ndarray
    applied_actions: np.ndarray
    rewards: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray
    final_observations: np.ndarray
    successes: np.ndarray
    """NaN where the environment reports none."""
    expert_actions: np.ndarray
    """Empty unless asked for."""

    def sum_by_episode(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, np.cumsum(self.lengths) - self.lengths)


def expert_actor(environment: Environment) -> Actor:
    if not environment.has_expert:
        raise ConfoundryError(
            "This environment has no expert. Give a log with `demos: {path: ...}`, "
            "or name one with `expert: module:function` under `env`."
        )
    return lambda envs, seed: lambda observations: environment.expert_actions(envs, observations)


def random_actor(envs: VectorEnv, seed: int) -> Controller:
    envs.action_space.seed(seed)
    return lambda observations: envs.action_space.sample()


def zero_actor(envs: VectorEnv, seed: int) -> Controller:
    return lambda observations: np.zeros(envs.action_space.shape or (), envs.action_space.dtype)


def stream_seed(seed: int, purpose: str) -> int:
    """A seed far from that of any other purpose, since copies take consecutive seeds."""
    return int(np.random.SeedSequence([seed, *purpose.encode()]).generate_state(1)[0] >> 1)


def roll_out(
    environment: Environment, actor: Actor, episodes: int, seed: int, ask_expert: bool = False
) -> Episodes:
    """Run `episodes` episodes. With `ask_expert`, also note what the expert would have done."""
    batches = []
    for first in range(0, episodes, environment.batch_limit):
        count = min(environment.batch_limit, episodes - first)
        with closing(environment.make_vector(count)) as envs:
            batches.append(_first_episodes(environment, envs, actor, seed + first, ask_expert))
    return Episodes(**{name: np.concatenate([b[name] for b in batches]) for name in batches[0]})


def _first_episodes(
    environment: Environment, envs: VectorEnv, actor: Actor, seed: int, ask_expert: bool
) -> dict[str, np.ndarray]:
    observations, _ = envs.reset(seed=seed)
    controller = actor(envs, seed)
    space = envs.single_action_space
    running = np.ones(envs.num_envs, bool)
    terminated = np.zeros(envs.num_envs, bool)
    successes = np.full(envs.num_envs, np.nan)
    final_observations = np.zeros(observations.shape)
    steps: list[dict[str, np.ndarray]] = []
    while running.any():
        if len(steps) == MAX_EPISODE_STEPS:
            raise ConfoundryError(
                f"An episode passed {MAX_EPISODE_STEPS:,} steps. Set `max_episode_steps`."
            )
        actions = _within(space, controller(observations))
        step = {"observations": np.array(observations), "chosen_actions": actions}
        if ask_expert:
            step["expert_actions"] = _within(space, environment.expert_actions(envs, observations))
        observations, rewards, terminations, truncations, info = envs.step(actions)
        done = terminations | truncations
        applied = reported(info, "applied_action", done, actions)
        steps.append(
            step | {"applied_actions": applied, "rewards": np.array(rewards), "running": running}
        )
        ended = running & done
        if ended.any():
            terminated[ended] = terminations[ended]
            successes[ended] = reported(info, "success", done, successes)[ended]
            final_observations[ended] = np.stack(list(info["final_obs"][ended]))
        running = running & ~done
    columns = {name: np.stack([step[name] for step in steps], axis=1) for name in steps[0]}
    kept = columns.pop("running")
    return {
        "expert_actions": np.empty(0),
        **{name: column[kept] for name, column in columns.items()},
        "lengths": kept.sum(axis=1),
        "terminated": terminated,
        "final_observations": final_observations,
        "successes": successes,
    }


def _within(space: gym.Space, actions: np.ndarray) -> np.ndarray:
    if not isinstance(space, gym.spaces.Box):
        return np.array(actions)
    return np.reshape(actions, (-1, *space.shape)).clip(space.low, space.high).astype(space.dtype)


def reported(info: dict, key: str, done: np.ndarray, default: np.ndarray) -> np.ndarray:
    """A step's `info[key]` for each copy. A copy that just ended has it under `final_info`."""
    values = np.array(default)
    final = info.get("final_info", {})
    if key in info:
        values[:] = info[key]
    if key in final:
        values[done] = final[key][done]
    return values


def record_demonstrations(
    environment: Environment,
    episodes: int = 40,
    seed: int = 0,
    actor: Actor | None = None,
    noise_free_labels: bool = False,
) -> Demonstrations:
    """The expert's log: noisy actions, no context, shifted contexts where the environment says."""
    source = environment.for_demonstrations()
    seed = stream_seed(seed, "demonstrations")
    recorded = roll_out(source, actor or expert_actor(source), episodes, seed)
    space = environment.spaces[1]
    actions = recorded.chosen_actions if noise_free_labels else recorded.applied_actions
    labels, bounds = None, None
    if isinstance(space, gym.spaces.Discrete):
        actions = actions - space.start
        labels = tuple(range(int(space.start), int(space.start) + int(space.n)))
    elif isinstance(space, gym.spaces.Box) and space.is_bounded():
        bounds = np.stack([space.low.ravel(), space.high.ravel()])
    return Demonstrations(
        observations=source.visible(recorded.observations),
        actions=actions,
        lengths=recorded.lengths,
        action_labels=labels,
        action_bounds=bounds,
        rewards=recorded.rewards,
        terminated=recorded.terminated,
        truncated=~recorded.terminated,
        final_observations=source.visible(recorded.final_observations),
    )
