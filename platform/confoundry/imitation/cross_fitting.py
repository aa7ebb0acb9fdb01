"""Helper models that never see the rows they predict."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from confoundry.imitation.problem import MAX_VALIDATION_ROWS, chunks
from confoundry.imitation.training import Trainer


def cross_fit(
    trainer: Trainer,
    rows: np.ndarray,
    inputs: Callable[[np.ndarray], Tensor],
    targets: Callable[[np.ndarray], Tensor],
    outputs: int,
    loss: Callable[[Tensor, Tensor], Tensor],
    folds: int,
    name: str,
    effort: float = 1.0,
) -> Callable[[np.ndarray], Tensor]:
    """Train all folds as one batched model, and return its out-of-fold predictor.

    Member f learns from the rows outside fold f. With one fold, it learns from all of them.
    """
    problem = trainer.problem
    fold_of_row = problem.folds(folds)
    networks = trainer.networks(inputs(rows[:1]).shape[1], outputs, members=folds)

    def predict(some: np.ndarray) -> Tensor:
        features, fold = inputs(some), fold_of_row[some]
        members = [np.flatnonzero(fold == member) for member in range(folds)]
        with torch.no_grad():
            padded = networks(pad_sequence([features[own] for own in members], batch_first=True))
        predictions = padded.new_empty(len(some), outputs)
        for member, own in enumerate(members):
            predictions[own] = padded[member, : len(own)]
        return predictions

    outside = [rows[fold_of_row[rows] != member] for member in range(folds)]
    outside = [own if len(own) else rows for own in outside]
    # Column f lists member f's rows; the shorter lists wrap around.
    table = np.stack([np.resize(own, max(map(len, outside))) for own in outside], axis=1)

    def batch(some: np.ndarray) -> list[Tensor]:
        unique, places = np.unique(some, return_inverse=True)
        return [make(unique)[places.reshape(some.shape)] for make in (inputs, targets)]

    validation = chunks(problem.rng.permutation(rows))[0][: MAX_VALIDATION_ROWS // 4]
    expected = targets(validation)
    trainer.train(
        [networks],
        table,
        batch,
        lambda x, y: loss(networks(x.transpose(0, 1)), y.transpose(0, 1)),
        lambda: loss(predict(validation), expected),
        name,
        effort,
    )
    return predict
