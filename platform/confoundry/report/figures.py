"""The figures of a sweep."""

import textwrap
from collections.abc import Iterator
from numbers import Real
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from confoundry.report.aggregates import Aggregates
from confoundry.report.cells import Cell
from confoundry.report.panels import (
    STYLE,
    Styles,
    add_legend,
    frame_the_means,
    grid,
    line_styles,
    name_axes,
    plain,
)
from confoundry.report.results import METRICS, Curve, Results
from confoundry.report.statistics import mean_and_interval, performance_profile

CURVE_TITLES = {
    "return": "Return while learning",
    "success": "Success while learning",
    "divergence": "Divergence",
    "bonus_weight": "Bonus weight",
    "effective_sample_size": "Effective sample size",
}
Facets = dict[str, list[Any]]


def sweep_figures(
    results: Results, cells: list[Cell], across: Aggregates | None = None
) -> Iterator[tuple[str, Figure]]:
    """Each figure with its name. Save one before asking for the next, while its style holds."""
    points = [cell.swept for cell in cells] + [one.swept for one in results.unfinished]
    values = {key: [*dict.fromkeys(p[key] for p in points if key in p)] for key in results.swept}
    varied = {key: found for key, found in values.items() if len(found) > 1}
    variants = [] if across is None else list(across.scores)
    styles = line_styles(list(dict.fromkeys(results.methods + variants)), results.references)
    hidden = {"cpu_seconds", "return"} if "score" in results.metrics else {"cpu_seconds"}
    curves = [*results.curves.values(), *(one.curve for one in results.unfinished)]
    logged = {name for curve in curves for point in curve for name in point}
    with matplotlib.rc_context(STYLE):
        for metric in (metric for metric in results.metrics if metric not in hidden):
            yield metric, _metric_figure(cells, metric, varied, styles)
        if across is not None:
            yield "interquartile_mean", _aggregate_figure(across, styles)
            yield "performance_profile", _profile_figure(across, styles)
        for name in (name for name in CURVE_TITLES if name in logged):
            yield f"curve_{name}", _curve_figure(results, cells, name, varied, styles)


def _metric_figure(cells: list[Cell], metric: str, varied: Facets, styles: Styles) -> Figure:
    """Against the numeric key with the most values; with none, a row for each method."""
    numeric = [key for key, found in varied.items() if all(map(_is_number, found))]
    key = max(numeric, key=lambda key: len(varied[key]), default=None)
    cells = [cell for cell in cells if metric in cell.values]
    height = 2.0 if key else 0.7 + 0.2 * len({cell.method for cell in cells})
    figure, panels = grid({other: v for other, v in varied.items() if other != key}, height)
    for axes, where in panels:
        shown = [cell for cell in cells if _is_at(cell.swept, where)]
        if key is None:
            _draw_rows(axes, {cell.method: cell.estimates[metric] for cell in shown}, styles)
        else:
            _draw_against(axes, shown, metric, key, sorted(varied[key]), styles)
        means = np.array([cell.estimates[metric][0] for cell in shown])
        positive = means[means > 1e-12]
        is_error = metric.endswith("mse") or metric == "moment_statistic"
        if is_error and len(positive) and positive.max() > 20 * positive.min():
            (axes.set_yscale if key else axes.set_xscale)("log")
            (axes.set_ylim if key else axes.set_xlim)(positive.min() / 3, positive.max() * 3)
        else:
            frame_the_means(axes, means, vertical=key is not None)
    name_axes(figure, *((key, METRICS[metric].title) if key else (METRICS[metric].title, "")))
    return add_legend(figure, styles)


def _aggregate_figure(across: Aggregates, styles: Styles) -> Figure:
    figure, [(axes, _)] = grid({}, 0.5 + 0.2 * len(across.means))
    _draw_rows(axes, across.means, styles)
    name_axes(figure, "Interquartile mean of scores", "")
    return figure


def _profile_figure(across: Aggregates, styles: Styles) -> Figure:
    figure, [(axes, _)] = grid({})
    everything = np.stack([*across.scores.values()])
    # One diverged run must not take the whole axis.
    low, high = np.quantile(everything, [0.05, 0.95])
    thresholds = np.linspace(min(low, 0) - 0.05, max(high, 1) + 0.05, 300)
    lines = {name: styles[name] | {"marker": ""} for name in across.scores}
    for name, scores in across.scores.items():
        _draw_band(axes, thresholds, performance_profile(scores, thresholds), name, lines)
    name_axes(figure, "Score", "Share of runs above it")
    return add_legend(figure, lines)


def _curve_figure(
    results: Results, cells: list[Cell], name: str, varied: Facets, styles: Styles
) -> Figure:
    def series(curve: Curve) -> pd.Series:
        return pd.Series({p["step"]: p[name] for p in curve if name in p}, dtype=float)

    lines: Styles = {method: style | {"marker": ""} for method, style in styles.items()}
    figure, panels = grid(varied)
    for axes, where in panels:
        for cell in (cell for cell in cells if _is_at(cell.swept, where)):
            seeds = [series(results.curves.get(trial, [])) for trial in cell.trials]
            if all(map(len, seeds)):
                aligned = pd.concat(seeds, axis=1).sort_index().ffill().dropna()
                estimate = mean_and_interval(aligned.to_numpy().T)
                _draw_band(axes, aligned.index, estimate, cell.method, lines)
            elif cell.method in results.references and name in cell.values:
                axes.axhline(cell.estimates[name][0], gid=cell.method, **lines[cell.method])
        for method, swept, curve in results.unfinished:
            if _is_at(swept, where) and len(so_far := series(curve)):
                thin: dict[str, Any] = lines[method] | {
                    "linewidth": 0.6,
                    "marker": ">",
                    "markevery": [-1],
                }
                axes.plot(so_far.index, so_far.to_numpy(), gid=method, **thin)
        frame_the_means(axes, np.hstack([[], *(line.get_ydata() for line in axes.lines)]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    name_axes(figure, "Environment steps", CURVE_TITLES[name])
    return add_legend(figure, lines)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_at(swept: dict[str, Any], where: dict[str, Any]) -> bool:
    return all(swept.get(key, value) == value for key, value in where.items())


def _draw_band(axes: Axes, places: Any, estimate: np.ndarray, name: str, styles: Styles) -> None:
    mean, low, high = estimate
    axes.plot(places, mean, gid=name, **styles[name])
    axes.fill_between(places, low, high, color=styles[name]["color"], alpha=0.15, linewidth=0)


def _draw_rows(axes: Axes, estimates: dict[str, np.ndarray], styles: Styles) -> None:
    for row, (name, (mean, low, high)) in enumerate(estimates.items()):
        axes.plot([low, high], [row, row], color=styles[name]["color"])
        axes.plot(mean, row, "o", color=styles[name]["color"])
    axes.set_yticks(range(len(estimates)), [plain(textwrap.fill(name, 24)) for name in estimates])
    axes.set_ylim(max(len(estimates), 1) - 0.5, -0.5)
    axes.locator_params("x", nbins=4)  # The names leave little width.


def _draw_against(
    axes: Axes, cells: list[Cell], metric: str, key: str, values: list[float], styles: Styles
) -> None:
    for method in styles:
        if own := {c.swept.get(key): c.estimates[metric] for c in cells if c.method == method}:
            # A method that the key does not reach is drawn level.
            missing = own.get(None, np.full(3, np.nan))
            estimate = np.stack([own.get(value, missing) for value in values], axis=1)
            _draw_band(axes, values, estimate, method, styles)
    if values[0] > 0 and values[-1] > 50 * values[0]:
        axes.set_xscale("log")
    if len(values) <= 8:
        axes.set_xticks(values, [f"{value:g}" for value in values])
