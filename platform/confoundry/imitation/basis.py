"""A few features in which a trained policy's last layer can be fitted again, exactly."""

import copy

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.linear import second_moments, solve, with_intercept
from confoundry.imitation.problem import CHUNK_ROWS, Problem, chunks
from confoundry.policy.network import Networks

COMPONENTS, ROWS_PER_COMPONENT = 12, 100
# Prior standard deviations of the weights, where inputs and actions are standardised.
LINEAR_PRIOR, COMPONENT_PRIOR = 3.0, 0.1


class Basis:
    """The inputs that a network uses, a constant, and curved features of variance 1.

    The curved ones are what the network's outputs, and the leading principal components of its
    last hidden layer, add to a line. So the network itself is one combination of the features.

    Attributes:
        used: the indices of the inputs that are features.
        linear: how many features come before the curved ones.
        prior: (F,) the prior standard deviation of each feature's weight.
    """

    def __init__(self, problem: Problem, networks: Networks, used: Tensor | None = None) -> None:
        self.problem, self.networks = problem, networks
        every = torch.arange(networks.sizes[0], device=problem.device)
        self.used = every if used is None else every[used]
        self.linear = linear = len(self.used) + 1
        rows = problem.sample(problem.rows(), CHUNK_ROWS)
        with torch.no_grad():
            gram = second_moments(rows, lambda some: self._raw(self.inputs(some)))
            outputs = networks.layer(-1)[0][0].double()
        line = solve(gram[:linear, :linear], gram[:linear, linear:], 1e-9)
        added = gram[linear:, linear:] - gram[linear:, :linear] @ line
        count = np.clip(len(rows) // ROWS_PER_COMPONENT, 1, COMPONENTS)
        curved = torch.cat([outputs, torch.linalg.eigh(added).eigenvectors[:, -count:]], dim=1)
        sizes = (curved * (added @ curved)).sum(0).clamp(min=1e-8).sqrt()
        curved = curved / sizes
        self._mixing = torch.block_diag(torch.eye(linear).to(gram), curved)
        self._mixing[:linear, linear:] = -line @ curved
        own, components = sizes.tensor_split([outputs.shape[1]])
        components = COMPONENT_PRIOR * (components / components.max()).sqrt()
        self.prior = torch.cat([own.new_full((linear,), LINEAR_PRIOR), own, components])

    def inputs(self, rows: np.ndarray) -> Tensor:
        """(B, H * D) the network's inputs."""
        return self.problem.inputs(rows, self.problem.history_of(self.networks))

    def _raw(self, inputs: Tensor) -> Tensor:
        hidden = self.networks.features(inputs)[0]
        return torch.cat([with_intercept(inputs[:, self.used]), hidden], dim=1)

    def features(self, inputs: Tensor) -> Tensor:
        """(B, H * D) inputs -> (B, F), in float64."""
        return self._raw(inputs).double() @ self._mixing

    @torch.no_grad()
    def __call__(self, rows: np.ndarray) -> Tensor:
        """(B, F) the features of these rows."""
        return torch.cat([self.features(self.inputs(some)) for some in chunks(rows)])

    def few(self, rows: np.ndarray) -> Tensor:
        """The features of these rows, but for the network's own outputs."""
        features, first = self(rows), self.linear + self.networks.sizes[-1]
        return torch.cat([features[:, : self.linear], features[:, first:]], dim=1)

    @torch.no_grad()
    def networks_for(self, weights: Tensor) -> Networks:
        """A network that gives the features times these (F, A) weights."""
        parts = [len(self.used), 1, self.networks.sizes[-2]]
        slopes, constant, hidden = (self._mixing @ weights).float().split(parts)
        networks = copy.deepcopy(self.networks)
        assert networks.shortcut is not None
        networks.shortcut.zero_()[0, self.used] = slopes
        networks.layer(-1)[0].copy_(hidden)
        networks.layer(-1)[1].copy_(constant)
        return networks
