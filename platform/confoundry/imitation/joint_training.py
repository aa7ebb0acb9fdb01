"""Training a policy network and a model of its noise together."""

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.linear import ridge_regression, whitening, with_intercept
from confoundry.imitation.noise_model import ORDER, TRACE_LAGS, NoiseModel
from confoundry.imitation.problem import Problem
from confoundry.imitation.saturation import saturated, unsaturated
from confoundry.imitation.training import Trainer
from confoundry.policy.network import Networks

EFFORT, EFFORT_WITH_MOMENTS = 1.1, 2.0
SEGMENT = ORDER + 9
"""Steps that are trained on together. The first `ORDER` only feed the filter."""
PERSISTENCE, HELD_SHARE, HELD_SHARE_WITH_MOMENTS = 0.95, 0.1, 0.4
"""The filter is held at this value for this share of the training. Begun low, it would stay low,
since the policy absorbs the noise meanwhile."""
JITTER = 0.025
"""In each input's deviations."""
TRACE_JITTER, MOST_TRACE_JITTER = 3.0, 0.12
"""Without moments, inputs also move as fresh noise moves them: this many times as far, and at most
by this share of their deviation. So the policy cannot read the noise from a faint trace."""
LEAK = 0.1
"""The slope that is left beyond the bounds, so that a clipped output can still learn."""
MOMENT_WEIGHT = 1.0
DECAY = 0.2
"""The share of the usual weight decay that is needed beside the jitter."""
NOISE_ROWS = 10_000


def train_with_noise_model(
    trainer: Trainer, innovations: Tensor, used: Tensor, k: int | None = None
) -> Networks:
    """Descend the innovations of a noise model, which is fitted again after each epoch.

    Args:
        innovations: (N, D) from `state_innovations`.
        used: (history * D,) whether the policy may depend on each input.
        k: if given, the noise model has that many lags of G w, and what the history up to t-k
            predicts of the residual is penalised too.
    """
    problem, history = trainer.problem, len(used) // innovations.shape[1]
    policy = trainer.policy_networks(history)
    with torch.no_grad():
        # With no input and no weight there is no gradient, so the saved policy needs no mask.
        policy.layer(0)[0].mul_(used[:, None])
    training, back = problem.split()[0], np.arange(SEGMENT)[::-1]
    sample = problem.sample(training, NOISE_ROWS)
    needed = np.unique((sample[:, None] - np.arange(ORDER + 1)).clip(0))
    needed_inputs, residuals = problem.inputs(needed, history), torch.zeros_like(problem.actions)
    noise = NoiseModel.start(problem, innovations, PERSISTENCE, min(k or 0, TRACE_LAGS))
    instruments = _Instruments(problem, k)
    effort, held = (EFFORT_WITH_MOMENTS, HELD_SHARE_WITH_MOMENTS) if k else (EFFORT, HELD_SHARE)
    actions, sides = problem.actions, saturated(problem)
    # Where the log's actions saturate, the limit acts after the noise, and `actions` undoes it.
    leak = 1.0 if sides.any() else LEAK

    def outputs(inputs: Tensor) -> Tensor:
        free = policy(inputs)[0]
        return torch.lerp(free.clamp(*problem.bounds), free, leak)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=problem.generator).to(problem.device)

    def batch(rows: np.ndarray) -> list[Tensor]:
        nonlocal noise, actions
        if sides.any():
            actions = unsaturated(problem, sides, actions, problem.outputs(policy, clipped=False))
        residuals[needed] = actions[needed] - outputs(needed_inputs)
        noise = noise.fitted(residuals, sample, with_filter=trainer.progress >= held)

        ends = rows[: max(len(rows) // SEGMENT, len(rows) // trainer.options.batch_size + 1)]
        inside = back <= problem.log.time[ends, None]
        steps = ends[:, None] - back * inside
        inputs = problem.inputs(steps.ravel(), history).unflatten(0, steps.shape)
        # A segment shares one draw, or the filter would amplify it.
        inputs += JITTER * normal(len(ends), 1, len(used))
        if k is None:
            moves = _trace_moves(noise, sample)
            inputs[..., : moves.shape[1]] += normal(*steps.shape, len(moves)) @ moves
        known = noise.controls(steps[:, ORDER:].ravel()) @ noise.gains
        by_step = (
            part.unflatten(0, (len(ends), -1)) for part in (known, instruments(steps.ravel()))
        )
        return [inputs * used, actions[steps], problem.tensor(inside), *by_step]

    def loss(inputs: Tensor, logged: Tensor, inside: Tensor, known: Tensor, z: Tensor) -> Tensor:
        left = (logged - outputs(inputs.flatten(0, 1)).view_as(logged)) * inside[..., None]
        past = torch.cat([left[:, ORDER - lag : -lag] for lag in range(1, ORDER + 1)], dim=2)
        errors = left[:, ORDER:] - past @ noise.filter - known
        total = (noise.loss(errors) * inside[:, ORDER:]).mean()
        if k is None:
            return total
        # Products of different segments' moments estimate their square without bias.
        moments = z.mT @ left @ noise.whitening / (SEGMENT * len(z))
        squared = moments.sum(0).square().sum() - moments.square().sum()
        return total + MOMENT_WEIGHT * squared / left.shape[2]

    trainer.train([policy], training, batch, loss, name="joint", effort=effort, decay=DECAY)
    return policy


def _trace_moves(noise: NoiseModel, rows: np.ndarray) -> Tensor:
    """(A, D) the jitter along the directions in which fresh noise moves the observation."""
    problem, rows = noise.problem, rows[noise.problem.log.time[rows] > 0]
    fresh = noise.innovations[rows] @ noise.gains[: problem.states.shape[1]] @ noise.whitening
    variances, directions = torch.linalg.eigh(fresh.T @ fresh / len(rows))
    unit = fresh @ directions / (variances.abs() + 1e-6).sqrt()
    causes = torch.cat([unit, problem.states[rows - 1], problem.actions[rows - 1]], dim=1)
    moves = ridge_regression(with_intercept(causes), problem.states[rows], 1e-5)[: len(variances)]
    moves *= TRACE_JITTER * (variances / (variances + 1))[:, None]  # The share that is traced.
    return moves / (moves.square().sum(0).mean().sqrt() / MOST_TRACE_JITTER).clamp(min=1)


class _Instruments:
    """Orthonormal features of the history up to t-k; 0 where there is none, and empty with no k."""

    def __init__(self, problem: Problem, k: int | None) -> None:
        self.problem, self.k = problem, k
        if k is not None:
            raw = self._raw(problem.sample(problem.rows(k), NOISE_ROWS), k)
            self.mixing = whitening(raw.T @ raw / len(raw), 1e-2)

    def _raw(self, rows: np.ndarray, k: int) -> Tensor:
        linear = self.problem.instruments(rows, k)
        return with_intercept(torch.cat([linear, torch.tanh(2 * linear)], dim=1))

    def __call__(self, rows: np.ndarray) -> Tensor:
        if self.k is None:
            return self.problem.actions.new_zeros(len(rows), 0)
        exist = self.problem.log.time[rows] >= self.k
        features = self._raw(np.where(exist, rows, self.problem.log.time.argmax()), self.k)
        return features @ self.mixing * self.problem.tensor(exist[:, None])
