"""Moving a policy's last layer until its residual is orthogonal to the instrument."""

import copy

import numpy as np
import torch
from scipy.optimize import OptimizeResult, minimize
from torch import Tensor

from confoundry.imitation.innovations import noise_lags
from confoundry.imitation.linear import second_moments, solve, whitening, with_intercept
from confoundry.imitation.problem import CHUNK_ROWS, Problem, chunks
from confoundry.policy.network import Networks

CURVED_FEATURES = 16
# Prior sizes of the correction, in residual deviations. Confounding bias is mostly linear.
LINEAR_PRIOR, CURVED_PRIOR = 2.0, 0.05
MOMENT_TRUST = 5.0
"""How much more the moments, which always hold, weigh than the noise model, which may not."""
CLEARLY_LIKELIER = 3.0
"""In log-likelihood."""
DAMPING = 0.01
"""The R^2 on the instrument below which the cautious correction leaves a direction alone."""
RESIDUAL_FLOOR = 1e-2
"""Keeps action directions that are free of noise from taking all the weight."""


class _Basis:
    """Orthonormal features: the policy's inputs, then what its hidden layer adds to them."""

    def __init__(self, problem: Problem, networks: Networks) -> None:
        self.problem, self.networks = problem, networks
        self.linear = linear = networks.sizes[0] + 1
        gram = second_moments(problem.sample(problem.rows(), CHUNK_ROWS), self._raw)
        inputs = whitening(gram[:linear, :linear], 1e-5)
        overlap = inputs @ inputs.T @ gram[:linear, linear:]
        added = gram[linear:, linear:] - gram[linear:, :linear] @ overlap
        variances = torch.linalg.eigvalsh(added).flip(0)[:CURVED_FEATURES].clamp(min=1e-12)
        curved = whitening(added, 1e-4 * float(variances[0]) + 1e-9)[:, :CURVED_FEATURES]
        self.mixing = torch.block_diag(inputs, curved)
        self.mixing[:linear, linear:] = -overlap @ curved
        flat = variances.new_full((linear,), LINEAR_PRIOR / linear**0.5)
        self.prior = torch.cat([flat, CURVED_PRIOR * (variances / variances[0]) ** 0.25])[:, None]

    def _raw(self, rows: np.ndarray) -> Tensor:
        inputs = self.problem.inputs(rows, self.problem.history_of(self.networks))
        with torch.no_grad():
            return torch.cat([with_intercept(inputs), self.networks.features(inputs)[0]], dim=1)

    def __call__(self, rows: np.ndarray) -> Tensor:
        return (self._raw(rows).double() @ self.mixing).float()

    def added_to_networks(self, weights: Tensor) -> Networks:
        raw = (self.mixing @ (self.prior * weights)).float()
        networks = copy.deepcopy(self.networks)
        assert networks.shortcut is not None
        with torch.no_grad():
            networks.shortcut.add_(raw[: self.linear - 1])
            networks.layer(-1)[1].add_(raw[self.linear - 1])
            networks.layer(-1)[0].add_(raw[self.linear :])
        return networks


class Corrector:
    """Corrections of one policy. With `innovations`, the noise model's likelihood joins them."""

    def __init__(
        self, problem: Problem, networks: Networks, innovations: Tensor | None = None
    ) -> None:
        self.problem, self.basis = problem, _Basis(problem, networks)
        self.actions = problem.actions.shape[1]
        # Each row: the residual, then the features.
        self.series = torch.cat(
            [
                problem.residuals(networks),
                torch.cat([self.basis(r) for r in chunks(problem.rows())]),
            ],
            dim=1,
        )
        self.likelihood = None
        if innovations is not None:
            self.likelihood = _NoiseLikelihood(problem, self.series, self.basis.prior, innovations)

    def two_stage(self, k: int) -> Networks:
        """Ridge two-stage least squares."""
        target, design = self._moments(k).sum(0).tensor_split([self.actions], dim=1)
        return self.basis.added_to_networks(solve(design.T @ design, design.T @ target, 1.0))

    def cautious_two_stage(self, k: int) -> Networks:
        """For a policy with history, whose many weak instruments would bring the noise back.

        Each half of the log is paired with the other, so that chance correlations cancel, and
        directions that the instrument barely predicts are left alone.
        """
        targets, designs = self._moments(k).tensor_split([self.actions], dim=2)
        crossed = 2 * (designs.mT @ targets.flip(0)).sum(0)
        design = designs.sum(0)
        ridge = 1 + DAMPING * len(self.problem.log) / k * self.basis.prior.square()
        return self.basis.added_to_networks(solve(design.T @ design, crossed, ridge))

    def with_noise_model(self, k: int, differenced: bool = False) -> Networks:
        """`differenced` takes the moments of r_t - r_{t-1}, which hold under a slow context too."""
        assert self.likelihood is not None
        target, design = self._moments(k, differenced).sum(0).tensor_split([self.actions], dim=1)
        return self.basis.added_to_networks(self.likelihood.minimise(target, design))

    def _moments(self, k: int, differenced: bool = False) -> Tensor:
        """(2, instruments, actions + features) each half of the log's part of the moments.

        They are in standard errors for a residual of variance 1, with features in prior units.
        """
        problem, lag = self.problem, k + differenced
        rows = problem.rows(lag)

        def columns(some: np.ndarray) -> Tensor:
            curved = self.series[some - lag, self.actions + self.basis.linear :]
            instruments = with_intercept(torch.cat([problem.instruments(some, lag), curved], dim=1))
            now = self.series[some] - self.series[some - 1] if differenced else self.series[some]
            return torch.cat([instruments, now], dim=1)

        halves = np.array_split(rows, 2)
        grams = torch.stack([second_moments(half, columns) / 2 for half in halves])
        count = grams.shape[1] - self.series.shape[1]
        moments = whitening(grams.sum(0)[:count, :count], 1e-3).T @ grams[:, :count, count:]
        moments[..., self.actions :] *= self.basis.prior.T
        # Moments k steps apart are uncorrelated, so there are at least len(rows) / k of them.
        return moments * (len(rows) / (1 if differenced else k)) ** 0.5


class _NoiseLikelihood:
    """The model r_t = sum_j Phi_j r_{t-j} + B v_t + white, with Phi and B profiled out.

    It is one-sided, so its Jacobian is 1 and smooth residuals get no undue credit. It needs only
    second moments, so a trial of the weights costs nothing that grows with the log.
    """

    def __init__(
        self, problem: Problem, series: Tensor, prior: Tensor, innovations: Tensor
    ) -> None:
        self.prior, self.actions = prior, problem.actions.shape[1]
        lags = np.arange(noise_lags(problem) + 1)
        rows = problem.sample(problem.rows(lags[-1]))
        gram = second_moments(
            rows, lambda r: torch.cat([problem.lagged(series, r, lags), innovations[r]], dim=1)
        )
        self.count, self.lags, self.size = len(rows), len(lags), len(lags) * series.shape[1]
        self.gram = gram
        covariance = gram[: self.actions, : self.actions]
        self.identity = torch.eye(self.actions).to(gram)
        floor = RESIDUAL_FLOOR * covariance.trace() / self.actions + 1e-12
        self.covariance = covariance + floor * self.identity

    def loss(self, weights: Tensor) -> Tensor:
        """The negative log-likelihood of the residuals that `weights` would leave."""
        to_residual = torch.cat([self.identity, -self.prior * weights])

        def reduce_columns(matrix: Tensor) -> Tensor:
            lagged = matrix[:, : self.size].unflatten(1, (self.lags, -1)) @ to_residual
            return torch.cat([lagged.flatten(1), matrix[:, self.size :]], dim=1)

        joint, now = reduce_columns(reduce_columns(self.gram).T), self.actions
        fitted = solve(joint[now:, now:], joint[now:, :now], 1e-5 * self.covariance.trace())
        left = joint[:now, :now] - joint[:now, now:] @ fitted
        return torch.logdet(left + RESIDUAL_FLOOR * self.covariance) * self.count / 2

    def minimise(self, target: Tensor, design: Tensor) -> Tensor:
        """Minimise the likelihood, the moments and the prior together."""
        root = torch.linalg.cholesky(self.covariance)
        target = torch.linalg.solve_triangular(root.T, target, upper=True, left=False)
        start = solve(design.T @ design, design.T @ target, 1.0)

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            unit = torch.tensor(flat.reshape(start.shape), device=start.device, requires_grad=True)
            penalty = MOMENT_TRUST * (target - design @ unit).square().sum() + unit.square().sum()
            value = self.loss(unit @ root.T) + penalty / 2
            return value.item(), torch.autograd.grad(value, unit)[0].cpu().numpy().ravel()

        def descend(first: np.ndarray) -> OptimizeResult:
            options = {"maxiter": 100, "maxcor": 30, "ftol": 1e-8}
            with torch.enable_grad():
                return minimize(objective, first, jac=True, method="L-BFGS-B", options=options)

        best = descend(start.cpu().numpy().ravel())
        # Cloning lies near a ridge of the likelihood, with the truth on one side and a false
        # optimum on the other. A weak instrument may start on either.
        mirrored = descend(-best.x)
        if mirrored.fun < best.fun - CLEARLY_LIKELIER:
            best = mirrored
        return torch.as_tensor(best.x.reshape(start.shape)).to(start) @ root.T
