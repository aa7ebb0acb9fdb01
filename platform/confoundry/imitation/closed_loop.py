"""What keeps a clone on course once its own actions decide what it sees next.

An expert holds some inputs almost still, such as the tilt of a full spoon. Divided by their own
deviation, they look informative in the log, and are far out of range after the clone's first
errors. So each input is scaled by how far the actions could move it, and is jittered in training.
`Corrections` teach the clone to steer back to where the expert was.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

JITTER = 0.05
"""The deviation of the noise on scaled inputs."""
HUBER_WIDTH = 0.1
"""Errors beyond this many action deviations count linearly."""
LARGEST_STRAY, LARGEST_DISPLACEMENT = 3.0, 0.25
"""Of `Corrections`, in deviations of the actions and of a typical input."""
CORRECTION_GAIN = 0.25
LEAST_AGREEMENT = 0.8
"""Of the models of the log's two halves. Corrections by a wrong model steer a clone away."""
HORIZON = 4
USUAL_REACH = 2.0
MAX_ROWS, MAX_TERMS, ROWS_PER_TERM = 20_000, 600, 5


def input_scales(observations: np.ndarray, actions: np.ndarray, time: np.ndarray) -> np.ndarray:
    """What to divide each input by. A change of any column's unit or origin changes no result.

    It is the column's deviation, times (reach / usual)^2 where its `reach` is above the usual one:
    twice the median column's, and at least 2. So most columns keep their deviation.

    Args:
        observations: (N, D), episode after episode.
        actions: (N, A) numbers; give discrete actions one-hot.
        time: (N,) each row's step within its episode.

    Returns:
        (D,) positive scales; 1 for a constant column.
    """
    deviations = _deviations(observations)
    reaches = reach(observations, actions, time)
    usual = USUAL_REACH * max(1.0, float(np.median(reaches)))
    return deviations * np.maximum(1, reaches / usual) ** 2


@dataclass(frozen=True)
class _Dynamics:
    """The regression (s[t + 4] - s[t]) = c(s) + B(s) a, where c and B are linear.

    s is s[t + 2], and a the mean of the four actions.

    Attributes:
        basis: (N, K) a constant, and s along `directions` (D, K - 1), its principal ones.
        pushes: (N, A) a.
        changes: (N, D).
    """

    directions: np.ndarray
    basis: np.ndarray
    pushes: np.ndarray
    changes: np.ndarray

    @classmethod
    def of(cls, states: np.ndarray, actions: np.ndarray, time: np.ndarray) -> Self | None:
        """From centred states and actions of about unit size; None if there are too few."""
        starts = np.flatnonzero(time[HORIZON:] >= HORIZON)
        starts = starts[:: 1 + len(starts) // MAX_ROWS]
        terms = min(MAX_TERMS, len(starts) // (2 * ROWS_PER_TERM)) // (1 + actions.shape[1])
        if terms < 2:
            return None
        middles, totals = states[starts + HORIZON // 2], np.cumsum(actions, axis=0) - actions
        directions = np.linalg.eigh(middles.T @ middles).eigenvectors[:, 1 - terms :]
        return cls(
            directions,
            np.column_stack([np.ones(len(starts)), middles @ directions]),
            (totals[starts + HORIZON] - totals[starts]) / HORIZON,
            states[starts + HORIZON] - states[starts],
        )

    def terms(self, pushes: np.ndarray) -> np.ndarray:
        """(N, A K) what B's coefficients multiply."""
        return (pushes[:, :, None] * self.basis[:, None]).reshape(len(pushes), -1)

    def fit(self, ridge: float, rows: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """B's (A K, D) coefficients, and each input's unexplained variance."""
        design = np.hstack([self.basis, self.terms(self.pushes)])[rows]
        gram = design.T @ design + ridge * len(design) * np.eye(design.shape[1])
        found = np.linalg.solve(gram, design.T @ self.changes[rows])
        return found[self.basis.shape[1] :], (self.changes[rows] - design @ found).var(axis=0)

    def moves_by_halves(self, pushes: np.ndarray, ridge: float) -> list[np.ndarray]:
        """(N, D) B(s) times these pushes, by a fit to each half of the log."""
        terms, middle = self.terms(pushes), len(pushes) // 2
        return [terms @ self.fit(ridge, half)[0] for half in (slice(middle), slice(middle, None))]


def reach(observations: np.ndarray, actions: np.ndarray, time: np.ndarray) -> np.ndarray:
    """(D,) how many of its deviations each input would move in 4 steps of unsteered actions.

    That is the root mean square of B(s) a over independent s and a, in a bilinear model of the
    dynamics. Each half of the log gets a fit, and only what the two agree on counts. A short log
    gives 0.
    """
    states, pushes = (
        (values - values.mean(axis=0)) / _deviations(values)
        for values in (observations.astype(float), actions.astype(float))
    )
    if (model := _Dynamics.of(states, pushes, time)) is None:
        return np.zeros(states.shape[1])
    draws = np.random.default_rng(0).normal(0, model.pushes.std(axis=0), model.pushes.shape)
    first, second = model.moves_by_halves(draws, 1e-9)
    return np.sqrt((first * second).mean(axis=0).clip(min=0))


class Corrections:
    """Examples of how to get back on course, which a good expert's log never shows.

    A logged (s, a) becomes (s + B(s) u, a - u / 4): where a stray action u would have led, by a
    bilinear model of the log's dynamics, and the action that undoes a quarter of it. Where the log
    covers the neighbouring states, these cancel out. The idea is that of "CCIL: Continuity-based
    Data Augmentation for Corrective Imitation Learning".

    Args:
        inputs: (N, D) centred and scaled observations, episode after episode.
        actions: (N, A) continuous actions, standardised.
        time: (N,) each row's step within its episode.
    """

    def __init__(self, inputs: np.ndarray, actions: np.ndarray, time: np.ndarray) -> None:
        self._size = 0.0
        if (model := _Dynamics.of(inputs.astype(float), actions.astype(float), time)) is None:
            return
        effects, unexplained = model.fit(1e-4)
        moved = unexplained < model.changes.var(axis=0) / 2
        draws = np.random.default_rng(0).normal(size=model.pushes.shape)
        first, second = (moves[:, moved] for moves in model.moves_by_halves(draws, 1e-4))
        agreement = 2 * (first * second).sum(axis=0) / (first**2 + second**2).sum(axis=0)
        if not moved.any() or np.median(agreement) < LEAST_AGREEMENT:
            return
        effects = effects * moved / HORIZON
        typical = np.median((model.terms(draws) @ effects).std(axis=0)[moved])
        self._size = LARGEST_STRAY / max(1, LARGEST_STRAY * typical / LARGEST_DISPLACEMENT)
        self._effects, self._directions = (
            torch.tensor(x).float() for x in (effects, model.directions)
        )

    def __call__(
        self, inputs: Tensor, actions: Tensor, generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """(B, D) inputs and their (B, A) actions, each led astray by a different amount."""
        if not self._size:
            return inputs, actions
        sizes = self._size * torch.rand(len(inputs), 1, generator=generator)
        strays = (sizes * torch.randn(actions.shape, generator=generator)).to(inputs)
        basis = torch.nn.functional.pad(inputs @ self._directions.to(inputs), (1, 0), value=1)
        moves = (strays[:, :, None] * basis[:, None]).flatten(1) @ self._effects.to(inputs)
        return inputs + moves, actions - CORRECTION_GAIN * strays


def _deviations(values: np.ndarray) -> np.ndarray:
    deviations = values.std(axis=0, dtype=float)
    return np.where(deviations > 1e-12 * np.abs(values).max(axis=0), deviations, 1.0)


def jittered(inputs: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """(..., D) scaled inputs plus Gaussian noise, so that nearby states get like actions."""
    return inputs + JITTER * torch.randn(inputs.shape, generator=generator).to(inputs)


def cloning_loss(predicted: Tensor, actions: Tensor) -> Tensor:
    """Huber's loss. Where the expert did one of two things, it follows the commoner, not the mean.

    Args:
        predicted: (..., B, A), in deviations of each action.
        actions: the same, or anything that broadcasts to it.
    """
    return torch.nn.functional.smooth_l1_loss(
        predicted, actions.expand_as(predicted), beta=HUBER_WIDTH
    )
