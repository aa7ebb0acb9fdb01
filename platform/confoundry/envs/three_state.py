"""The example in appendix B.1 of "On Covariate Shift of Latent Confounders in Imitation and
Reinforcement Learning"."""

import numpy as np
from pydantic import Field

from confoundry.envs.finite import ContextualMdp, FiniteEnvironment
from confoundry.envs.grid import toward_reverse

A, B, C = range(3)
TO_B, TO_C = range(2)


class ThreeState(FiniteEnvironment):
    """From A, go to the sink B or C. B pays 1 a step in the first context, and C in the second."""

    rho: float = Field(0.8, ge=0, le=1)
    """The probability of the first context in the expert's data."""
    beta: float = Field(0.0, ge=0, le=1)
    """Online it is rho at 0, and 1 - rho at 1."""
    gamma: float = Field(0.9, gt=0, lt=1)

    def mdp(self) -> ContextualMdp:
        next_states = np.array([[B, C], [B, B], [C, C]])
        rewards = np.zeros((2, 3, 2))
        rewards[0, B] = rewards[1, C] = 1
        return ContextualMdp(
            transitions=np.eye(3)[[next_states, next_states]],
            rewards=rewards,
            starts=np.eye(3)[[A, A]],
            contexts=toward_reverse(np.array([self.rho, 1 - self.rho]), self.beta),
            expert=np.eye(2)[np.array([[TO_B, TO_B, TO_C], [TO_C, TO_B, TO_C]])],
            gamma=self.gamma,
        )

    def for_demonstrations(self) -> ThreeState:
        return self.model_copy(update={"beta": 0.0})
