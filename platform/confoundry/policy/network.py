"""The trainable network behind every policy and every helper model."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from confoundry.policy.graph import Activation

ACTIVATIONS = {"silu": nn.functional.silu, "relu": torch.relu, "tanh": torch.tanh}


class Networks(nn.Module):
    """`members` independent perceptrons, evaluated as one batched product a layer.

    With `shortcut`, a linear map from the input is added to the output, so that a linear rule is
    exact and extrapolates.

    Args:
        sizes: the width of the input, then of each layer.
        members: how many perceptrons there are.
        activation: what follows each layer but the last.
        shortcut: whether to add the linear map.
        generator: draws the first weights.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        members: int = 1,
        activation: Activation = "silu",
        shortcut: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.sizes, self.members = list(sizes), members
        self.activation: Activation = activation
        self._layers = []
        for index, (inputs, outputs) in enumerate(pairwise(sizes)):
            gain = 0.1 if index == len(sizes) - 2 else 1.0
            uniform = torch.rand(members, inputs, outputs, generator=generator) * 2 - 1
            weight = nn.Parameter(uniform * gain * (3 / inputs) ** 0.5)
            bias = nn.Parameter(torch.zeros(members, 1, outputs))
            self.register_parameter(f"weight_{index}", weight)
            self.register_parameter(f"bias_{index}", bias)
            self._layers.append((f"weight_{index}", f"bias_{index}"))
        self.shortcut = (
            nn.Parameter(torch.zeros(members, sizes[0], sizes[-1])) if shortcut else None
        )

    def layer(self, index: int) -> tuple[Tensor, Tensor]:
        """A layer's (members, inputs, outputs) weight and (members, 1, outputs) bias."""
        weight, bias = self._layers[index]
        return getattr(self, weight), getattr(self, bias)

    def features(self, inputs: Tensor) -> Tensor:
        """The last hidden layer, (members, B, width), of (members, B, D) or shared (B, D) rows."""
        hidden = inputs.expand(self.members, -1, -1)
        for index in range(len(self._layers) - 1):
            weight, bias = self.layer(index)
            hidden = ACTIVATIONS[self.activation](torch.baddbmm(bias, hidden, weight))
        return hidden

    def forward(self, inputs: Tensor) -> Tensor:
        """(members, B, outputs)."""
        weight, bias = self.layer(-1)
        outputs = torch.baddbmm(bias, self.features(inputs), weight)
        if self.shortcut is None:
            return outputs
        return torch.baddbmm(outputs, inputs.expand(self.members, -1, -1), self.shortcut)
