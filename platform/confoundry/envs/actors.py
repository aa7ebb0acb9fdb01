"""Fitting a policy, a function or a scikit-learn model to an environment."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, cast

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from confoundry.envs.environment import Environment
from confoundry.envs.rollout import Actor, Controller
from confoundry.errors import ConfoundryError

if TYPE_CHECKING:
    from confoundry.policy.policy import Policy


class Model(Protocol):
    """Anything with scikit-learn's `predict`."""

    def predict(self, observations: Any, /) -> ArrayLike:
        """From (B, D) observations to (B, A) or (B,) actions."""


type Playable = Policy | Actor | Model | Callable[[np.ndarray], ArrayLike]


def as_actor(policy: Playable, environment: Environment) -> Actor:
    """Fit `policy` to `environment`. One that was learned from a log is not shown the context.

    A function, or a model's `predict`, takes (B, D) observations and gives B actions. It sees the
    context only if its `n_features_in_` says that it was fitted on that too.
    """
    if callable(policy) and _required_arguments(policy) == 2:
        return cast(Actor, policy)
    from confoundry.policy.policy import Policy

    if isinstance(policy, Policy):
        return _policy_actor(policy, environment)
    return _function_actor(getattr(policy, "predict", policy), environment)


def _required_arguments(function: Callable[..., Any]) -> int:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # A compiled function may have no signature.
        return 1
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


def _view(environment: Environment, inputs: int | None) -> Callable[[np.ndarray], np.ndarray]:
    """What a policy of that many inputs sees of the observations."""
    whole = gym.spaces.flatdim(environment.spaces[0])
    if inputs not in (None, whole, whole - len(environment.context_indices())):
        raise ConfoundryError(
            f"The policy takes {inputs} observation entries, but the environment gives {whole}. "
            "Evaluate it on the environment that its log came from."
        )
    return np.asarray if inputs == whole else environment.visible


def _policy_actor(policy: Policy, environment: Environment) -> Actor:
    view, space = _view(environment, len(policy.spec.observation_names)), environment.spaces[1]
    labels = policy.spec.action_labels
    if isinstance(space, gym.spaces.Discrete):
        fits = labels is not None and all(label in space for label in labels)
    else:
        fits = labels is None and len(policy.spec.action_names) == gym.spaces.flatdim(space)
    if not fits:
        raise ConfoundryError(
            f"The policy's actions are {', '.join(map(str, labels or policy.spec.action_names))}, "
            f"but the environment takes {space}."
        )

    def start(envs: object, seed: int) -> Controller:
        policy.reset(seed)
        return lambda observations: policy.act(view(observations), warn=False)

    return start


def _function_actor(function: Any, environment: Environment) -> Actor:
    if not callable(function):
        raise ConfoundryError(
            f"A {type(function).__name__} is not a policy. Pass what `load_policy` returns, a "
            "function, or a model with `predict`."
        )
    view = _view(environment, getattr(getattr(function, "__self__", None), "n_features_in_", None))
    space = environment.spaces[1]
    shape = space.shape or ()

    def control(observations: np.ndarray) -> np.ndarray:
        # With more rows than columns, a function of one observation cannot pass for one of many.
        seen = view(observations)
        rows = np.resize(seen, (max(len(seen), seen.shape[1] + 1), seen.shape[1]))
        actions = np.asarray(function(rows))
        if actions.shape[:1] != (len(rows),) or actions[0].size != np.prod(shape):
            raise ConfoundryError(
                f"For observations of the shape {rows.shape}, the policy gave actions of the shape "
                f"{actions.shape}, not {(len(rows), *shape)}. If it takes one observation at a "
                "time, pass `lambda rows: [policy(row) for row in rows]`."
            )
        actions = actions[: len(seen)].reshape(-1, *shape)
        if not isinstance(space, gym.spaces.Discrete):
            return actions
        if not np.isin(actions, range(int(space.start), int(space.start + space.n))).all():
            raise ConfoundryError(f"The policy gave {np.unique(actions)}, but actions are {space}.")
        return actions.astype(int)

    return lambda envs, seed: control
