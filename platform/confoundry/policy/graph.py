"""A policy's arithmetic, from raw observations to actions in the log's units.

It is written once, in operations that NumPy and torch share: a deployed policy runs it on arrays
and never imports torch, and the ONNX export traces it on tensors.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np

Activation = Literal["silu", "relu", "tanh"]
# Each scaler's value when it changes nothing.
SCALERS = {
    "input_mean": 0.0,
    "input_scale": 1.0,
    "input_limit": np.inf,
    "output_mean": 0.0,
    "output_scale": 1.0,
    "output_low": -np.inf,
    "output_high": np.inf,
}

_HALF = np.array(0.5, np.float32)


class Trained(Protocol):
    """What a graph needs of `Networks`."""

    activation: Activation

    def state_dict(self) -> Mapping[str, Any]:
        """Its tensors by name."""


def _library(array: Any) -> Any:
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def history_features[Array: Any](windows: Array) -> Array:
    """(B, H, D) observations, oldest first -> (B, H * D): the newest, then each step's change."""
    if windows.shape[1] == 1:
        return windows[:, 0]
    xp = _library(windows)
    steps = (windows[:, ::-1] if xp is np else windows.flip(1)).reshape(windows.shape[0], -1)
    width = windows.shape[2]
    return xp.concatenate([steps[:, :width], steps[:, :-width] - steps[:, width:]], 1)


def _activate(xp: Any, activation: Activation, values: Any) -> Any:
    if activation == "tanh":
        return xp.tanh(values)
    half = values * xp.asarray(_HALF)
    # x sigmoid(x) by way of tanh, which cannot overflow.
    return half + (abs(half) if activation == "relu" else half * xp.tanh(half))


@dataclass(frozen=True, eq=False)
class Weights:
    """Trained `Networks` as float32 arrays.

    Attributes:
        arrays: `weight_N` (members, inputs, outputs) and `bias_N` (members, 1, outputs) for each
            layer, and perhaps `shortcut` (members, first inputs, last outputs).
        activation: what follows each layer but the last.
    """

    arrays: Mapping[str, np.ndarray]
    activation: Activation

    @cached_property
    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's weight and bias."""
        count = len(self.arrays) // 2
        return [(self.arrays[f"weight_{n}"], self.arrays[f"bias_{n}"]) for n in range(count)]

    @cached_property
    def averaged_head(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The last weight, bias and shortcut of the members' mean, as those of one wide network."""
        weight, bias = self.layers[-1]
        wide = np.concat(weight) / len(weight) if self.layers[1:] else weight.mean(0)
        return wide, bias.mean(0), None if self.shortcut is None else self.shortcut.mean(0)

    @property
    def shortcut(self) -> np.ndarray | None:
        """The linear map from the input that is added to the output, if there is one."""
        return self.arrays.get("shortcut")

    @property
    def members(self) -> int:
        """How many networks are averaged."""
        return len(self.layers[0][0])

    @property
    def sizes(self) -> list[int]:
        """The width of the input, then of each layer."""
        return [self.layers[0][0].shape[1], *(weight.shape[2] for weight, _ in self.layers)]


class PolicyGraph:
    """Scales a window's features, averages the networks, then unscales and clips.

    Scaling is in float64, so that a reading of 1e9 +- 1 keeps its digits.

    Args:
        networks: the trained ensemble, whose weights are copied.
        scalers: any of `input_mean`, `input_scale` and `input_limit` (the largest scaled input),
            each a number or (H * D,); and `output_mean`, `output_scale`, `output_low` and
            `output_high`, each a number or (outputs,). Those left out change nothing.
    """

    input_mean: np.ndarray
    input_scale: np.ndarray
    input_limit: np.ndarray
    output_mean: np.ndarray
    output_scale: np.ndarray
    output_low: np.ndarray
    output_high: np.ndarray

    def __init__(self, networks: Trained | Weights, **scalers: Any) -> None:
        if not isinstance(networks, Weights):
            arrays = {name: copied(value) for name, value in networks.state_dict().items()}
            networks = Weights(arrays, networks.activation)
        self.networks = networks
        if unknown := scalers.keys() - SCALERS.keys():
            raise TypeError(f"Unknown scalers: {', '.join(unknown)}")
        for name, value in (SCALERS | scalers).items():
            size = networks.sizes[0 if name.startswith("input") else -1]
            setattr(self, name, np.broadcast_to(copied(value, np.float64), size).copy())
        # NumPy is quicker where shapes agree, and one observation is a batch of one.
        self._rows = [getattr(self, name)[None] for name in SCALERS]

    def __call__[Array: Any](self, windows: Array) -> Array:
        """(B, H, D) float64 -> (B, A) actions, or (B, labels) logits, as an array or a tensor."""
        xp, networks = _library(windows), self.networks
        own = xp.asarray
        mean, scale, limit, output_mean, output_scale, low, high = map(own, self._rows)
        scaled = (history_features(windows) - mean) / scale
        hidden = inputs = _cast(xp.minimum(xp.maximum(scaled, -limit), limit), xp.float32)
        for weight, bias in networks.layers[:-1]:
            hidden = _activate(xp, networks.activation, hidden @ own(weight) + own(bias))
        weight, bias, shortcut = networks.averaged_head
        if hidden is not inputs:
            hidden = hidden.swapaxes(0, 1).reshape(-1, len(weight))
        outputs = hidden @ own(weight) + own(bias)
        if shortcut is not None:
            outputs = outputs + inputs @ own(shortcut)
        actions = _cast(outputs, xp.float64) * output_scale + output_mean
        return xp.minimum(xp.maximum(actions, low), high)


def _cast(values: Any, dtype: Any) -> Any:
    return values.astype(dtype) if isinstance(values, np.ndarray) else values.to(dtype)


def copied(values: Any, dtype: type = np.float32) -> np.ndarray:
    """A new array with the numbers of an array, a list, or a tensor on any device."""
    if hasattr(values, "detach"):
        values = values.numpy(force=True)
    return np.array(values, dtype, order="C")
