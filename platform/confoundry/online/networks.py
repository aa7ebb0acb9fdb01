"""Perceptrons as saved policies for an environment."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from confoundry.policy.graph import Activation
from confoundry.policy.policy import Policy
from confoundry.policy.storage import PolicySpec


def action_units(space: gym.Space) -> dict[str, np.ndarray]:
    """The output scalers under which a bounded action's range is -1 to 1; none if discrete."""
    if not isinstance(space, gym.spaces.Box):
        return {}
    low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
    bounded = np.isfinite(low) & np.isfinite(high)
    least, most = np.where(bounded, low, -1), np.where(bounded, high, 1)
    centre, half_range = (most + least) / 2, (most - least) / 2
    return {
        "output_mean": centre,
        "output_scale": half_range,
        "output_low": low,
        "output_high": high,
    }


def perceptron_policy(
    space: gym.Space,
    layers: Sequence[tuple[Any, Any]],
    activation: Activation,
    greedy: bool,
    **scalers: ArrayLike,
) -> Policy:
    """A policy on whole observations, context included.

    Args:
        space: the actions.
        layers: each one's (inputs, outputs) weight and (outputs,) bias.
        activation: what follows each layer but the last.
        greedy: whether a discrete policy takes its likeliest action.
        scalers: those of `PolicyGraph`. The output's default to `action_units`.
    """
    labels: list[Any] | None = None
    if isinstance(space, gym.spaces.Discrete):
        labels = list(range(space.start, space.start + space.n))
    spec = PolicySpec(
        observation_names=[f"obs_{index}" for index in range(len(layers[0][0]))],
        action_names=[f"action_{index}" for index in range(math.prod(space.shape or ()))],
        action_labels=labels,
        stochastic=labels is not None and not greedy,
    )
    transposed = [(weight.T, bias) for weight, bias in layers]
    return Policy.from_layers(spec, transposed, activation, **(action_units(space) | scalers))
