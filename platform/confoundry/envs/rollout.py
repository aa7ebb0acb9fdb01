"""Running an actor for whole episodes, many at once."""

from collections.abc import Callable
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from confoundry.data.demonstrations import Demonstrations
from confoundry.envs.environment import Environment
from confoundry.errors import ConfoundryError

MAX_EPISODE_STEPS = 100_000
"""Longer than this, an episode counts as endless, unless the environment sets its own limit."""
USUAL_EPISODE_STEPS = 2_000
on_step: ContextVar[Callable[[], None]] = ContextVar("on_step", default=lambda: None)
"""Called at each step of a roll-out, so that a long one is not taken for a hang."""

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
    last_infos: np.ndarray
    """For each episode, a dict of the numbers, flags and texts in its last step's `info`."""

    def sum_by_episode(self, values: np.ndarray) -> np.ndarray:
        """From a value for each step to their sum in each episode."""
        return np.add.reduceat(values, np.cumsum(self.lengths) - self.lengths)


def expert_actor(environment: Environment) -> Actor:
    """The environment's expert, before any noise is added to its actions."""
    if not environment.has_expert:
        raise ConfoundryError(
            "This environment has no expert. Give a log with `demos: {path: ...}`, "
            "or name one with `expert: module:function` under `env`."
        )
    return lambda envs, seed: lambda observations: environment.expert_actions(envs, observations)


def random_actor(envs: VectorEnv, seed: int) -> Controller:
    """Uniformly random actions."""
    envs.action_space.seed(seed)
    return lambda observations: envs.action_space.sample()


def zero_actor(envs: VectorEnv, seed: int) -> Controller:
    """The action 0 at every step."""
    return lambda observations: np.zeros(envs.action_space.shape or (), envs.action_space.dtype)


def stream_seed(seed: int, purpose: str) -> int:
    """A seed far from that of any other purpose, since copies take consecutive seeds."""
    return int(np.random.SeedSequence([seed, *purpose.encode()]).generate_state(1)[0] >> 1)


def roll_out(
    environment: Environment, actor: Actor, episodes: int, seed: int, ask_expert: bool = False
) -> Episodes:
    """Run `episodes` episodes. With `ask_expert`, also note what the expert would have done."""
    limit = getattr(environment, "max_episode_steps", None)

    def play(seed: int, count: int, steps: int) -> dict[str, np.ndarray]:
        with closing(environment.make_vector(count)) as envs:
            return _first_episodes(environment, envs, actor, seed, ask_expert, steps)

    batches, patience = [], limit or USUAL_EPISODE_STEPS
    for first in range(0, episodes, environment.batch_limit):
        count = min(environment.batch_limit, episodes - first)
        while (running := (batch := play(seed + first, count, patience)).pop("running")).any():
            # Whether a long episode ends is found out on one copy, at a fraction of the cost.
            most = limit or MAX_EPISODE_STEPS
            alone = play(seed + first + int(running.argmax()), 1, most) if patience < most else None
            if alone is None or alone["running"].any():
                raise ConfoundryError(
                    f"An episode did not end in {most:,} steps. Give the environment the option "
                    "`max_episode_steps`, or make its `step` return truncated=True at a limit."
                )
            patience = min(2 * max(patience, alone["lengths"][0]), most)
        batches.append(batch)
    return Episodes(**{name: np.concatenate([b[name] for b in batches]) for name in batches[0]})


def _first_episodes(
    environment: Environment, envs: VectorEnv, actor: Actor, seed: int, ask_expert: bool, most: int
) -> dict[str, np.ndarray]:
    """The fields of `Episodes`, and which copies are still `running` after `most` steps."""
    observations, _ = envs.reset(seed=seed)
    controller = actor(envs, seed)
    space = envs.single_action_space
    running = np.ones(envs.num_envs, bool)
    terminated = np.zeros(envs.num_envs, bool)
    successes = np.full(envs.num_envs, np.nan)
    final_observations = np.zeros(observations.shape)
    steps: list[dict[str, np.ndarray]] = []
    last_infos, stepped = np.empty(envs.num_envs, object), on_step.get()
    while running.any() and len(steps) < most:
        stepped()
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
            for copy in np.flatnonzero(ended):
                last_infos[copy] = _scalars(info.get("final_info", {}), copy)
        running = running & ~done
    if running.any():
        return {"running": running}
    columns = {name: np.stack([step[name] for step in steps], axis=1) for name in steps[0]}
    kept = columns.pop("running")
    return {
        "expert_actions": np.empty(0),
        **{name: column[kept] for name, column in columns.items()},
        "lengths": kept.sum(axis=1),
        "terminated": terminated,
        "final_observations": final_observations,
        "successes": successes,
        "last_infos": last_infos,
        "running": running,
    }


def _scalars(info: dict[str, Any], copy: int) -> dict[str, float | str]:
    """One copy's share of a vector environment's info, in which `_key` says who has `key`."""
    given = {key: info[key] for key in info if f"_{key}" in info and info[f"_{key}"][copy]}
    values = {key: column[copy] for key, column in given.items() if not isinstance(column, dict)}
    plain = {key: v.item() if isinstance(v, np.generic) else v for key, v in values.items()}
    return {str(key): v for key, v in plain.items() if isinstance(v, int | float | str)}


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
    """The expert's log: noisy actions, no context, shifted contexts where the environment says.

    Args:
        environment: where to record, as `get_environment` returns it.
        episodes: how many to record.
        seed: equal seeds give equal logs.
        actor: recorded instead of the expert; `envs.actors.as_actor` makes one of a policy.
        noise_free_labels: log the actions as chosen, before the noise. Only `oracle` may.
    """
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
