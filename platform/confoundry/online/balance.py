"""How much the bonus counts beside the reward."""

from dataclasses import dataclass, field

import numpy as np

SHARE = 0.2
FLOOR = 0.01
MEMORY = 10


@dataclass
class AdaptiveWeight:
    """lambda = 0.2 max(mean |r| of the last 10 batches, 0.01 unit), falling linearly to 0.

    The unit is the largest |r| of the first batch that paid anything. Before it the bonus is all
    there is, and no unit is needed. So long as PPO is paid in this unit, multiplying the reward by
    a positive number changes nothing.
    """

    anneal_steps: int | None
    steps: int = 0
    unit: float | None = None
    recent: list[float] = field(default_factory=list)

    def next(self, rewards: np.ndarray) -> tuple[float, float]:
        """The weight for this batch, in the reward's own units, and the unit."""
        sizes = np.abs(rewards)
        if self.unit is None and sizes.any():
            self.unit = float(sizes.max())
        unit = self.unit or 1.0
        self.recent = [*self.recent, float(sizes.mean())][-MEMORY:]
        left = 1.0 if self.anneal_steps is None else max(0.0, 1 - self.steps / self.anneal_steps)
        self.steps += len(rewards)
        return SHARE * max(float(np.mean(self.recent)), FLOOR * unit) * left, unit
