"""Moving a policy's last layer until its residual is orthogonal to the history up to t-k."""

import torch

from confoundry.imitation.basis import Basis
from confoundry.imitation.linear import ridge_regression, solve, whitening, with_intercept
from confoundry.imitation.problem import Problem
from confoundry.policy.network import Networks

# Prior sizes of the correction, in action deviations. Confounding bias is mostly linear.
LINEAR_PRIOR, CURVED_PRIOR = 2.0, 0.05


def two_stage(problem: Problem, networks: Networks, k: int) -> Networks:
    """Ridge two-stage least squares, so that a weak instrument stays near least squares."""
    basis, rows = Basis(problem, networks), problem.sample(problem.rows(k))
    features, linear, actions = basis(rows), basis.linear, problem.actions[rows].double()
    cloned = ridge_regression(features, problem.outputs(networks, rows, False).double(), 1e-9)
    gram = features.T @ features / len(rows)
    to_prior = torch.block_diag(
        whitening(gram[:linear, :linear], 1e-5) * LINEAR_PRIOR / linear**0.5,
        basis.prior[linear:].clamp(max=CURVED_PRIOR).diag(),
    )
    earlier = torch.cat([problem.instruments(rows, k), basis(rows - k)[:, linear:]], dim=1)
    instruments = with_intercept(earlier)
    instruments = instruments @ whitening(instruments.T @ instruments / len(rows), 1e-3)
    # Moments k steps apart are uncorrelated, so there are at least len(rows) / k of them.
    to_moments = instruments.T / (len(rows) * k) ** 0.5
    design, target = to_moments @ features @ to_prior, to_moments @ (actions - features @ cloned)
    return basis.networks_for(cloned + to_prior @ solve(design.T @ design, design.T @ target, 1.0))
