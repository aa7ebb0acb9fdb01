"""What a fit found out, as plain values for JSON."""

from dataclasses import asdict, dataclass
from typing import Any

from confoundry.imitation.horizon import Autocorrelation
from confoundry.imitation.moments import MomentTest
from confoundry.imitation.problem import MIN_LAGGED_STEPS, Problem
from confoundry.policy.network import Networks

VERSION = 1
MIN_TESTED_STEPS = 4 * MIN_LAGGED_STEPS


@dataclass(frozen=True)
class Choice:
    """
    Attributes:
        candidates: every policy that was fitted, plain cloning (`bc`) among them.
        cloning_is_biased: None leaves the verdict to the moment test.
        horizon: the noise horizon as the log shows it; None reads it off the chosen residual.
    """

    estimator: str
    reason: str
    candidates: dict[str, Networks]
    k: int
    cloning_is_biased: bool | None = None
    horizon: int | None = None


def distance(problem: Problem, first: Networks, second: Networks) -> float:
    """Two policies' mean squared difference on the log, as a share of the actions' variance."""
    rows = problem.sample(problem.rows())
    return float((problem.outputs(first, rows) - problem.outputs(second, rows)).square().mean())


def diagnose(problem: Problem, choice: Choice, k_was_given: bool) -> dict[str, Any]:
    log, k, policy = problem.log, choice.k, choice.candidates[choice.estimator]
    notices = list(log.notices)
    if short := int((log.lengths <= k).sum()):
        notices.append(
            f"{short} of {len(log.lengths)} episodes have at most k={k} steps. They have no "
            "instrument, so the moments and their test leave them out."
        )
    for name, limit in zip(log.observation_names, problem.state_scaler.limit, strict=True):
        if limit == 0:
            notices.append(f"The column '{name}' is constant, so the policy ignores it.")
    found: dict[str, Any] = {
        "version": VERSION,
        "estimator": choice.estimator,
        "reason": choice.reason,
        "episodes": len(log.lengths),
        "steps": len(log),
        "history": problem.history_of(policy),
        "k": k,
        "k_estimated": not k_was_given,
        "cloning_distance": distance(problem, policy, choice.candidates["bc"]),
        "tested": bool((log.time >= k).sum() >= MIN_TESTED_STEPS),
        "notices": notices,
    }
    if not found["tested"]:
        warning = "The log has too few consecutive steps to test for confounding."
        return found | {"warnings": [warning]}

    test = MomentTest(problem, k)
    residuals = {name: problem.residuals(one) for name, one in choice.candidates.items()}
    tests = {name: test(values) for name, values in residuals.items()}
    curves = {
        name: Autocorrelation.of(problem, residuals[name], k) for name in ("bc", choice.estimator)
    }
    curve = curves[choice.estimator]
    horizon = choice.horizon or curve.horizon()
    biased = choice.cloning_is_biased
    found |= {
        "passes_moment_test": tests[choice.estimator].passes,
        "cloning_is_biased": not tests["bc"].passes if biased is None else biased,
        "noise_horizon": horizon,
        "k_too_small": (horizon is None or horizon > k) and curve.is_correlated(k),
        "instrument_strength": test.strength(),
        "candidates": [
            {"name": name, **asdict(moments), "passes": moments.passes}
            | {"logged_error": float(residuals[name].square().mean())}
            for name, moments in tests.items()
        ],
        "autocorrelation": {name: one.values.round(4).tolist() for name, one in curves.items()},
    }
    return found | {"warnings": _warnings(found)}


def _warnings(found: dict[str, Any]) -> list[str]:
    warnings = []
    if not found["passes_moment_test"]:
        others = [one["name"] for one in found["candidates"] if one["passes"]]
        subject = "No candidate passes" if not others else f"{found['estimator']} fails"
        warnings.append(
            f"{subject} the moment test: the older history still predicts this policy's errors. "
            "The expert may use something that a few observations do not reveal, or k may be too "
            "small. Check the policy before you rely on it."
        )
    if found["k_too_small"]:
        seen = found["noise_horizon"]
        advice = "Try a larger k." if seen is None else f"Try a k of {seen} or more."
        warnings.append(
            f"k={found['k']} looks too small: the residuals are still correlated that many steps "
            f"apart. {advice}"
        )
    return warnings
