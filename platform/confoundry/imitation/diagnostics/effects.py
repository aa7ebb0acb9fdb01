"""How much each observation moves each action, in the log's units, and how sure that is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from confoundry.data.demonstrations import level_name
from confoundry.imitation.analysis import NETWORK, Analysis
from confoundry.imitation.estimate import FOLDS
from confoundry.imitation.rules import FILTERED, Rule
from confoundry.policy.network import Networks

QUANTILE = float(stdtrit(FOLDS - 1, 0.975))
SLOPE_ROWS, CURVE_ROWS, CURVE_POINTS = 1000, 200, 21
MAX_LABELS = 20
APPROXIMATION = 0.01
"""The features' own error in a slope, in deviations of the action for one of the observation."""


@dataclass(frozen=True)
class Curve:
    """An action's mean, if one observation took each value and the others were as logged."""

    observation: str
    action: str
    values: np.ndarray
    rule: np.ndarray
    low: np.ndarray
    high: np.ndarray
    cloning: np.ndarray


def action_names(analysis: Analysis) -> list[str]:
    """A discrete action counts as one for each label: the probability of taking it."""
    log = analysis.log
    if log.action_labels is None:
        return list(log.action_names)
    return [level_name(", ".join(log.action_names), str(label)) for label in log.action_labels]


def effects(analysis: Analysis) -> list[dict[str, Any]]:
    """For each observation and action, the mean slope, its 95% interval, and cloning's slope.

    The mean is over the logged steps at which the action is inside its limits, and is that of a
    lasting change. A category's levels are compared with its first.
    """
    log, rule, names = analysis.log, analysis.rule, action_names(analysis)
    if rule is None or (log.discrete and len(names) > MAX_LABELS):
        return []
    rows, estimate = rule.sample[:: -(-len(rule.sample) // SLOPE_ROWS)], rule.estimate
    shares = _free_shares(analysis, rows)
    contrasts = _mean_gradients(analysis, rule, rows, shares)
    own = torch.arange(len(names), device=shares.device)
    slopes = (contrasts @ estimate.weights)[own, :, own]
    flat = contrasts.flatten(0, 1)
    sampling, prior, bias = (
        part.view(*slopes.shape, -1)[own, :, own] for part in estimate.squared_errors(flat)
    )
    margin = QUANTILE * (sampling + prior + bias + APPROXIMATION**2).sqrt()
    others = (contrasts @ _rivals(analysis, rule)[:, None])[:, own, :, own].transpose(0, 1)
    if analysis.choice.name == NETWORK:
        others = torch.cat([others, slopes[None]])
        slopes = _network_slopes(analysis, analysis.choice.networks, rows, shares)
    # An interval stretches to any other rule that explains the log as well.
    apart = (others - slopes).abs() > margin
    ends = torch.cat([torch.where(apart, others, slopes), slopes[None]])
    low, high = ends.min(0).values - margin, ends.max(0).values + margin
    plain = analysis.rules[0]
    cloning = (_mean_gradients(analysis, plain, rows, shares) @ plain.estimate.weights)[own, :, own]

    scaler = analysis.problem.state_scaler
    units = _action_units(analysis)[1][:, None] / scaler.scale
    values = torch.stack([slopes, low, high, cloning], dim=2).cpu().numpy() * units[..., None]
    identified = ((prior < sampling + 1e-6) | (margin < 0.1)) & ~apart[1:].any(0)
    references = {
        level_name(name, level): levels[0]
        for name, levels in log.categories.items()
        for level in levels
    }
    firsts = {level_name(name, levels[0]) for name, levels in log.categories.items()}
    keys = ("slope", "low", "high", "cloning_slope")
    return [
        {"observation": observation, "action": action}
        | dict(zip(keys, values[a, o].tolist() if scaler.limit[o] else [None] * 4, strict=True))
        | {"identified": bool(scaler.limit[o] and identified[a, o])}
        | {"importance": float(slopes[a, o].abs()) if scaler.limit[o] else 0.0}
        | ({"against": references[observation]} if observation in references else {})
        for a, action in enumerate(names)
        for o, observation in enumerate(log.observation_names)
        if observation not in firsts
    ]


def response_curve(analysis: Analysis, observation: str, action: str) -> Curve:
    """Over the middle 98% of the observation's logged values."""
    problem, rule = analysis.problem, analysis.rule
    assert rule is not None
    column = analysis.log.observation_names.index(observation)
    which = action_names(analysis).index(action)
    logged = analysis.log.observations[rule.sample, column]
    values = np.linspace(*np.quantile(logged, [0.01, 0.99]), CURVE_POINTS)
    rows = rule.sample[:: -(-len(rule.sample) // CURVE_ROWS)]

    def inputs(networks: Networks) -> Tensor:
        windows = problem.windows(rows, problem.history_of(networks))
        windows = np.repeat(windows[None], CURVE_POINTS, axis=0)
        windows[..., column] += values[:, None, None] - windows[:, :, -1:, column]
        return problem.features(windows.reshape(-1, *windows.shape[2:]))

    def mean_action(networks: Networks) -> np.ndarray:
        outputs = problem.as_actions(networks(inputs(networks)).mean(0))[:, which]
        return outputs.view(CURVE_POINTS, -1).mean(1).cpu().numpy() * scale + mean

    mean, scale = (part[which] for part in _action_units(analysis))
    is_own = analysis.choice.name == NETWORK or analysis.log.discrete
    with torch.no_grad():
        features = rule.basis.features(inputs(rule.networks)).unflatten(0, (CURVE_POINTS, -1))
        squared_error = rule.estimate.squared_errors(features.mean(1)).sum(0)
        margin = QUANTILE * squared_error[:, which].sqrt().cpu().numpy() * scale
        chosen = mean_action(analysis.choice.networks if is_own else rule.networks)
        apart = features.mean(1) @ (_rivals(analysis, rule) - rule.estimate.weights)[..., which].T
        apart = apart.cpu().numpy() * scale
        apart *= (abs(apart) > margin[:, None]).any(0)
        band = chosen + apart.min(1).clip(max=0) - margin, chosen + apart.max(1).clip(0) + margin
        return Curve(observation, action, values, chosen, *band, mean_action(analysis.cloned))


def _rivals(analysis: Analysis, rule: Rule) -> Tensor:
    """(R, F, A) first the rule with g, since the test that leaves g out can miss a small one."""
    richest = analysis.rules[-1] if rule.name == FILTERED else rule
    return torch.cat([richest.estimate.weights[None], rule.estimate.rivals])


def _action_units(analysis: Analysis) -> tuple[np.ndarray, np.ndarray]:
    """(A,) each: the offset and the scale from standardised actions to the log's."""
    if analysis.log.discrete:
        return np.zeros(len(action_names(analysis))), np.ones(len(action_names(analysis)))
    return analysis.problem.action_scaler.mean, analysis.problem.action_scaler.scale


def _free_shares(analysis: Analysis, rows: np.ndarray) -> Tensor:
    """(A, B) each row's weight in an action's mean slope: 0 where that action is at a limit."""
    problem = analysis.problem
    free = torch.ones_like(problem.actions[rows])
    if not analysis.log.discrete:
        outputs = problem.outputs(analysis.choice.networks, rows)
        free = (outputs > problem.bounds[0]) & (outputs < problem.bounds[1])
    weights = free.T.double() + 1e-9
    return weights / weights.sum(1, keepdim=True)


def _mean_gradients(analysis: Analysis, rule: Rule, rows: np.ndarray, shares: Tensor) -> Tensor:
    """(A, D, F) the features' mean slopes in the newest observation."""
    basis, columns = rule.basis, analysis.problem.states.shape[1]
    inputs = basis.inputs(rows).requires_grad_()
    curved = _gradients(basis.features(inputs)[:, basis.linear :], inputs, shares, columns)
    linear = torch.eye(columns, basis.linear).to(curved).expand(len(shares), -1, -1)
    return _with_levels(
        analysis, torch.cat([linear, curved], dim=2), basis.features, inputs, shares
    )


def _network_slopes(
    analysis: Analysis, policy: Networks, rows: np.ndarray, shares: Tensor
) -> Tensor:
    """(A, D) a network's mean slopes."""
    problem = analysis.problem
    inputs = problem.inputs(rows, problem.history_of(policy)).requires_grad_()
    gradients = _gradients(policy(inputs)[0], inputs, shares, problem.states.shape[1])
    slopes = _with_levels(analysis, gradients, lambda some: policy(some)[0], inputs, shares)
    return slopes.diagonal(dim1=0, dim2=2).T


def _gradients(outputs: Tensor, inputs: Tensor, shares: Tensor, columns: int) -> Tensor:
    each = (torch.autograd.grad(one, inputs, retain_graph=True)[0] for one in outputs.sum(0))
    return torch.stack([shares @ gradient[:, :columns].double() for gradient in each], dim=2)


@torch.no_grad()
def _with_levels(
    analysis: Analysis, slopes: Tensor, function: Callable, inputs: Tensor, shares: Tensor
) -> Tensor:
    """A category has no derivative. Each level gets its mean difference from the first instead."""
    names, scaler = analysis.log.observation_names, analysis.problem.state_scaler
    for name, levels in analysis.log.categories.items():
        entries = [names.index(level_name(name, level)) for level in levels]
        means = []
        for one_hot in (np.eye(len(entries)) - scaler.mean[entries]) / scaler.scale[entries]:
            changed = inputs.clone()
            changed[:, entries] = analysis.problem.tensor(one_hot).to(inputs)
            means.append(shares @ function(changed).double())
        for entry, mean in zip(entries, means, strict=True):
            slopes[:, entry] = (mean - means[0]) * scaler.scale[entry]
    return slopes
