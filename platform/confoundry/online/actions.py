"""Between a policy's samples and an environment's actions."""

import gymnasium as gym
import numpy as np


class BoxUnits:
    """A bounded entry's range is -1 to 1 for the policy. An unbounded entry is left alone."""

    def __init__(self, space: gym.spaces.Box) -> None:
        self.space = space
        self.low, self.high = space.low.ravel().astype(float), space.high.ravel().astype(float)
        bounded = np.isfinite(self.low) & np.isfinite(self.high)
        low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
        self.centre, self.half_range = (high + low) / 2, (high - low) / 2

    def to_environment(self, samples: np.ndarray) -> np.ndarray:
        actions = (samples * self.half_range + self.centre).clip(self.low, self.high)
        return actions.reshape(-1, *self.space.shape).astype(self.space.dtype)
