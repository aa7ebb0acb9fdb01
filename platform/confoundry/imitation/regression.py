"""Prediction-error regression: the exact fit of a policy that is linear in its features.

For each direction of the actions, with features x_t and the residual r_t = a_t - theta' x_t,

    r_t = phi_1 r_{t-1} + ... + phi_p r_{t-p} + g' w_t + innovation_t,

where w_t is what the past does not predict of the features. The innovations' variance is
minimised by Levenberg-Marquardt. A step needs only second moments, so its cost does not grow
with the log.
"""

import math

import numpy as np
import torch
from torch import Tensor

from confoundry.imitation.estimate import FOLDS, Estimate
from confoundry.imitation.linear import ridge_regression, solve

STARTS: dict[float, list[tuple[float, float]]] = {
    1: [(0, 0), (0.7, 0), (0.95, 0)],
    2: [(0, -0.6), (1.0, -0.6), (1.5, -0.8)],
    4: [(0.8, 0)],
    math.inf: [(0, 0), (0.9, 0), (1.3, -0.6)],
}
"""By the filter's order, its first two coefficients at the start of a search. The loss can have a
local minimum for each mode of the closed loop."""
INSTRUMENT_LAGS, INSTRUMENT_STEPS = (2, 4, 8, 16), 3
"""With g, searches also start from two-stage least squares on this many steps, that far back."""
MAX_STEPS = 40
CONVERGED = 0.02
"""In log-likelihood."""
# Variances are floored, or a direction that has no noise would be judged by the features' tiny
# errors of approximation. The first is a share of the noisiest direction's variance; the others,
# of the actions'.
FAINT = 0.02
LEAST_VARIANCE, NEGLIGIBLE_VARIANCE = 1e-5, 2e-4
FIXED = 1e9
"""A penalty that holds a parameter where it is."""
PERSISTENCES, CHI_SQUARE_95 = torch.linspace(-0.2, 0.95, 24), 3.84
LONG_FILTER = 12
TIED = 5.0
"""Minima this close, in log-likelihood, explain the log equally well."""


class Regression:
    """
    Args:
        lagged: (N, p + 1, A + F) actions, then features, at t, t-1, ..., t-p; rows in time order.
        prior: (F,) the prior standard deviation of each feature's weight.
        linear: how many of the first features are linear in the observations.
    """

    def __init__(self, lagged: Tensor, prior: Tensor, linear: int) -> None:
        self.count, lags, self.width = lagged.shape
        self.order, self.features, self.prior = lags - 1, len(prior), prior
        self.actions = self.width - self.features
        self.linear, self.instruments = linear, self.order * (self.actions + linear) + self.features
        self._lagged = lags * self.width
        self._columns = torch.cat([lagged.flatten(1), self._state_innovations(lagged)], dim=1)
        self._gram = self._columns.T @ self._columns / self.count
        self._turn_to(solve(*self._at_present(), self.prior**-2 / self.count))

    def _at_present(self) -> tuple[Tensor, Tensor]:
        features = self._gram[self.actions : self.width]
        return features[:, self.actions : self.width], features[:, : self.actions]

    def _state_innovations(self, lagged: Tensor) -> Tensor:
        """(N, F) w_t: the features, less their forecast from the past."""
        now = lagged[:, 0, self.actions :]
        if not self.order:
            return torch.zeros_like(now)
        older = lagged[:, 2:, : self.actions + self.linear].flatten(1)
        past = torch.cat([lagged[:, 1], older], dim=1)
        left = now - past @ ridge_regression(past, now, 1e-7)
        return left / (left.square().mean(0) + 1e-6).sqrt()

    def _turn_to(self, weights: Tensor) -> None:
        """Choose directions in which this rule's residuals are uncorrelated, also a step apart.

        Independent sources of noise then have a direction each, so scalar filters serve.
        """
        to_residual = torch.cat([torch.eye(self.actions).to(weights), -weights])
        later = slice(self.width, 2 * self.width) if self.order else slice(self.width)
        now, before = (
            to_residual.T @ self._gram[: self.width, part] @ to_residual
            for part in (slice(self.width), later)
        )
        variances, axes = torch.linalg.eigh(now)
        white = axes / (variances + FAINT * variances[-1] + LEAST_VARIANCE).sqrt()
        turned = white @ torch.linalg.eigh(white.T @ (before + before.T) @ white).eigenvectors
        self._directions = turned / turned.norm(dim=0)
        self._floor = FAINT**2 * float(variances[-1]) + LEAST_VARIANCE

    def _split(self, parameters: Tensor) -> tuple[Tensor, ...]:
        """(B, P) -> theta, phi and g. A model without controls has an empty g."""
        return parameters.tensor_split([self.features, self.features + self.order], dim=1)

    def _design(self, values: Tensor, directions: Tensor, parameters: Tensor) -> Tensor:
        """(B or 1, n, columns) -> (B, n, 1 + P): the innovation, then each parameter's regressor.

        `directions` is (B, A), and `parameters` (B, P) holds theta, phi and g.
        """
        theta, phi, g = self._split(parameters)
        lagged = values[..., : self._lagged].unflatten(2, (self.order + 1, self.width))
        residuals = torch.einsum("bnjc,bc->bnj", lagged, torch.cat([directions, -theta], dim=1))
        taps = torch.nn.functional.pad(-phi, (1, 0), value=1.0)
        filtered = torch.einsum("bnjc,bj->bnc", lagged, taps)[..., self.actions :]
        controls = values[..., self._lagged : self._lagged + g.shape[1]].expand(len(taps), -1, -1)
        innovations = residuals @ taps[..., None] - controls @ g[..., None]
        return torch.cat([innovations, filtered, residuals[..., 1:], controls], dim=2)

    def _moments(self, directions: Tensor, parameters: Tensor) -> Tensor:
        """(B, 1 + P, 1 + P) the second moments of `_design`."""
        half = self._design(self._gram[None], directions, parameters)
        return self._design(half.mT, directions, parameters)

    def _to_innovation(self, directions: Tensor, parameters: Tensor) -> Tensor:
        """(B, columns) the map from a row to its innovation."""
        theta, phi, g = self._split(parameters)
        taps = torch.nn.functional.pad(-phi, (1, 0), value=1.0)
        lagged = taps[:, :, None] * torch.cat([directions, -theta], dim=1)[:, None]
        controls = torch.nn.functional.pad(-g, (0, self.features - g.shape[1]))
        return torch.cat([lagged.flatten(1), controls], dim=1)

    def _variance(self, directions: Tensor, parameters: Tensor) -> Tensor:
        mapping = self._to_innovation(directions, parameters)
        return ((mapping @ self._gram) * mapping).sum(1).clamp(min=0) + self._floor

    def _precision(self, orders: Tensor, controlled: bool) -> Tensor:
        """(B, P) of the prior. It holds at 0 what a model lacks."""
        lacks = torch.arange(self.order).to(orders) >= orders[:, None]
        parts = [
            (self.prior**-2).expand(len(orders), -1),
            torch.where(lacks, FIXED * self.count, 1.0).double(),
            self.prior.new_ones(len(orders), self.features * controlled),
        ]
        return torch.cat(parts, dim=1)

    def _loss(self, directions: Tensor, parameters: Tensor, precision: Tensor) -> Tensor:
        """(B,) the negative log posterior."""
        penalty = (precision * parameters.square()).sum(1)
        return (self.count * self._variance(directions, parameters).log() + penalty) / 2

    def _step(
        self, directions: Tensor, start: Tensor, precision: Tensor, damping: Tensor
    ) -> Tensor:
        moments = self._moments(directions, start)
        ridge = precision * (moments[:, :1, 0] + self._floor) / self.count
        curvature = moments[:, 1:, 1:] + torch.diag_embed(ridge + damping)
        return start + torch.linalg.solve(curvature, moments[:, 1:, 0] - ridge * start)

    def _descend(self, directions: Tensor, parameters: Tensor, precision: Tensor) -> Tensor:
        """Levenberg-Marquardt on B problems. Returns their losses, and moves `parameters`."""
        losses = self._loss(directions, parameters, precision)
        damping = torch.full_like(losses, 1e-4)
        active = torch.arange(len(losses), device=losses.device)
        for _ in range(MAX_STEPS):
            own, prior = directions[active], precision[active]
            trial = self._step(own, parameters[active], prior, damping[active, None])
            gain = losses[active] - self._loss(own, trial, prior)
            better = active[gain > 0]
            parameters[better] = trial[gain > 0]
            losses[better] -= gain[gain > 0]
            damping[active] *= torch.where(gain > 0, 0.2, 10.0)
            if not len(active := active[gain.abs() > CONVERGED]):
                break
        return losses

    def _holding(self, phi: Tensor, directions: Tensor, precision: Tensor) -> Tensor:
        """(B, P) the best parameters with these (B, at most p) filters."""
        parameters, frozen = torch.zeros_like(precision), torch.zeros_like(precision[0])
        parameters[:, self.features : self.features + phi.shape[1]] = phi
        frozen[self.features : self.features + self.order] = FIXED
        return self._step(directions, parameters, precision, frozen)

    def _starts(self, orders: Tensor, phi: Tensor, controlled: bool) -> tuple[Tensor, Tensor]:
        """(S * A, P) each direction's best parameters for these S filters; and their precisions."""
        directions = self._directions.T.repeat(len(orders), 1)
        precision = self._precision(orders.repeat_interleave(self.actions), controlled)
        phi = phi.repeat_interleave(self.actions, dim=0)
        return self._holding(phi, directions, precision), precision

    def rejects(self, phi: Tensor, directions: Tensor) -> Tensor:
        """(S, A) whether each of (S * A, at most p) filters is clearly worse than the best one."""
        precision = self._precision(phi.new_full([len(phi)], self.order), controlled=True)
        losses = self._loss(directions, self._holding(phi, directions, precision), precision)
        losses = losses.view(-1, self.actions)
        return ~self._plausible(losses)

    def _plausible(self, losses: Tensor) -> Tensor:
        """Which of (S, A) losses are near the least. Each instrument adds a term of chance."""
        return losses < losses.min(dim=0).values + TIED + 3 * math.sqrt(self.instruments)

    def _instrumented_start(self, lag: int) -> tuple[Tensor, Tensor]:
        """(A, P) the rule that is right if the noise ends within `lag` steps; and its precision."""
        past = slice(lag * self.width, (lag + INSTRUMENT_STEPS) * self.width)
        cross, directions = self._gram[past, : self.width], self._directions.T
        foreseen = (cross.T @ solve(self._gram[past, past], cross, 1e-7))[self.actions :]
        actions, features = foreseen.tensor_split([self.actions], dim=1)
        theta = solve(features, actions @ directions.T, self.prior**-2 / self.count).T
        precision = self._precision(theta.new_full([self.actions], self.order), controlled=True)
        parameters, frozen = torch.zeros_like(precision), torch.zeros_like(precision[0])
        parameters[:, : self.features], frozen[: self.features] = theta, FIXED
        return self._step(directions, parameters, precision, frozen), precision

    def _search(self, parameters: Tensor, precision: Tensor) -> tuple[Tensor, ...]:
        """(S * A, P) starts after a descent; then their orders, and information criteria."""
        directions = self._directions.T.repeat(len(parameters) // self.actions, 1)
        losses = self._descend(directions, parameters, precision)
        orders = (self._split(precision)[1] < FIXED).sum(dim=1).to(losses)
        # A moving average's partial autocorrelations fall as 1 / lag, so the last one tells what
        # a filter that is cut short still has to gain.
        last = self._split(parameters)[1][:, -1:].square().sum(dim=1)
        credit = self.count * self.order * last / 2 if self.order >= LONG_FILTER else 0
        return parameters, precision, orders, losses + orders * np.log(self.count) / 2 - credit

    def fit(
        self, filtered: bool, controlled: bool = False, judge: Regression | None = None
    ) -> Estimate:
        """The best rule with no noise model, with the filter, or with the filter and g.

        `judge` has more lags of the same log, and rules out the minima that those contradict.
        """
        starts = [(min(o, self.order), *phi) for o, several in STARTS.items() for phi in several]
        starts = starts if self.order > 1 else starts[: len(STARTS[1])]
        table = self.prior.new_tensor(starts if filtered else [(0, 0, 0)])
        phi = torch.nn.functional.pad(table[:, 1:], (0, self.order))[:, : self.order]
        begun = [self._starts(table[:, 0], phi, controlled)]
        lags = [
            lag for lag in INSTRUMENT_LAGS if controlled and lag + INSTRUMENT_STEPS <= self.order
        ]
        begun += map(self._instrumented_start, lags)
        found = self._search(*map(torch.cat, zip(*begun, strict=True)))
        each = torch.arange(self.actions, device=table.device)
        if filtered and self.actions > 1:
            # Sources often share a spectrum, so the richest filter is tried on every direction.
            best = found[3].view(-1, self.actions).argmin(dim=0) * self.actions + each
            filters = self._split(found[0][best])[1]
            richest = filters.norm(dim=1).argmax(dim=0, keepdim=True)
            again = self._search(
                *self._starts(found[2][best][richest], filters[richest], controlled)
            )
            found = tuple(map(torch.cat, zip(found, again, strict=True)))
        parameters, precision, orders, losses = found

        # Of tied minima, the one with the least fresh noise, and so the least g, is taken.
        losses = losses.view(-1, self.actions)
        directions = self._directions.T.repeat(len(losses), 1)
        if judge is not None:
            losses[judge.rejects(self._split(parameters)[1], directions)] = torch.inf
        tied = losses < losses.min(dim=0).values + TIED
        uncontrolled = self._up_to(parameters, self.features + self.order)
        noise = self._variance(directions, uncontrolled).view_as(losses)
        best = torch.where(tied, noise, torch.inf).argmin(dim=0) * self.actions + each
        thetas = parameters[:, : self.features]
        rivals = torch.where(
            self._plausible(losses)[..., None], thetas.unflatten(0, losses.shape), thetas[best]
        )
        if controlled and self.order <= 2:
            rivals = torch.cat([rivals, self._weakly_excluded(parameters[best])])
        longest = torch.where(orders.view_as(losses) == orders.max(), losses, torch.inf)
        longer = thetas[longest.argmin(dim=0) * self.actions + each]
        order = int(orders[best].max())
        return self._estimate(parameters[best], precision[best], rivals.mT, longer, order)

    def _weakly_excluded(self, best: Tensor) -> Tensor:
        """(R, A, F) rules with another persistence, which an Anderson-Rubin test cannot reject.

        With weak instruments the loss leans toward cloning, and its curvature claims too much.
        """
        phi = torch.nn.functional.pad(PERSISTENCES.to(best)[:, None], (0, self.order - 1))
        directions = self._directions.T.repeat(len(phi) + 1, 1)
        parameters = torch.cat([best, self._starts(torch.ones_like(phi[:, 0]), phi, True)[0]])
        rest, cross = self._gram[self.actions :].tensor_split([self.actions], dim=1)[::-1]
        free = self._gram[: self.actions, : self.actions] - cross.T @ solve(rest, cross, 1e-9)
        predictable = self._variance(directions, parameters) - self._floor
        predictable -= ((directions @ free) * directions).sum(1)
        errors = self._variance(directions, self._up_to(parameters, self.features + self.order))
        statistics = (self.count * predictable / errors).view(-1, self.actions)
        thetas = parameters[:, : self.features].unflatten(0, statistics.shape)
        return torch.where(
            (statistics < statistics[0] + CHI_SQUARE_95)[..., None], thetas, thetas[0]
        )

    @staticmethod
    def _up_to(parameters: Tensor, count: int) -> Tensor:
        return torch.nn.functional.pad(parameters[:, :count], (0, parameters.shape[1] - count))

    def _estimate(
        self, parameters: Tensor, precision: Tensor, rivals: Tensor, longer: Tensor, order: int
    ) -> Estimate:
        directions, back = self._directions.T, torch.linalg.inv(self._directions)
        variance = self._variance(directions, parameters)
        ridge = precision * variance[:, None] / self.count
        curvature = self._moments(directions, parameters)[:, 1:, 1:] + torch.diag_embed(ridge)
        inverse, folds = torch.linalg.inv(curvature), self._columns.tensor_split(FOLDS)

        def influence(errors_of: Tensor) -> Tensor:
            """(A, FOLDS, P) each fold's pull on the parameters, by way of these errors."""
            mapping = self._to_innovation(directions, errors_of)
            pulls = torch.stack([(mapping @ fold.T) @ fold for fold in folds], dim=1) / self.count
            scores = self._design(pulls, directions, parameters)[..., 1:]
            return (scores - scores.mean(1, keepdim=True)) @ inverse * FOLDS / (FOLDS - 1)

        # One Gauss-Newton step gives the fit without each fold.
        left_out = parameters[:, None] - influence(parameters)
        errors = [
            fold @ self._to_innovation(directions, left_out[:, index]).T @ back
            for index, fold in enumerate(folds)
        ]
        covariances = torch.stack([own.T @ own / len(own) for own in errors])
        covariances += NEGLIGIBLE_VARIANCE * torch.eye(self.actions).to(back)
        pooled = covariances.mean(0)
        losses = (torch.logdet(pooled) + (covariances * torch.linalg.inv(pooled)).sum((1, 2))) / 2
        # w is itself estimated. As in two-stage least squares, its part counts as error.
        uncontrolled = self._up_to(parameters, self.features + self.order)
        theta = slice(self.features)
        shrinkage = inverse[:, theta, theta] * (ridge[:, None, theta] * self.prior)
        # Each instrument fits 1/N of w by chance. Nagar's term for that pull toward cloning is
        # doubled, as g is measured at a rule that has already given way.
        g, controls = self._split(parameters)[2], self._gram[self._lagged :, self._lagged :]
        pull = g @ controls[: g.shape[1], : g.shape[1]] * 2 * self.instruments / self.count
        weak = (inverse[:, theta, self.features + self.order :] @ pull[..., None])[..., 0]
        return Estimate(
            biases=torch.stack([longer - parameters[:, theta], weak]).mT @ back,
            weights=parameters[:, theta].T @ back,
            rivals=rivals @ back,
            influence=influence(uncontrolled)[..., theta].permute(1, 2, 0) @ back,
            shrinkage=shrinkage,
            to_actions=back,
            losses=losses,
            innovations=self._columns @ self._to_innovation(directions, parameters).T @ back,
            persistence=float(parameters[:, self.features].mean()) if self.order else 0.0,
            order=order,
        )
