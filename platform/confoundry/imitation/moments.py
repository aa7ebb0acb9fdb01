"""Testing whether a residual is orthogonal to the history up to t-k."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import fdtrc, stdtrit
from torch import Tensor

from confoundry.imitation.linear import second_moments, whitening
from confoundry.imitation.problem import Problem, chunks

LEVEL = 0.001
NEGLIGIBLE = 5e-4
"""A share of the actions' variance too small to matter, however significant."""
MAX_INSTRUMENTS = 24


def block_sums(problem: Problem, rows: np.ndarray, values: Tensor) -> Tensor:
    """(blocks, ...) sums of rows' values. Blocks are long, so their sums are nearly independent."""
    blocks = problem.tensor(np.unique(problem.blocks[rows], return_inverse=True)[1])
    sums = values.new_zeros(int(blocks.max()) + 1, *values.shape[1:])
    return sums.index_add_(0, blocks, values).double()


def t_statistics(sums: Tensor) -> Tensor:
    """Of the mean of (blocks, ...) sums, against 0."""
    return sums.mean(0) / (sums.std(0) / len(sums) ** 0.5 + 1e-12)


def is_beyond_chance(blocks: Tensor, level: float = 0.002) -> bool:
    """Whether the mean of a value for each block is above 0, by a t-test."""
    return bool(t_statistics(blocks) > stdtrit(len(blocks) - 1, 1 - level))


@dataclass(frozen=True)
class Moments:
    """
    Attributes:
        statistic: J, the mean squared t-statistic of the moments; about 1 when they hold.
        effect: the share of the actions' variance that the instrument predicts in the residual,
            less what chance would give.
    """

    statistic: float
    p_value: float
    effect: float

    @property
    def passes(self) -> bool:
        return self.p_value > LEVEL or self.effect < NEGLIGIBLE


class MomentTest:
    """Call it on (N, A) residuals, to test E[r_t z_t] = 0 for the history z_t up to t-k."""

    def __init__(self, problem: Problem, k: int) -> None:
        self.problem, self.rows = problem, problem.sample(problem.rows(k))
        raw = torch.cat([problem.instruments(some, k) for some in chunks(self.rows)])
        raw -= raw.mean(0)
        gram = second_moments(np.arange(len(raw)), lambda some: raw[some])
        informative = int((torch.linalg.eigvalsh(gram) > 1e-4).sum())
        kept = whitening(gram, 1e-6)[:, : np.clip(informative, 1, MAX_INSTRUMENTS)]
        self.instruments = raw @ kept.float()

    def __call__(self, residuals: Tensor) -> Moments:
        sums = torch.cat(
            [
                block_sums(self.problem, self.rows, self.instruments * column[:, None])
                for column in residuals[self.rows].T
            ],
            dim=1,
        )
        blocks, moments = sums.shape
        statistic = float(t_statistics(sums).square().mean())
        # Correlated moments count as fewer (Satterthwaite). Chance adds 1/blocks to each square.
        correlations = torch.corrcoef(sums.T).nan_to_num().square().sum()
        overlap = max(float(correlations) - moments * (moments - 1) / blocks, moments)
        freedom = max(moments**2 / overlap, 1.0)
        chance = sums.var(0).sum() * blocks
        effect = (sums.sum(0).square().sum() - chance) / len(self.rows) ** 2 / residuals.shape[1]
        p_value = fdtrc(freedom, (blocks - 1) * freedom**0.5, statistic)
        return Moments(statistic, float(p_value), max(float(effect), 0.0))

    def strength(self) -> float:
        """The out-of-fold R^2 of the state on the instrument: near 0, the test is blind."""
        states = self.problem.states[self.rows]
        states = states - states.mean(0)
        halves = self.problem.tensor(self.problem.blocks[self.rows] % 2 == 0)
        error = 0.0
        for half in (halves, ~halves):
            fit = torch.linalg.pinv(self.instruments[half], rtol=1e-3) @ states[half]
            error += float((states[~half] - self.instruments[~half] @ fit).square().sum())
        return max(0.0, 1 - error / (float(states.square().sum()) + 1e-12))
