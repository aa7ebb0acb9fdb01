"""Helper models that never see the rows they predict."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from confoundry.imitation.problem import MAX_VALIDATION_ROWS, chunks
from confoundry.imitation.training import Trainer
from confoundry.policy.network import Networks


@dataclass(frozen=True)
class OutOfFold:
    """Called on rows, it answers each with the member that did not learn from it."""

    networks: Networks
    inputs: Callable[[np.ndarray], Tensor]
    fold_of_row: np.ndarray

    @torch.no_grad()
    def __call__(self, rows: np.ndarray) -> Tensor:
        features, fold = self.inputs(rows), self.fold_of_row[rows]
        members = [np.flatnonzero(fold == member) for member in range(self.networks.members)]
        padded = self.networks(pad_sequence([features[own] for own in members], batch_first=True))
        predictions = padded.new_empty(len(rows), padded.shape[-1])
        for member, own in enumerate(members):
            predictions[own] = padded[member, : len(own)]
        return predictions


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
) -> OutOfFold:
    """Train all folds as one batched model.

    Member f learns from the rows outside fold f. With one fold, it learns from all of them.
    """
    problem = trainer.problem
    fold_of_row = problem.folds(folds)
    networks = trainer.networks(inputs(rows[:1]).shape[1], outputs, members=folds)
    predict = OutOfFold(networks, inputs, fold_of_row)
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
