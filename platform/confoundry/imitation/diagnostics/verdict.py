"""May this policy be used? The reasons and the next steps, in a process engineer's words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from confoundry.imitation.analysis import NETWORK, Analysis
from confoundry.imitation.cleaning import held_columns

Verdict = Literal["sound", "doubtful", "unsound"]
# Squared errors, as shares of the rule's variance.
DOUBTFUL, UNSOUND, IMPRECISE = 0.02, 0.1, 0.04
MISSED = 0.02
"""The share of the actions' variance that the older history may predict in the errors."""
WITHIN_RANGE = (
    "Check the slopes against what you know, and use the policy only within the log's range."
)
USE_AUTO = "Fit with --method auto, which gives the rule that the log supports."
TRY_FIRST = "Try the policy on a simulator, or under supervision, before you rely on it."


@dataclass(frozen=True)
class Finding:
    """A reason not to call a policy sound, and what to do about it."""

    verdict: Verdict
    reason: str
    next_step: str


def judge(analysis: Analysis, found: dict[str, Any]) -> dict[str, Any]:
    """The keys `verdict`, `reasons`, `next_steps` and `warnings`, from the other diagnostics."""
    findings = [*_about_the_log(analysis, found), *_about_the_policy(analysis, found)]
    findings.sort(key=lambda finding: finding.verdict != "unsound")
    warnings = [f"{finding.reason} {finding.next_step}" for finding in findings]
    findings = findings or [Finding("sound", _why_sound(analysis), WITHIN_RANGE)]
    return {
        "verdict": findings[0].verdict,
        "reasons": [finding.reason for finding in findings],
        "next_steps": list(dict.fromkeys(finding.next_step for finding in findings)),
        "warnings": warnings,
    }


def _why_sound(analysis: Analysis) -> str:
    if analysis.choice.name == "bc":
        return "Nothing in the log suggests that noise hides the rule, and the policy follows it."
    return "The log pins the rule down once its noise is allowed for, and the policy follows it."


def _about_the_log(analysis: Analysis, found: dict[str, Any]) -> Iterator[Finding]:
    log, rule = analysis.log, analysis.rule
    if not found["tested"] or rule is None:
        yield Finding(
            "doubtful",
            "The log has too few consecutive steps to test for confounding.",
            "Log at least a few hundred steps, in the order in which they happened.",
        )
        return
    if shift := found["action_shift"]:
        steps = "the step" if abs(shift) == 1 else f"{abs(shift)} steps"
        yield Finding(
            "unsound",
            f"The actions look shifted by {shift}: each row seems to hold the action of {steps} "
            f"{'before' if shift > 0 else 'after'}, which gives a wrong rule.",
            f"Fit again with --action-shift {shift} (in Python, load with action_shift={shift}). "
            "If you know that the timing is right, the operator follows a trend, or a disturbance "
            "moves action and reading together.",
        )
    held = [name for name, flag in zip(log.action_names, held_columns(log), strict=True) if flag]
    if held and log is analysis.every_step:
        yield Finding(
            "doubtful",
            f"'{held[0]}' is held for several steps while other actions move, which weakens its "
            "slopes.",
            "Fit it alone, with --action.",
        )
    if analysis.choice.name == NETWORK:
        yield Finding(
            "doubtful",
            "The rule is intricate and the actions are noisy. Where the readings give the noise "
            "away, no log can tell a rule that reacts to it from one that does not; this is the "
            "smoother one.",
            TRY_FIRST,
        )
        return
    if log.discrete:
        return
    rival = float(rule.size(rule.estimate.rivals - rule.estimate.weights).max())
    if rival > max(DOUBTFUL, 4 * rule.uncertainty):
        yield Finding(
            "doubtful",
            f"The log cannot tell two rules apart. Their actions differ by {rival**0.5:.0%} of the "
            "rule's usual swing, and the intervals span both.",
            "Log a period in which the action or a set point is moved on purpose.",
        )
    elif rule.uncertainty > IMPRECISE:
        yield Finding(
            "doubtful",
            "The log pins the rule down only loosely: its actions are uncertain by about "
            f"{rule.uncertainty**0.5:.0%} of their usual swing.",
            "Log more steps, above all while the process is disturbed, or name fewer observations.",
        )
    if analysis.slow.variance:
        is_context = analysis.slow.is_context and analysis.history > 1
        treatment = "estimates it from the last readings" if is_context else "takes it for noise"
        yield Finding(
            "doubtful",
            "Part of the action drifts slowly, for no reason that the log shows. It may be a "
            f"habit, or a response to something that is not logged; the fit {treatment}.",
            "If the operator watches something that the log lacks, add that column.",
        )


def _about_the_policy(analysis: Analysis, found: dict[str, Any]) -> Iterator[Finding]:
    if not found["tested"] or analysis.rule is None:
        return
    gap = found["rule_distance"]
    chance = 0.0 if analysis.log.discrete else 2 * analysis.rule.uncertainty
    copies = found["cloning_is_biased"] and found["cloning_distance"] < gap / 4
    if copies or gap > DOUBTFUL + chance:
        cause = "copies the noise along with the rule" if copies else "departs from the rule"
        yield Finding(
            "unsound" if gap > UNSOUND + chance else "doubtful",
            f"This policy {cause}: it is off by {gap**0.5:.0%} of the rule's usual swing.",
            USE_AUTO,
        )
    own = next(one for one in found["candidates"] if one["name"] == found["estimator"])
    # The moments hold only for noise that ends, and those of a slow drift have their own finding.
    is_testable = found["noise_horizon"] is not None and not analysis.slow.variance
    explained = not is_testable or analysis.choice.name == NETWORK or gap > DOUBTFUL + chance
    if found["k_too_small"]:
        seen = found["noise_horizon"]
        yield Finding(
            "doubtful",
            f"k={found['k']} looks too small: the noise lasts longer than that.",
            "Leave --k out." if seen is None else f"Leave --k out, or give {seen} or more.",
        )
    elif not own["passes"] and own["effect"] > MISSED and not explained:
        yield Finding(
            "doubtful",
            "Older readings still predict this policy's errors, so the operator acted on something "
            "that it does not use.",
            "Try a longer --set history=N, or log the missing quantity.",
        )
