"""DFIV, from "Learning Deep Features in Instrumental Variable Regression"."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from confoundry.imitation.methods import HistoryMethod

if TYPE_CHECKING:
    from torch import Tensor

    from confoundry.imitation.training import Trainer
    from confoundry.policy.network import Networks


class Dfiv(HistoryMethod):
    """Deep feature instrumental variables: two-stage least squares on learned features.

    Stage 1 regresses psi(x_t) on phi(z_t) and stage 2 regresses a_t on that prediction, both by
    ridge in closed form on each batch. phi descends stage 1's loss and psi stage 2's.
    """

    name: ClassVar[str] = "dfiv"
    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **HistoryMethod.search_space,
        "ridge": {"loguniform": [1e-3, 1.0]},
    }

    batch_size: int = Field(1024, ge=2, le=50_000)
    learning_rate: PositiveFloat = 3e-3
    ridge: PositiveFloat = 0.1

    def estimate(self, trainer: Trainer, k: int) -> Networks:
        import torch

        from confoundry.imitation.linear import ridge_regression, with_intercept
        from confoundry.imitation.problem import chunks
        from confoundry.imitation.training import squared_error

        problem = trainer.problem
        history, rows = self.window(k), problem.rows(k)
        policy = trainer.policy_networks(history)
        instrument = trainer.networks(problem.instruments(rows[:1], k).shape[1], 1)

        def batch(some: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
            return (
                problem.inputs(some, history),
                problem.instruments(some, k),
                problem.actions[some],
            )

        def stage(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            """The ridge weights, the fitted values and the penalised loss."""
            weights = ridge_regression(features, targets, self.ridge)
            fitted = features @ weights
            penalty = self.ridge * weights.square().sum() / targets.shape[1]
            return weights, fitted, squared_error(fitted, targets) + penalty

        def two_stages(
            inputs: Tensor, instruments: Tensor, actions: Tensor
        ) -> tuple[Tensor, Tensor]:
            psi, phi = (
                policy.features(inputs)[0],
                with_intercept(instrument.features(instruments)[0]),
            )
            first_loss = stage(phi, psi.detach())[2]
            weights, _, second_loss = stage(with_intercept(stage(phi.detach(), psi)[1]), actions)
            return weights, first_loss + second_loss

        trainer.train([policy, instrument], rows, batch, lambda *tensors: two_stages(*tensors)[1])
        with torch.no_grad():
            head = two_stages(*batch(chunks(problem.rng.permutation(rows))[0]))[0]
            weight, bias = policy.layer(-1)
            weight.copy_(head[:-1])
            bias.copy_(head[-1])
        return policy
