"""DML-IL: Algorithms 1 and 2 of "A Unifying Framework for Causal Imitation Learning with Hidden
Confounders"."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.cross_fitting import cross_fit
from confoundry.imitation.methods import DmlIl
from confoundry.imitation.problem import Scaler, chunks
from confoundry.imitation.training import Trainer, squared_error
from confoundry.policy.network import Networks

LOG_SCALE_RANGE = (-4.0, 2.0)


@dataclass(frozen=True)
class Mixture:
    """Gaussians with diagonal covariance: (..., C) weights, (..., C, d) means and scales."""

    log_weights: Tensor
    means: Tensor
    log_scales: Tensor

    @classmethod
    def from_outputs(cls, outputs: Tensor, components: int) -> Mixture:
        logits, rest = outputs.split([components, outputs.shape[-1] - components], dim=-1)
        means, log_scales = rest.unflatten(-1, (2, components, -1)).unbind(-3)
        return cls(logits.log_softmax(-1), means, log_scales.clamp(*LOG_SCALE_RANGE))

    def loss(self, values: Tensor) -> Tensor:
        """The negative log-likelihood of an entry, less its constant."""
        scaled = (values.unsqueeze(-2) - self.means) * (-self.log_scales).exp()
        log_densities = -torch.addcmul(self.log_scales, scaled, scaled, value=0.5).sum(-1)
        return -(self.log_weights + log_densities).logsumexp(-1).mean() / values.shape[-1]

    def mean(self) -> Tensor:
        return (self.log_weights.exp().unsqueeze(-1) * self.means).sum(-2)

    def sample(self, generator: torch.Generator) -> Tensor:
        weights, device = self.log_weights.exp().cpu(), self.means.device
        chosen = (
            torch.arange(len(weights)),
            torch.multinomial(weights, 1, generator=generator)[:, 0],
        )
        noise = torch.randn(self.means[:, 0].shape, generator=generator).to(device)
        return self.means[chosen] + self.log_scales[chosen].exp() * noise


def estimate(trainer: Trainer, k: int) -> Networks:
    problem, options = trainer.problem, trainer.options
    assert isinstance(options, DmlIl)
    history, rows = options.window(k), problem.rows(k)
    observations, action_count = problem.log.observations, problem.actions.shape[1]
    unseen = min(k, history)  # The window's observations that come after t-k.

    def moves(some: np.ndarray) -> np.ndarray:
        """From s_{t-k} to each unseen observation in turn: easier to model than their levels."""
        path = problem.windows(some, unseen)
        return np.diff(path, axis=1, prepend=observations[some - k, None]).reshape(len(some), -1)

    scaler = Scaler.of(moves(chunks(problem.rng.permutation(rows))[0]))
    size = len(scaler.mean) + action_count
    roll_out_model = cross_fit(
        trainer,
        rows,
        inputs=lambda some: problem.instruments(some, k),
        targets=lambda r: torch.cat([problem.tensor(scaler(moves(r))), problem.actions[r]], dim=1),
        outputs=options.components * (1 + 2 * size),
        loss=lambda outputs, values: Mixture.from_outputs(outputs, options.components).loss(values),
        folds=options.folds,
        name="roll_out_model",
        effort=0.5,
    )

    def generated_inputs(some: np.ndarray, draw: Tensor) -> Tensor:
        drawn = draw[:, :-action_count].cpu().numpy() * scaler.scale * (scaler.limit > 0)
        path = (drawn + scaler.mean).reshape(len(some), unseen, -1).cumsum(axis=1)
        windows = problem.windows(some, history)
        windows[:, -unseen:] = observations[some - k, None] + path
        return problem.features(windows)

    def batch(some: np.ndarray) -> list[Tensor]:
        mixture = Mixture.from_outputs(roll_out_model(some), options.components)
        draw = mixture.sample(problem.generator)
        # The mean of an independent draw gives the same expected gradient, with less variance.
        actions = (draw if options.loss == "joint" else mixture.mean())[:, -action_count:]
        second = [mixture.sample(problem.generator)] if options.loss == "two-sample" else []
        return [actions, *(generated_inputs(some, one) for one in [draw, *second])]

    policy = trainer.policy_networks(history)

    def loss(actions: Tensor, inputs: Tensor, second: Tensor | None = None) -> Tensor:
        if second is None:
            return squared_error(policy(inputs), actions)
        return ((actions - policy(inputs)) * (actions - policy(second))).mean()

    return trainer.train_validated(policy, batch, loss, lag=k, effort=0.5)
