"""DML-IL's roll-out model: a cross-fitted Gaussian mixture for what follows step t-k."""

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Categorical, Independent, MixtureSameFamily, Normal

from confoundry.imitation.cross_fitting import cross_fit
from confoundry.imitation.problem import Scaler, chunks
from confoundry.imitation.training import Trainer

LOG_SCALE_RANGE = (-4.0, 2.0)


def mixture(outputs: Tensor, components: int) -> MixtureSameFamily:
    """(..., components * (1 + 2 d)) network outputs -> Gaussians with diagonal covariance."""
    logits, rest = outputs.split([components, outputs.shape[-1] - components], dim=-1)
    means, log_scales = rest.unflatten(-1, (2, components, -1)).unbind(-3)
    parts = Normal(means, log_scales.clamp(*LOG_SCALE_RANGE).exp(), validate_args=False)
    weights = Categorical(logits=logits, validate_args=False)
    return MixtureSameFamily(weights, Independent(parts, 1, False), validate_args=False)


class RollOutModel:
    """M(x_t, a_t | z_t), fitted out of fold.

    Args:
        k: the instrument is the history up to t-k.
        history: how many observations x_t holds.
        components: of the mixture.
        folds: 1 fits without cross-fitting.
    """

    def __init__(self, trainer: Trainer, k: int, history: int, components: int, folds: int) -> None:
        problem = self._problem = trainer.problem
        self._k, self._history, self._components = k, history, components
        self._unseen = min(k, history)  # The window's observations that come after t-k.
        rows = problem.rows(k)
        self._scaler = Scaler.of(self._moves(chunks(problem.rng.permutation(rows))[0]))
        size = len(self._scaler.mean) + problem.actions.shape[1]

        def targets(some: np.ndarray) -> Tensor:
            moves = problem.tensor(self._scaler(self._moves(some)))
            return torch.cat([moves, problem.actions[some]], dim=1)

        self._predict = cross_fit(
            trainer,
            rows,
            inputs=lambda some: problem.instruments(some, k),
            targets=targets,
            outputs=components * (1 + 2 * size),
            loss=lambda out, values: -mixture(out, components).log_prob(values).mean() / size,
            folds=folds,
            name="roll_out_model",
            effort=0.5,
        )

    def sample(self, rows: np.ndarray, count: int) -> tuple[list[tuple[Tensor, Tensor]], Tensor]:
        """`count` independent draws of (B, history * D) inputs and (B, A) actions; and E[a | z]."""
        model, moves = mixture(self._predict(rows), self._components), len(self._scaler.mean)
        with torch.random.fork_rng():  # torch's distributions take no generator.
            torch.manual_seed(self._problem.rng.integers(2**31))
            draws = model.sample((count,))
        pairs = [(self._inputs(rows, draw[:, :moves]), draw[:, moves:]) for draw in draws]
        return pairs, model.mean[:, moves:]

    def _moves(self, rows: np.ndarray) -> np.ndarray:
        """From s_{t-k} to each unseen observation in turn: easier to model than their levels."""
        start = self._problem.log.observations[rows - self._k, None]
        path = self._problem.windows(rows, self._unseen)
        return np.diff(path, axis=1, prepend=start).reshape(len(rows), -1)

    def _inputs(self, rows: np.ndarray, scaled_moves: Tensor) -> Tensor:
        problem, scaler = self._problem, self._scaler
        moves = scaled_moves.cpu().numpy() * scaler.scale * (scaler.limit > 0) + scaler.mean
        windows = problem.windows(rows, self._history)
        path = moves.reshape(len(rows), self._unseen, -1).cumsum(axis=1)
        windows[:, -self._unseen :] = problem.log.observations[rows - self._k, None] + path
        return problem.features(windows)
