"""A fit's diagnostics as sentences and as a table, for the terminal and the report."""

from typing import Any

WEAK_INSTRUMENT = 0.05
EFFECT_COLUMNS = ("Action", "Observation", "Slope", "95% interval", "Plain cloning")


def strongest_effects(found: dict[str, Any], most: int) -> list[dict[str, Any]]:
    """All the effects, or the `most` that move their action furthest; in the log's order."""
    ranked = sorted(found["effects"], key=lambda effect: -effect["importance"])[:most]
    kept = {(effect["observation"], effect["action"]) for effect in ranked}
    return [one for one in found["effects"] if (one["observation"], one["action"]) in kept]


def effect_row(effect: dict[str, Any]) -> list[str]:
    """The cells under `EFFECT_COLUMNS`."""
    against = f", against {effect['against']}" if "against" in effect else ""
    names = [effect["action"], effect["observation"] + against]
    if effect["slope"] is None:
        return [*names, "unknown", "it never changes in the log", ""]
    interval = f"{effect['low']:.3g} to {effect['high']:.3g}"
    interval += "" if effect["identified"] else " (the log cannot pin it down)"
    return [*names, f"{effect['slope']:.3g}", interval, f"{effect['cloning_slope']:.3g}"]


def about_cloning(found: dict[str, Any]) -> str:
    """Whether an ordinary regression of the actions on the observations would have served."""
    if not found["tested"]:
        return "The log is too small to say whether plain cloning would mislead."
    if found["cloning_is_biased"]:
        return "Plain cloning would mislead you here."
    return "Plain cloning shows no sign of bias."


def about_inputs(found: dict[str, Any]) -> str:
    """The order that `act` needs of an array."""
    names = found["observations"]
    listed = ", ".join(names[:30]) + (f", and {len(names) - 30} more" if len(names) > 30 else "")
    return f"The policy takes its observations by name, or in this order: {listed}."


def statistics(found: dict[str, Any]) -> list[str]:
    """Sentences on the estimator and the tests."""
    sentences = [
        f"Estimator: {found['estimator']}, because {found['reason']}. It learned from "
        f"{found['steps']:,} steps."
    ]
    if not found["tested"]:
        return sentences
    origin = "estimated from the log" if found["k_estimated"] else "as given"
    outcome, strength = (
        "passes" if found["passes_moment_test"] else "fails",
        found["instrument_strength"],
    )
    weak = ", so passing proves little" if strength < WEAK_INSTRUMENT else ""
    return [
        *sentences,
        f"Noise horizon: k={found['k']}, {origin}. The policy {outcome} the moment test. "
        f"The history up to t-k predicts {strength:.0%} of the observation's variance{weak}.",
    ]
