import numpy as np
import pytest
import torch

from confoundry import Policy
from confoundry.policy.graph import PolicyGraph
from confoundry.policy.network import Networks
from confoundry.policy.storage import PolicySpec


@pytest.fixture
def make_policy():
    """A random ensemble whose first observation is 1e9 +- 1, which float32 cannot hold."""

    def make(history=3, labels=None, activation="silu", stochastic=False):
        generator = torch.Generator().manual_seed(history)
        sizes = [2 * history, 8, len(labels) if labels else 2]
        networks = Networks(sizes, 3, activation, shortcut=True, generator=generator)
        for parameter in networks.parameters():
            parameter.data = torch.randn(parameter.shape, generator=generator)
        scalers = {"input_mean": np.eye(2 * history)[0] * 1e9, "input_limit": 2.5}
        if not labels:
            scalers |= {"output_mean": 50, "output_scale": 30, "output_low": 0, "output_high": 100}
        spec = PolicySpec(
            observation_names=["obs_0", "obs_1"],
            action_names=["action"] if np.ndim(labels) == 1 else ["action_0", "action_1"],
            action_labels=labels,
            history=history,
            stochastic=stochastic,
        )
        return Policy(spec, PolicyGraph(networks, **scalers))

    return make


@pytest.fixture
def observations():
    return np.random.default_rng(0).normal(size=(30, 2)) + np.array([1e9, 0])
