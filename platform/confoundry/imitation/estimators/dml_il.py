"""DML-IL: Algorithms 1 and 2 of "A Unifying Framework for Causal Imitation Learning with Hidden
Confounders"."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from confoundry.imitation.methods import HistoryMethod

if TYPE_CHECKING:
    from torch import Tensor

    from confoundry.imitation.training import Trainer
    from confoundry.policy.network import Networks


class DmlIl(HistoryMethod):
    """DML-IL: cloning on histories drawn from a cross-fitted roll-out model.

    A Gaussian mixture M(x_t, a_t | z_t) is fitted out of fold. With x, x' and a drawn from it,
    `independent` minimises |a - pi(x)|^2, `joint` the same with a and x from one draw (which keeps
    cloning's bias), and `two-sample` the unbiased moment loss (E[a] - pi(x)) (E[a] - pi(x')).
    """

    name: ClassVar[str] = "dml-il"
    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **HistoryMethod.search_space,
        "loss": {"choice": ["independent", "two-sample"]},
    }

    folds: int = Field(3, ge=1, le=20)
    """1 is the paper's Algorithm 1, without cross-fitting."""
    components: int = Field(5, ge=1, le=64)
    loss: Literal["independent", "joint", "two-sample"] = "two-sample"

    def estimate(self, trainer: Trainer, k: int) -> Networks:
        from confoundry.imitation.roll_out_model import RollOutModel
        from confoundry.imitation.training import squared_error

        model = RollOutModel(trainer, k, self.window(k), self.components, self.folds)
        policy = trainer.policy_networks(self.window(k))

        def batch(rows: np.ndarray) -> list[Tensor]:
            draws, mean_action = model.sample(rows, 2 if self.loss == "two-sample" else 1)
            # The mean of an independent draw gives the same expected gradient, with less variance.
            actions = draws[0][1] if self.loss == "joint" else mean_action
            return [actions, *(inputs for inputs, _ in draws)]

        def loss(actions: Tensor, inputs: Tensor, second: Tensor | None = None) -> Tensor:
            if second is None:
                return squared_error(policy(inputs), actions)
            return ((actions - policy(inputs)) * (actions - policy(second))).mean()

        return trainer.train_validated(policy, batch, loss, lag=k, effort=0.5)
