"""The one training loop."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from confoundry.errors import ConfoundryError
from confoundry.imitation.adam import AdamW
from confoundry.imitation.problem import CHUNK_ROWS, Problem
from confoundry.imitation.settings import Training
from confoundry.method import Log, discard
from confoundry.policy.network import Networks

USUAL_ROWS, USUAL_EPOCHS, MAX_ROUNDS = 17_500, 40, 200
VALIDATION_PIECES = 8
WIDE_FROM_ENTRIES = 10

Batch = Callable[[np.ndarray], Sequence[Tensor]]
"""From row numbers to the tensors that a loss takes, a row each."""


@contextmanager
def one_thread() -> Iterator[None]:
    """Small networks gain nothing from threads, and equal seeds then give equal results."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with threadpool_limits(1, user_api="blas"), torch.enable_grad():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


@dataclass
class Trainer:
    """Trains networks on one problem with one method's options.

    Attributes:
        problem: the scaled log.
        options: sizes and rates.
        log: takes the learning curves.
        progress: the share of the present training that is done.
    """

    problem: Problem
    options: Training
    log: Log = discard
    progress: float = 0.0
    rounds_logged: int = 0

    def networks(self, inputs: int, outputs: int, members: int = 1) -> Networks:
        """New networks: (B, inputs) -> (members, B, outputs)."""
        wide = self.problem.states.shape[1] >= WIDE_FROM_ENTRIES
        width = self.options.width or (128 if wide else 64)
        return Networks(
            [inputs, width, width, outputs],
            members,
            self.options.activation,
            shortcut=self.options.has_shortcut,
            generator=self.problem.generator,
        ).to(self.problem.device)

    def policy_networks(self, history: int) -> Networks:
        """A new policy: `problem.inputs(rows, history)` -> (1, B, A) scaled actions."""
        return self.networks(history * self.problem.states.shape[1], self.problem.actions.shape[1])

    def train(
        self,
        networks: Sequence[Networks],
        rows: np.ndarray,
        batch: Batch,
        loss: Callable[..., Tensor],
        validate: Callable[[], Tensor] | None = None,
        name: str = "policy",
        effort: float = 1.0,
        decay: float = 1.0,
        betas: tuple[float, float] = (0.9, 0.99),
    ) -> None:
        """Descend `loss(*batch(some rows))`, and keep the weights that `validate` finds least.

        A round is an epoch, or `CHUNK_ROWS` rows of a larger log. `batch` is called once a round.
        `effort` scales the default number of rounds, and `decay` the weight decay.
        """
        options, size = self.options, min(len(rows), CHUNK_ROWS)
        if options.epochs:
            rounds = math.ceil(options.epochs * len(rows) / size)
        else:
            # The work grows as the square root of the data.
            usual = USUAL_EPOCHS * math.sqrt(USUAL_ROWS * len(rows)) / size
            rounds = math.ceil(effort * min(usual, MAX_ROUNDS))
        pieces = math.ceil(size / options.batch_size)
        parameters = (parameter for one in networks for parameter in one.parameters())
        optimiser = AdamW(parameters, decay * options.weight_decay, betas)
        order, best, best_weights = np.empty(0, int), math.inf, None
        for round_ in range(rounds):
            self.progress = round_ / rounds
            if len(order) < size:
                order = np.concatenate([order, self.problem.rng.permutation(len(rows))])
            with torch.no_grad():
                tensors, order = batch(rows[order[:size]]), order[size:]
            total = torch.zeros((), device=self.problem.device)
            minibatches = zip(*(tensor.tensor_split(pieces) for tensor in tensors), strict=True)
            for piece, minibatch in enumerate(minibatches):
                share = (1 + math.cos(math.pi * (round_ + piece / pieces) / rounds)) / 2
                value = loss(*minibatch)
                optimiser.descend(value, options.learning_rate * share)
                total += value.detach()
            curve = {f"{name}_loss": float(total) / pieces}
            if not math.isfinite(total):
                raise ConfoundryError(f"Training the {name} diverged. Lower 'learning_rate'.")
            if validate is not None:
                with torch.no_grad():
                    held_out = curve[f"{name}_validation_loss"] = float(validate())
                if held_out < best:
                    best, best_weights = (
                        held_out,
                        [p.detach().clone() for p in optimiser.parameters],
                    )
            self.rounds_logged += 1
            self.log(self.rounds_logged, curve)
        for parameter, weights in zip(optimiser.parameters, best_weights or [], strict=False):
            parameter.data = weights

    def train_validated(
        self,
        networks: Networks,
        batch: Batch,
        loss: Callable[..., Tensor],
        lag: int = 0,
        effort: float = 1.0,
    ) -> Networks:
        """Train one network, and keep the epoch at which `loss` is least on held-out rows.

        Args:
            networks: what to train; it is also returned.
            batch: from (B,) row numbers to tensors with a row each.
            loss: from those tensors to a number.
            lag: use only the rows that have this many earlier steps in their episode.
            effort: scales the default number of epochs.
        """
        training, validation = self.problem.split(lag)
        with torch.no_grad():
            count = min(VALIDATION_PIECES, len(validation))
            pieces = [batch(rows) for rows in np.array_split(validation, count)]

        def validate() -> Tensor:
            # Without the worst quarter: one episode unlike any other would stop training at once.
            losses = torch.stack([loss(*piece) for piece in pieces]).sort().values
            return losses[: count - count // 4].mean()

        self.train([networks], training, batch, loss, validate, effort=effort)
        return networks


def squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    """The mean squared distance of (members, B, A) outputs from (B, A) targets."""
    return torch.nn.functional.mse_loss(outputs, targets.expand_as(outputs))


@torch.no_grad()
def widened(policy: Networks, inputs: int) -> Networks:
    """A copy that takes the inputs of a longer window, and as yet ignores the new ones."""
    sizes = [inputs, *policy.sizes[1:]]
    networks = Networks(sizes, 1, policy.activation, True, torch.Generator())
    for wide, narrow in zip(networks.parameters(), policy.parameters(), strict=True):
        wide.zero_()[:, : narrow.shape[1]] = narrow
    return networks.to(policy.layer(0)[0].device)
