"""The policy and value networks of the fast path."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.util import log_once
from torch import Tensor, nn

from confoundry.online.moments import LIMIT, RunningMoments
from confoundry.online.networks import action_units, perceptron_policy
from confoundry.policy.graph import PolicyGraph
from confoundry.policy.network import ACTIVATIONS
from confoundry.policy.policy import Policy

Layers = Sequence[tuple[Tensor, Tensor]]

# Two notices that RLlib prints in every process, about its own defaults: mark them as shown.
log_once("AugmentedPPO_on_new_api_stack")
log_once("RLModule(config=[RLModuleConfig object])")


class FlatActorCritic(TorchRLModule, ValueFunctionAPI):
    """Two perceptrons and a log deviation, stored as one vector: one tensor for Adam to step.

    The value network predicts standardised returns, so learning ignores the reward's scale.
    `model_config` has `hidden`, `activation`, `log_std`, `value_sees_progress` and `seed`.
    """

    output_mean: Tensor
    output_scale: Tensor

    def setup(self) -> None:
        self.discrete = isinstance(self.action_space, gym.spaces.Discrete)
        self._activate = ACTIVATIONS[self.model_config["activation"]]
        self.size = gym.spaces.flatdim(self.observation_space)
        extra = 2 * self.model_config["value_sees_progress"]
        outputs = gym.spaces.flatdim(self.action_space)
        generator = torch.Generator().manual_seed(self.model_config["seed"])
        parts = []
        for first, last, last_gain in ((self.size, outputs, 0.01), (self.size + extra, 1, 1.0)):
            shapes = list(pairwise([first, *self.model_config["hidden"], last]))
            gains = [math.sqrt(2)] * (len(shapes) - 1) + [last_gain]
            for shape, gain in zip(shapes, gains, strict=True):
                parts.append(nn.init.orthogonal_(torch.empty(shape), gain, generator))
                parts.append(torch.zeros(shape[1]))
        parts.append(torch.full([0 if self.discrete else outputs], self.model_config["log_std"]))
        self._shapes = [part.shape for part in parts]
        self.weights = nn.Parameter(nn.utils.parameters_to_vector(parts))
        self.observation_moments = RunningMoments(self.size)
        self.return_moments = RunningMoments(1)
        self.progress_moments = RunningMoments(extra) if extra else None
        units = action_units(self.action_space)
        for name, neutral in (("output_mean", np.zeros), ("output_scale", np.ones)):
            self.register_buffer(name, torch.as_tensor(units.get(name, neutral(outputs))))

    def unpack(self, weights: Tensor) -> tuple[Layers, Layers, Tensor]:
        """Views of the policy's layers, the value network's layers and the log deviation."""
        pieces = weights.split([shape.numel() for shape in self._shapes])
        *parts, log_std = (p.view(shape) for p, shape in zip(pieces, self._shapes, strict=True))
        layers = list(zip(parts[::2], parts[1::2], strict=True))
        return layers[: len(layers) // 2], layers[len(layers) // 2 :], log_std

    def is_policy(self) -> Tensor:
        """Which entries of the vector are the policy's layers."""
        count = sum(shape.numel() for shape in self._shapes[: len(self._shapes) // 2])
        return torch.arange(len(self.weights)) < count

    def perceptron(self, layers: Layers, inputs: Tensor) -> Tensor:
        for weight, bias in layers[:-1]:
            inputs = self._activate(torch.addmm(bias, inputs, weight))
        weight, bias = layers[-1]
        return torch.addmm(bias, inputs, weight)

    def inputs(self, observations: Tensor, progress: Tensor) -> Tensor:
        """What `heads` takes: (N, D) observations, then any (N, 2) progress, standardised."""
        standardised = self.observation_moments(observations)
        if self.progress_moments is None:
            return standardised
        return torch.cat([standardised, self.progress_moments(progress)], dim=1)

    def heads(self, weights: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The action distribution's inputs, in RLlib's layout, and the standardised values."""
        policy, value, log_std = self.unpack(weights)
        outputs = self._outputs(policy, log_std, inputs[:, : self.size])
        return outputs, self.perceptron(value, inputs)[:, 0]

    def _outputs(self, policy: Layers, log_std: Tensor, inputs: Tensor) -> Tensor:
        outputs = self.perceptron(policy, inputs)
        return outputs if self.discrete else torch.cat([outputs, log_std.expand_as(outputs)], dim=1)

    def standardised_samples(self, samples: Tensor) -> Tensor:
        """From the environment's units to those of the action distribution."""
        if self.discrete:
            return samples
        return ((samples - self.output_mean) / self.output_scale).float()

    @torch.no_grad()
    def log_probabilities(self, observations: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """(N,) of the policy's draws, which are in the environment's units."""
        seen, drawn = (torch.as_tensor(a).to(self.weights.device) for a in (observations, samples))
        policy, _, log_std = self.unpack(self.weights)
        outputs = self._outputs(policy, log_std, self.observation_moments(seen))
        distribution = self.get_train_action_dist_cls().from_logits(outputs)
        return distribution.logp(self.standardised_samples(drawn)).numpy(force=True)

    def forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        """This and `compute_values` let RLlib's own learner train it, as our reference."""
        outputs, _ = self.heads(self.weights, self.observation_moments(batch[Columns.OBS]))
        return {Columns.ACTION_DIST_INPUTS: outputs}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        _, values = self.heads(self.weights, self.observation_moments(batch[Columns.OBS]))
        return self.return_moments.restore(values)

    def as_policy(self, greedy: bool, **others: Any) -> Policy:
        """The policy alone, in the saved format, with its scalers and `others` inside."""
        moments = self.observation_moments
        return perceptron_policy(
            self.action_space,
            self.unpack(self.weights.detach())[0],
            self.model_config["activation"],
            greedy,
            input_mean=moments.mean,
            input_scale=moments.scale,
            input_limit=LIMIT if moments.count else np.inf,
            output_mean=self.output_mean,
            output_scale=self.output_scale,
            **others,
        )

    def explorer(self) -> tuple[PolicyGraph, np.ndarray]:
        """The unclipped policy, and the deviations of its noise, in the environment's units."""
        graph = self.as_policy(False, output_low=-np.inf, output_high=np.inf).graph
        log_std = self.unpack(self.weights.detach())[2].numpy(force=True)
        return graph, np.exp(log_std) * (1 if self.discrete else graph.output_scale)

    def set_state(self, state: Mapping[str, Any]) -> None:
        """RLlib's own would round the float64 scalers. Version 1 kept no output scalers."""
        self.load_state_dict({k: torch.tensor(v) for k, v in state.items()}, strict=False)

    def get_state(self, *_: Any, **__: Any) -> dict[str, np.ndarray]:
        return {name: value.numpy(force=True).copy() for name, value in self.state_dict().items()}

    def adopt(self, policy: Policy) -> None:
        """Take the layers and scalers of a perceptron of this shape."""
        graph, moments = policy.graph, self.observation_moments
        layers = self.unpack(self.weights.detach())[0]
        for own, theirs in zip(layers, graph.networks.layers, strict=True):
            for part, values in zip(own, theirs, strict=True):
                part.copy_(torch.tensor(values).view_as(part))
        moments.count.fill_(1)
        moments.mean.copy_(torch.tensor(graph.input_mean))
        moments.variance.copy_(torch.tensor(graph.input_scale**2))
        self.output_mean.copy_(torch.tensor(graph.output_mean))
        self.output_scale.copy_(torch.tensor(graph.output_scale))
