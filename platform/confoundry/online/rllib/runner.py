"""An env runner that steps a vector of environments into flat arrays, with no connectors."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner

from confoundry.envs.environment import Environment
from confoundry.envs.rollout import reported, stream_seed
from confoundry.errors import ConfoundryError
from confoundry.online.transitions import Transitions
from confoundry.policy.graph import PolicyGraph


@dataclass(frozen=True)
class Request:
    """All that a part of a batch depends on, so any runner gives the same answer.

    Attributes:
        graph: the policy's mean action, or its logits, in the environment's units.
        deviations: (A,) of the noise on continuous actions.
        copies: which of the run's `all_copies` to step.
        rounds: how many steps each takes.
        step: the run's steps so far, which seed the noise.
        restarted_at: the run's steps when the copies were last seeded.
        rounds_since: how many steps each has taken since.
        history: (rounds_since, copies, ...) their actions since; None if too many to keep.
    """

    graph: PolicyGraph
    deviations: np.ndarray
    copies: range
    all_copies: int
    rounds: int
    step: int
    restarted_at: int
    rounds_since: int
    history: np.ndarray | None


@dataclass(frozen=True)
class Fragment:
    """A batch, or one runner's part of it, copy after copy.

    Attributes:
        samples: the policy's draws, before any clipping; or the indices of its choices.
        actions: those sent to the environment, before any noise of its own.
        progress: (N, 2) the episode's steps and return before each step.
        returns: of the episodes that ended in it.
        successes: of the same episodes; NaN where the environment reports none.
    """

    transitions: Transitions
    samples: np.ndarray
    actions: np.ndarray
    progress: np.ndarray
    returns: np.ndarray
    successes: np.ndarray


class Copies:
    """A vector of environments, and how far each one's episode has come."""

    def __init__(self, environment: Environment, count: int) -> None:
        self.envs = environment.make_vector(count)
        self.position: tuple[int, int] | None = None

    def reset(self, seed: int) -> None:
        self.observations = np.array(self.envs.reset(seed=seed)[0])
        self.progress = np.zeros((self.envs.num_envs, 2))

    def step(self, actions: np.ndarray) -> dict[str, np.ndarray]:
        before, progress = self.observations, self.progress
        observations, rewards, terminated, truncated, info = self.envs.step(actions.copy())
        self.observations = after = np.array(observations)
        done = terminated | truncated
        if done.any():
            after = after.copy()
            after[done] = np.stack(list(info["final_obs"][done]))
        if not (np.isfinite(after).all() and np.isfinite(rewards).all()):
            raise ConfoundryError(
                "The environment gave a missing or infinite observation or reward. Mend its step()."
            )
        returns = progress[:, 1] + rewards
        self.progress = np.column_stack([progress[:, 0] + 1, returns]) * ~done[:, None]
        # A log holds the action after any noise, so the critic must see the agent's likewise.
        applied = reported(info, "applied_action", done, actions)
        discrete = isinstance(self.envs.single_action_space, gym.spaces.Discrete)
        return {
            "observations": before,
            "actions": applied if discrete else applied.reshape(len(done), -1),
            "rewards": np.array(rewards, float),
            "next_observations": after,
            "terminated": np.array(terminated),
            "truncated": np.array(truncated),
            "last": done,
            "sent": actions,
            "progress": progress,
            "returns": returns,
            "successes": reported(info, "success", done, np.full(len(done), np.nan)),
        }


class FastEnvRunner(EnvRunner):
    """`env_config` has `environment` and `seed`.

    Its environments are only a cache. Asked for copies that it does not hold at that point, as
    after a restart or in a dead runner's place, it seeds them and plays their actions again.
    """

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self.environment: Environment = config.env_config["environment"]
        self.seed: int = config.env_config["seed"]
        self._held: dict[range, Copies] = {}

    def _copies(self, request: Request) -> Copies:
        if request.copies not in self._held:
            self._held[request.copies] = Copies(self.environment, len(request.copies))
        copies = self._held[request.copies]
        if copies.position != (request.restarted_at, request.rounds_since):
            step = request.step if request.history is None else request.restarted_at
            copies.reset(stream_seed(self.seed, f"copies from step {step}") + request.copies.start)
            for actions in () if request.history is None else request.history:
                copies.step(actions)
        copies.position = (request.restarted_at, request.rounds_since + request.rounds)
        return copies

    def sample(self, request: Request) -> Fragment:
        copies, space = self._copies(request), self.environment.spaces[1]
        own = slice(request.copies.start, request.copies.stop)
        rng = np.random.default_rng(stream_seed(self.seed, f"actions at step {request.step}"))
        shape = (request.rounds, request.all_copies, gym.spaces.flatdim(space))
        discrete = isinstance(space, gym.spaces.Discrete)
        noises = rng.gumbel(size=shape) if discrete else rng.normal(0, request.deviations, shape)
        # A row for every runner's copies: a matrix of another shape could round differently.
        windows = np.zeros((request.all_copies, 1, copies.observations.shape[1]))
        steps = []
        for noise in noises[:, own]:
            windows[own, 0] = copies.observations
            samples = request.graph(windows)[own] + noise
            if isinstance(space, gym.spaces.Box):
                actions = samples.reshape(-1, *space.shape).clip(space.low, space.high)
            else:
                samples = samples.argmax(axis=1)
                actions = samples + space.start  # type: ignore[attr-defined]
            steps.append(copies.step(actions.astype(space.dtype)) | {"samples": samples})
        steps[-1]["last"] = np.ones(len(request.copies), bool)
        # Copy by copy, so that an episode's steps are consecutive rows.
        columns = {name: np.concatenate(np.stack([s[name] for s in steps], 1)) for name in steps[0]}
        ended = columns["terminated"] | columns["truncated"]
        extras = [columns.pop(name) for name in ("samples", "sent", "progress")]
        outcomes = [columns.pop(name)[ended] for name in ("returns", "successes")]
        return Fragment(Transitions(**columns), *extras, *outcomes)

    def get_spaces(self) -> dict[str, tuple[gym.Space, gym.Space]]:
        return dict.fromkeys((INPUT_ENV_SPACES, DEFAULT_MODULE_ID), self.environment.spaces)

    def assert_healthy(self) -> None:
        """It has nothing that could fail before its first request."""

    def stop(self) -> None:
        while self._held:
            self._held.popitem()[1].envs.close()
