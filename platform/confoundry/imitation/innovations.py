"""What the past cannot predict: of the state, and of a policy's residual."""

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.cross_fitting import cross_fit
from confoundry.imitation.linear import ridge_regression, with_intercept
from confoundry.imitation.problem import CHUNK_ROWS, Problem, chunks
from confoundry.imitation.training import Trainer, squared_error

MAX_NOISE_LAGS = 16
NEIGHBOURS = 3
MAD_TO_DEVIATION = 1.4826
OUTLIER_LIMIT = 3.0


def state_innovations(trainer: Trainer) -> Tensor:
    """(N, D) v_t = s_t - f(past states and actions), out of fold; 0 on an episode's first step."""
    problem = trainer.problem
    rows = problem.rows(1)
    # A drifting entry, such as a position, is best learned as a change on that change's scale.
    drifts = problem.tensor(problem.change_scaler.scale < problem.state_scaler.scale)

    def targets(some: np.ndarray) -> Tensor:
        level, change = problem.inputs(some, 2).chunk(2, dim=1)
        return torch.where(drifts, change, level)

    predict = cross_fit(
        trainer,
        rows,
        lambda some: problem.instruments(some, 1),
        targets,
        problem.states.shape[1],
        squared_error,
        folds=2,
        name="dynamics",
        effort=0.6,
    )
    innovations = torch.zeros_like(problem.states)
    innovations[rows] = torch.cat([targets(some) - predict(some) for some in chunks(rows)])
    return innovations / (innovations.std(0) + 1e-3)


def without_outliers(problem: Problem, innovations: Tensor) -> Tensor:
    """Clip the jumps that the dynamics model misses, which would drown the noise's trace."""
    later = problem.tensor(problem.log.time > 0)
    centred = innovations - innovations[later].median(0).values
    spread = MAD_TO_DEVIATION * centred[later].abs().median(0).values + 1e-6
    return (centred / spread).clamp(-OUTLIER_LIMIT, OUTLIER_LIMIT) * later[:, None]


def noise_lags(problem: Problem) -> int:
    """The order of the residual's autoregression: short episodes keep two thirds of their rows."""
    typical = np.median(problem.log.lengths[problem.log.episode_of_row])
    return int(np.clip(min(typical // 3, len(problem.log) // 200), 1, MAX_NOISE_LAGS))


def unexplained(problem: Problem, residuals: Tensor, innovations: Tensor) -> Tensor:
    """Each held-out row's squared error, once the past and the innovations have had their say.

    A policy cannot lower this by copying the noise or the last action: the regression does both.
    """

    def controls(rows: np.ndarray) -> Tensor:
        past = problem.lagged(residuals, rows, np.arange(1, noise_lags(problem) + 1))
        surprises = problem.lagged(innovations, rows, np.arange(NEIGHBOURS + 1))
        return with_intercept(torch.cat([past, surprises], dim=1))

    training, validation = problem.split(1)
    training = problem.sample(training, CHUNK_ROWS)
    weights = ridge_regression(controls(training), residuals[training], 1e-4)
    return (residuals[validation] - controls(validation) @ weights).square().mean(1)
