"""A policy's arithmetic, from raw observations to actions in the log's units."""

import torch
from torch import Tensor, nn

from confoundry.policy.network import Networks


def history_features(windows: Tensor) -> Tensor:
    """(B, H, D) observations, oldest first -> (B, H * D): the newest, then each step's change."""
    changes = (windows[:, 1:] - windows[:, :-1]).flip(1)
    return torch.cat([windows[:, -1:], changes], dim=1).flatten(1)


class PolicyGraph(nn.Module):
    """Scales a window's features, averages the networks, then unscales and clips.

    Scaling is in float64, so that a reading of 1e9 +- 1 keeps its digits.
    """

    input_mean: Tensor
    input_scale: Tensor
    input_limit: Tensor
    output_mean: Tensor
    output_scale: Tensor
    output_low: Tensor
    output_high: Tensor

    def __init__(self, networks: Networks, **scalers: object) -> None:
        """`scalers` sets any of the buffers above. The others change nothing."""
        super().__init__()
        self.networks = networks
        inputs, outputs = networks.sizes[0], networks.sizes[-1]
        neutral = {
            "input_mean": (inputs, 0.0),
            "input_scale": (inputs, 1.0),
            "input_limit": (inputs, torch.inf),
            "output_mean": (outputs, 0.0),
            "output_scale": (outputs, 1.0),
            "output_low": (outputs, -torch.inf),
            "output_high": (outputs, torch.inf),
        }
        for name, (size, default) in neutral.items():
            value = torch.as_tensor(scalers.pop(name, default), dtype=torch.float64)
            self.register_buffer(name, value.cpu().expand(size).clone())
        if scalers:
            raise TypeError(f"Unknown scalers: {', '.join(scalers)}")

    def forward(self, windows: Tensor) -> Tensor:
        """(B, H, D) float64 -> (B, A) actions, or (B, classes) logits."""
        scaled = (history_features(windows) - self.input_mean) / self.input_scale
        outputs = self.networks(scaled.clamp(-self.input_limit, self.input_limit).float()).mean(0)
        actions = outputs.double() * self.output_scale + self.output_mean
        return actions.clamp(self.output_low, self.output_high)
