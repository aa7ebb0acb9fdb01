"""AdamW by torch's own fused update. The class `torch.optim.AdamW` would add 1.1 s of imports."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """Moves `parameters` in place. `means`, `squares` and `steps` have a tensor for each."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        decay: float = 0.0,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
    ) -> None:
        self.parameters = list(parameters)
        self.means = [torch.zeros_like(p) for p in self.parameters]
        self.squares = [torch.zeros_like(p) for p in self.parameters]
        self.steps = [torch.zeros((), device=p.device) for p in self.parameters]
        self.decay, self.betas, self.epsilon = decay, betas, epsilon

    def descend(self, loss: Tensor, rate: float) -> None:
        self.step(torch.autograd.grad(loss, self.parameters, materialize_grads=True), rate)

    @torch.no_grad()
    def step(self, gradients: Iterable[Tensor], rate: float) -> None:
        adamw(
            self.parameters,
            [gradient.contiguous() for gradient in gradients],
            self.means,
            self.squares,
            [],
            self.steps,
            fused=True,
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=rate,
            weight_decay=self.decay,
            eps=self.epsilon,
            maximize=False,
        )
