"""What a log says about a policy, as plain values for JSON."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from confoundry.data.demonstrations import Demonstrations
from confoundry.data.windows import window_rows
from confoundry.errors import ConfoundryError
from confoundry.imitation.analysis import Analysis
from confoundry.imitation.diagnostics.effects import effects
from confoundry.imitation.diagnostics.timing import action_shift
from confoundry.imitation.diagnostics.verdict import judge
from confoundry.imitation.horizon import Autocorrelation
from confoundry.imitation.members import MIN_TESTED_STEPS
from confoundry.imitation.moments import MomentTest
from confoundry.imitation.problem import Problem, chunks
from confoundry.imitation.saturation import saturated
from confoundry.imitation.training import one_thread
from confoundry.policy.policy import Policy

VERSION = 2


@one_thread()
def diagnose(
    policy: Policy | Callable[[np.ndarray], ArrayLike] | Any,
    demonstrations: Demonstrations,
    k: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Judge any policy against a log, and give the keys of `diagnostics.json`.

    Args:
        policy: a `Policy`; or a function, or a model with `predict`, from (N, D) observations in
            the order of `observation_names` to (N, A) or (N,) actions.
        demonstrations: from `load_demonstrations`.
        k: the noise horizon; by default an estimate.
        seed: of the networks that the analysis trains.
    """
    if not isinstance(demonstrations, Demonstrations):
        raise ConfoundryError("diagnose takes Demonstrations. Call load_demonstrations first.")
    analysis = Analysis(demonstrations, seed)
    if k is not None:
        analysis.problem.rows(k)
    return _diagnose(policy, analysis, k)


@one_thread()
def diagnosed(policy: Policy, analysis: Analysis, k: int | None) -> Policy:
    """The same policy, now with its diagnostics."""
    policy.spec.about["diagnostics"] = _diagnose(policy, analysis, k)
    return policy


def scaled_outputs(problem: Problem, policy: Any) -> Tensor:
    """(N, A) any policy's actions on the log, scaled as `problem.actions` are."""
    log = problem.log
    if isinstance(policy, Policy) and log.discrete and _has_the_logs_terms(policy, log):
        windows = (
            window_rows(log.time, policy.spec.history, rows) for rows in chunks(problem.rows())
        )
        logits = np.concatenate([policy.graph(log.observations[rows]) for rows in windows])
        return problem.tensor(logits).float().softmax(dim=1)
    if isinstance(policy, Policy):
        actions = policy.predict(log)
    elif callable(function := getattr(policy, "predict", policy)):
        actions = np.asarray(function(log.observations.copy()))
    else:
        raise ConfoundryError(f"A {type(policy).__name__} is neither a function nor has `predict`.")
    expected = log.logged_actions.shape
    if actions.shape not in (expected, expected[:1] * (expected[1] == 1)):
        raise ConfoundryError(
            f"For observations of the shape {log.observations.shape}, the policy gave actions of "
            f"the shape {actions.shape}, not {expected}. If it takes one observation at a time, "
            "pass `lambda rows: [policy(row) for row in rows]`."
        )
    actions = actions.reshape(expected)
    if log.action_labels is not None:
        labels = np.array(log.action_labels, object).reshape(len(log.action_labels), -1)
        return problem.tensor((actions[:, None] == labels).all(axis=2).astype(np.float32))
    if actions.dtype.kind not in "biuf" or not np.isfinite(actions).all():
        raise ConfoundryError(
            "The policy gave an action that is missing, infinite or not a number."
        )
    return problem.tensor(problem.action_scaler(actions))


def _has_the_logs_terms(policy: Policy, log: Demonstrations) -> bool:
    own = type(policy.spec).from_log(log)
    names, labels = policy.spec.observation_names, policy.spec.action_labels
    return (names, labels) == (own.observation_names, own.action_labels)


def _diagnose(policy: Any, analysis: Analysis, given_k: int | None) -> dict[str, Any]:
    problem, log, choice = analysis.problem, analysis.log, analysis.choice
    about = policy.spec.about if isinstance(policy, Policy) else {}
    outputs, k = scaled_outputs(problem, policy), given_k or analysis.k
    cloned, chosen = problem.outputs(analysis.cloned), problem.outputs(choice.networks)
    if log.discrete and outputs.max(dim=1).values.min() == 1:  # It gives labels, not chances.
        cloned, chosen = (
            torch.eye(one.shape[1]).to(one)[one.argmax(1)] for one in (cloned, chosen)
        )
    name = about.get("estimator") or about.get("method") or "your policy"
    found: dict[str, Any] = {
        "estimator": name,
        "reason": about.get("reason", "it was asked for"),
        "episodes": len(log.lengths),
        "steps": len(log),
        "observations": list(policy.spec.observation_names if about else log.observation_names),
        "history": policy.spec.history if isinstance(policy, Policy) else 1,
        "k": k,
        "k_estimated": given_k is None,
        "cloning_is_biased": choice.cloning_is_biased,
        "cloning_distance": float((outputs - cloned).square().mean()),
        "rule_distance": problem.distance(outputs, chosen),
        "effects": effects(analysis),
        "tested": bool((log.time >= k).sum() >= MIN_TESTED_STEPS),
        "notices": _notices(analysis, k),
    }
    if found["tested"]:
        residuals = {"bc": problem.actions - cloned, name: problem.actions - outputs}
        found |= _statistics(analysis, residuals, name, k, given_k is not None)
    return {"version": VERSION} | judge(analysis, found) | found


def _statistics(
    analysis: Analysis, residuals: dict[str, Tensor], name: str, k: int, k_is_given: bool
) -> dict[str, Any]:
    problem, test = analysis.problem, MomentTest(analysis.problem, k)
    tests = {one: test(values) for one, values in residuals.items()}
    noise, horizon = (
        Autocorrelation.of(problem, analysis.residuals, k),
        analysis.autocorrelation.horizon(),
    )
    has_timing = (
        bool(analysis.rules) and not analysis.log.discrete and analysis.log is analysis.every_step
    )
    return {
        "action_shift": action_shift(analysis.rules[0], analysis.needs_history)
        if has_timing
        else 0,
        "passes_moment_test": tests[name].passes,
        "noise_horizon": horizon,
        "k_too_small": k_is_given and (horizon is None or horizon > k) and noise.is_correlated(k),
        "instrument_strength": test.strength(),
        "members": [
            {"name": rule.name, "gain": rule.estimate.gain_over(analysis.rules[0].estimate)[0]}
            for rule in analysis.rules
        ],
        "candidates": [
            {"name": one, **asdict(moments), "passes": moments.passes}
            | {"logged_error": float(residuals[one].square().mean())}
            for one, moments in tests.items()
        ],
        "autocorrelation": {
            one: Autocorrelation.of(problem, values, k).values.round(4).tolist()
            for one, values in residuals.items()
        },
    }


def _notices(analysis: Analysis, k: int) -> list[str]:
    log, problem = analysis.log, analysis.problem
    notices = list(log.notices)
    if short := int((log.lengths <= k).sum()):
        notices.append(
            f"{short} of {len(log.lengths)} episodes have at most k={k} steps. They have no "
            "instrument, so the moments and their test leave them out."
        )
    for name, limit in zip(log.observation_names, problem.state_scaler.limit, strict=True):
        if limit == 0:
            notices.append(f"The column '{name}' is constant, so the policy ignores it.")
    for name, share in zip(
        log.action_names, saturated(problem).ne(0).float().mean(0), strict=False
    ):
        if share:
            notices.append(
                f"'{name}' sits at a limit in {share:.0%} of the steps. Its slopes are those "
                "between the limits."
            )
    return notices
