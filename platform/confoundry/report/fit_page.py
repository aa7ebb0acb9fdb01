"""The one-page report of a single fit."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from confoundry.imitation.analysis import Analysis
from confoundry.imitation.diagnostics import account
from confoundry.imitation.diagnostics.effects import response_curve
from confoundry.imitation.training import one_thread
from confoundry.policy.policy import Policy
from confoundry.report.html import figure_bytes, render

MOST_ROWS, MOST_PANELS, PANELS_ACROSS, MOST_POINTS = 60, 6, 3, 1000
PANEL_INCHES, PIXELS_PER_INCH = (3.3, 2.6), 100
RULE, CLONING = "tab:blue", "0.45"


@one_thread()
def write_fit_report(policy: Policy, analysis: Analysis, name: str, folder: Path) -> Path:
    """Write diagnostics.json and report.html into `folder`, and give the page's path."""
    found = policy.spec.about["diagnostics"]
    (folder / "diagnostics.json").write_text(json.dumps(found, indent=2))
    figures = {
        "curves": _response_curves(analysis, found),
        "held_out": None if analysis.log.discrete else _held_out(policy, analysis),
        "autocorrelation": _autocorrelation(found) if found["tested"] else None,
    }
    pictures = {
        key: figure
        and {"png": figure_bytes(figure), "width": round(figure.get_figwidth() * PIXELS_PER_INCH)}
        for key, figure in figures.items()
    }
    effects = account.strongest_effects(found, MOST_ROWS)
    page = render("fit.html", name=name, found=found, effects=effects, account=account, **pictures)
    (folder / "report.html").write_text(page, encoding="utf-8")
    return folder / "report.html"


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    across, down = min(count, PANELS_ACROSS), math.ceil(count / PANELS_ACROSS)
    figure = Figure((across * PANEL_INCHES[0], down * PANEL_INCHES[1]), layout="constrained")
    panels = [figure.add_subplot(down, across, index + 1) for index in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _label(axes: Axes, across: str, up: str) -> None:
    axes.set_xlabel(across, parse_math=False)
    axes.set_ylabel(up, parse_math=False)


def _response_curves(analysis: Analysis, found: dict[str, Any]) -> Figure | None:
    categories = tuple(f"{name}=" for name in analysis.log.categories)
    numeric = [
        effect
        for effect in found["effects"]
        if effect["slope"] is not None and not effect["observation"].startswith(categories)
    ]
    if not numeric:
        return None
    shown = account.strongest_effects({"effects": numeric}, MOST_PANELS)
    figure, panels = _panels(len(shown))
    for axes, effect in zip(panels, shown, strict=True):
        curve = response_curve(analysis, effect["observation"], effect["action"])
        axes.fill_between(curve.values, curve.low, curve.high, color=RULE, alpha=0.2, linewidth=0)
        axes.plot(curve.values, curve.rule, color=RULE, label="the rule")
        axes.plot(curve.values, curve.cloning, color=CLONING, linestyle="--", label="plain cloning")
        _label(axes, curve.observation, curve.action)
    panels[0].legend(frameon=False)
    return figure


def _held_out(policy: Policy, analysis: Analysis) -> Figure:
    log, rows = analysis.log, analysis.problem.split()[1]
    rows = rows[:: math.ceil(len(rows) / MOST_POINTS)]
    predicted = policy.predict(log).reshape(len(log), -1)[rows]
    figure, panels = _panels(min(len(log.action_names), MOST_PANELS))
    for axes, name, own, logged in zip(
        panels, log.action_names, predicted.T, log.actions[rows].T, strict=False
    ):
        axes.plot(own, logged, ".", color=RULE, markersize=3, alpha=0.4)
        axes.axline((np.mean(own), np.mean(own)), slope=1, color="black", linewidth=0.8)
        _label(axes, f"{name}, the policy's", "as logged")
    return figure


def _autocorrelation(found: dict[str, Any]) -> Figure:
    figure, (axes,) = _panels(1)
    figure.set_figwidth(2 * PANEL_INCHES[0])
    for name, values in found["autocorrelation"].items():
        axes.plot(values, label=name, color=RULE if name == found["estimator"] else CLONING)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.axvline(found["k"], color="tab:red", linestyle="--", label=f"k = {found['k']}")
    _label(axes, "lag", "autocorrelation")
    axes.legend(frameon=False)
    return figure
