"""ResiduIL, from "Causal Imitation Learning under Temporally Correlated Noise"."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, NonNegativeFloat, PositiveFloat

from confoundry.imitation.estimators.game import play
from confoundry.imitation.methods import NetworkMethod

if TYPE_CHECKING:
    from torch import Tensor

    from confoundry.imitation.training import Trainer
    from confoundry.policy.network import Networks


class Residuil(NetworkMethod):
    """ResiduIL: a memoryless policy against an adversary that sees the instrument.

    min_pi max_f E[2 (a_t - pi(s_t)) f(z_t) - f(z_t)^2] + cloning_weight E|a_t - pi(s_t)|^2.
    """

    name: ClassVar[str] = "residuil"
    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **NetworkMethod.search_space,
        "cloning_weight": {"loguniform": [1e-3, 1.0]},
    }

    batch_size: int = Field(256, ge=2, le=50_000)
    learning_rate: PositiveFloat = 3e-3
    cloning_weight: NonNegativeFloat = 0.05

    def estimate(self, trainer: Trainer, k: int) -> Networks:
        def losses(residual: Tensor, witness: Tensor) -> Tensor:
            policy_loss = 2 * residual * witness.detach() + self.cloning_weight * residual.square()
            adversary_loss = witness.square() - 2 * residual.detach() * witness
            return (policy_loss + adversary_loss).mean()

        return play(trainer, k, 1, losses)
