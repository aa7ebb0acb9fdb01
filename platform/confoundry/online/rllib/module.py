"""The policy and value networks of the fast path."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import gymnasium as gym
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.util import log_once
from torch import Tensor, nn

from confoundry.online.actions import BoxUnits
from confoundry.online.moments import LIMIT, RunningMoments
from confoundry.policy.network import ACTIVATIONS
from confoundry.policy.policy import Policy
from confoundry.policy.storage import PolicySpec

Layers = Sequence[tuple[Tensor, Tensor]]

# Two notices that RLlib prints in every process, about its own defaults: mark them as shown.
log_once("AugmentedPPO_on_new_api_stack")
log_once("RLModule(config=[RLModuleConfig object])")


class FlatActorCritic(TorchRLModule, ValueFunctionAPI):
    """Two perceptrons and a log deviation, stored as one vector: one tensor for Adam to step.

    The value network predicts standardised returns, so learning ignores the reward's scale.
    `model_config` has `hidden`, `activation`, `log_std` and `seed`.
    """

    def setup(self) -> None:
        self.discrete = isinstance(self.action_space, gym.spaces.Discrete)
        self._activate = ACTIVATIONS[self.model_config["activation"]]
        inputs = gym.spaces.flatdim(self.observation_space)
        outputs = gym.spaces.flatdim(self.action_space)
        generator = torch.Generator().manual_seed(self.model_config["seed"])
        parts = []
        for size, last_gain in ((outputs, 0.01), (1, 1.0)):
            shapes = list(pairwise([inputs, *self.model_config["hidden"], size]))
            gains = [math.sqrt(2)] * (len(shapes) - 1) + [last_gain]
            for shape, gain in zip(shapes, gains, strict=True):
                parts.append(nn.init.orthogonal_(torch.empty(shape), gain, generator))
                parts.append(torch.zeros(shape[1]))
        parts.append(torch.full([0 if self.discrete else outputs], self.model_config["log_std"]))
        self._shapes = [part.shape for part in parts]
        self.weights = nn.Parameter(nn.utils.parameters_to_vector(parts))
        self.observation_moments = RunningMoments(inputs)
        self.return_moments = RunningMoments(1)

    def unpack(self, weights: Tensor) -> tuple[Layers, Layers, Tensor]:
        """Views of the policy's layers, the value network's layers and the log deviation."""
        pieces = weights.split([shape.numel() for shape in self._shapes])
        *parts, log_std = (p.view(shape) for p, shape in zip(pieces, self._shapes, strict=True))
        layers = list(zip(parts[::2], parts[1::2], strict=True))
        return layers[: len(layers) // 2], layers[len(layers) // 2 :], log_std

    def perceptron(self, layers: Layers, inputs: Tensor) -> Tensor:
        for weight, bias in layers[:-1]:
            inputs = self._activate(torch.addmm(bias, inputs, weight))
        weight, bias = layers[-1]
        return torch.addmm(bias, inputs, weight)

    def heads(self, weights: Tensor, standardised: Tensor) -> tuple[Tensor, Tensor]:
        """The action distribution's inputs, in RLlib's layout, and the standardised values."""
        policy, value, log_std = self.unpack(weights)
        outputs = self.perceptron(policy, standardised)
        if not self.discrete:
            outputs = torch.cat([outputs, log_std.expand_as(outputs)], dim=1)
        return outputs, self.perceptron(value, standardised)[:, 0]

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        outputs, _ = self.heads(self.weights, self.observation_moments(batch[Columns.OBS]))
        return {Columns.ACTION_DIST_INPUTS: outputs}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        _, layers, _ = self.unpack(self.weights)
        values = self.perceptron(layers, self.observation_moments(batch[Columns.OBS]))
        return self.return_moments.restore(values[:, 0])

    def as_policy(self, greedy: bool, about: dict[str, Any]) -> Policy:
        """The policy alone, in the saved format, with its scalers inside."""
        moments, space = self.observation_moments, self.action_space
        scalers: dict[str, Any] = {"input_mean": moments.mean, "input_scale": moments.scale}
        if moments.count:
            scalers["input_limit"] = LIMIT
        labels: list[int | str] | None = None
        if self.discrete:
            labels = list(range(space.start, space.start + space.n))
        else:
            units = BoxUnits(space)
            scalers |= {"output_mean": units.centre, "output_scale": units.half_range}
            scalers |= {"output_low": units.low, "output_high": units.high}
        spec = PolicySpec(
            observation_names=[f"obs_{index}" for index in range(len(moments.mean))],
            action_names=[f"action_{index}" for index in range(math.prod(space.shape))],
            action_labels=labels,
            stochastic=self.discrete and not greedy,
            about=about,
        )
        layers, _, _ = self.unpack(self.weights.detach().cpu())
        transposed = [(weight.T, bias) for weight, bias in layers]
        return Policy.from_layers(spec, transposed, self.model_config["activation"], **scalers)
