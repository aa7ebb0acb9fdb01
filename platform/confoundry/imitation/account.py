"""A fit's diagnostics in plain words."""

from typing import Any

WEAK_INSTRUMENT = 0.05


def describe(found: dict[str, Any]) -> list[str]:
    """Sentences for all of `found` but its warnings, which need more prominence."""
    sentences = [
        f"Estimator: {found['estimator']}, because {found['reason']}. It learned from "
        f"{found['steps']:,} steps in {found['episodes']:,} episodes."
    ]
    if found["tested"]:
        sentences += [_cloning(found), _horizon(found), _instrument(found)]
    return sentences + [f"Note: {notice}" for notice in found["notices"]]


def _cloning(found: dict[str, Any]) -> str:
    statistic = next(one["statistic"] for one in found["candidates"] if one["name"] == "bc")
    verdict = "would mislead you here" if found["cloning_is_biased"] else "shows no sign of bias"
    text = f"Plain cloning {verdict} (moment statistic {statistic:.1f}; about 1 is sound)."
    if found["estimator"] == "bc":
        return text + (" Try --method auto." if found["cloning_is_biased"] else "")
    return (
        f"{text} Its actions differ from this policy's by {found['cloning_distance'] ** 0.5:.1%} "
        "of the logged actions' standard deviation."
    )


def _horizon(found: dict[str, Any]) -> str:
    origin = "estimated from the log" if found["k_estimated"] else "as given"
    verdict = "It looks too small." if found["k_too_small"] else "It does not look too small."
    return f"Noise horizon: k={found['k']}, {origin}. {verdict}"


def _instrument(found: dict[str, Any]) -> str:
    strength = found["instrument_strength"]
    text = f"the history up to t-k predicts {strength:.0%} of the observation's variance"
    if strength < WEAK_INSTRUMENT:
        return f"Instrument: weak; {text}, so passing the moment test proves little."
    return f"Instrument: usable; {text}."
