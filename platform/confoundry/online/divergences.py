"""Variational forms of f-divergences: Table 1 of "On Covariate Shift of Latent Confounders in
Imitation and Reinforcement Learning".

Each compares the agent's frequencies p with the mixture q = alpha expert + (1 - alpha) p, which
keeps the ratio p / q below 1 / (1 - alpha) where the expert never went.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus


@dataclass(frozen=True)
class Divergence(ABC):
    """D(p || q) = max over g of E_p[gain(g)] - E_q[charge(g)], for the critic's output g."""

    alpha: float
    neutral: ClassVar[float] = 0.0
    """The best output where the agent and the expert agree."""

    @abstractmethod
    def gain(self, outputs: Tensor) -> Tensor: ...

    @abstractmethod
    def charge(self, outputs: Tensor) -> Tensor: ...

    def cost(self, outputs: Tensor) -> Tensor:
        """What the agent pays for a step."""
        return self.gain(outputs)

    def estimate(self, agent: Tensor, expert: Tensor, shares: Tensor | None = None) -> Tensor:
        """A lower bound on D. `shares` weight the expert's rows, and sum to 1."""
        return self.gain(agent).mean() - self.mixed_charge(agent, expert, shares)

    def mixed_charge(self, agent: Tensor, expert: Tensor, shares: Tensor | None) -> Tensor:
        charges = self.charge(expert)
        expert_side = charges.mean() if shares is None else charges @ shares
        return self.alpha * expert_side + (1 - self.alpha) * self.charge(agent).mean()

    def relief(self, agent: Tensor, expert: Tensor, shares: Tensor) -> Tensor:
        """For each expert row, how fast D falls as the row gains weight."""
        return self.alpha * self.charge(expert)


class ChiSquared(Divergence):
    """2 E_p[g] - E_q[g^2] - 1; the best g is p / q."""

    neutral = 1.0

    def gain(self, outputs: Tensor) -> Tensor:
        return 2 * outputs - 1

    def charge(self, outputs: Tensor) -> Tensor:
        return outputs.square()

    def cost(self, outputs: Tensor) -> Tensor:
        return outputs

    def relief(self, agent: Tensor, expert: Tensor, shares: Tensor) -> Tensor:
        # A ratio is never negative, and squaring would reward a critic's overshoot.
        most = 1 / (1 - self.alpha) if self.alpha < 1 else None
        return super().relief(agent, expert.clamp(0, most), shares)


class KullbackLeibler(Divergence):
    """Donsker and Varadhan's E_p[g] - log E_q[exp g]; the best g is log p / q plus a constant."""

    def gain(self, outputs: Tensor) -> Tensor:
        # Unbounded, the free constant or an agent far from the expert would overflow exp.
        return 20 * torch.tanh(outputs / 20)

    def charge(self, outputs: Tensor) -> Tensor:
        return self.gain(outputs).exp()

    def estimate(self, agent: Tensor, expert: Tensor, shares: Tensor | None = None) -> Tensor:
        return self.gain(agent).mean() - self.mixed_charge(agent, expert, shares).log()

    def relief(self, agent: Tensor, expert: Tensor, shares: Tensor) -> Tensor:
        return super().relief(agent, expert, shares) / self.mixed_charge(agent, expert, shares)


class TotalVariation(Divergence):
    """E_p[g] - E_q[g], with |g| at most 1/2."""

    def gain(self, outputs: Tensor) -> Tensor:
        # Under tanh the outputs would grow without end, and then could not follow a change.
        return outputs.sin() / 2

    def charge(self, outputs: Tensor) -> Tensor:
        return self.gain(outputs)


class Gail(Divergence):
    """E_p[log s] + E_q[log (1 - s)] + log 4, with s = sigmoid(g): twice Jensen and Shannon's."""

    def gain(self, outputs: Tensor) -> Tensor:
        return logsigmoid(outputs) + math.log(4)

    def charge(self, outputs: Tensor) -> Tensor:
        return softplus(outputs)
