"""The figures of a sweep."""

import itertools
from collections.abc import Iterator
from numbers import Real
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from confoundry.report.results import METRIC_TITLES, Results
from confoundry.report.statistics import Cell, mean_and_interval

MAX_PANELS = 24
PANELS_PER_ROW = 3
CURVE_TITLES = {
    "return": "Return while learning",
    "success": "Success while learning",
    "divergence": "Divergence",
    "bonus_weight": "Bonus weight",
    "effective_sample_size": "Effective sample size",
}
REFERENCE_LINES = {"expert": "-", "oracle": "--", "zero": "-.", "random": ":"}


def sweep_figures(results: Results, cells: list[Cell]) -> Iterator[tuple[str, Figure]]:
    """Each metric against a swept key, with a panel for each value of the other keys."""
    values = {key: list(results.table[key].dropna().unique()) for key in results.swept}
    varied = {key: found for key, found in values.items() if len(found) > 1}
    numeric = [key for key, found in varied.items() if _all_numbers(found)]
    across = max(numeric or varied, key=lambda key: len(varied[key]), default=None)
    others = {key: found for key, found in varied.items() if key != across}
    styles = _styles(results)
    hidden = {"cpu_seconds", "return"} if "score" in results.metrics else {"cpu_seconds"}
    for metric in (metric for metric in results.metrics if metric not in hidden):
        figure, panels = _panels(cells, others, METRIC_TITLES[metric])
        for axes, shown in panels:
            shown = [cell for cell in shown if metric in cell.estimates]
            if across is None:
                _draw_methods(axes, shown, metric, styles)
            else:
                _draw_against(axes, shown, metric, across, varied[across], styles)
            means = [mean for cell in shown if (mean := cell.estimates[metric][0]) > 0]
            is_error = metric.endswith("mse") or metric == "moment_statistic"
            if is_error and means and max(means) > 20 * min(means):
                (axes.set_xscale if across is None else axes.set_yscale)("log", nonpositive="mask")
        yield metric, _with_legend(figure)
    logged = {name for curve in results.curves.values() for point in curve for name in point}
    for name in (name for name in CURVE_TITLES if name in logged):
        figure, panels = _panels(cells, varied, CURVE_TITLES[name])
        for axes, shown in panels:
            _draw_curves(axes, shown, name, results, styles)
        yield f"curve_{name}", _with_legend(figure)


def _all_numbers(values: list[Any]) -> bool:
    return all(isinstance(value, Real) and not isinstance(value, bool) for value in values)


def _plain(text: object) -> str:
    return str(text).replace("$", r"\$")


def _styles(results: Results) -> dict[str, dict[str, Any]]:
    colours = itertools.cycle(np.delete(matplotlib.color_sequences["tab10"], 7, axis=0))
    markers = itertools.cycle("osD^vP*X<>h")
    return {
        method: {"color": "0.35", "linestyle": REFERENCE_LINES.get(method, "--"), "linewidth": 1.1}
        if method in results.references
        else {"color": next(colours), "marker": next(markers), "markersize": 4.5}
        for method in results.methods
    }


def _panels(
    cells: list[Cell], facets: dict[str, list[Any]], title: str
) -> tuple[Figure, list[tuple[Axes, list[Cell]]]]:
    points = list(itertools.islice(itertools.product(*facets.values()), MAX_PANELS + 1))
    if len(points) > MAX_PANELS:
        points, title = points[:MAX_PANELS], f"{title}, first {MAX_PANELS} panels"
    columns = min(len(points), PANELS_PER_ROW)
    rows = -(-len(points) // columns)
    figure = Figure(figsize=(3.7 * columns + 2.2, 3.2 * rows + 0.5), layout="constrained")
    figure.suptitle(title)
    panels = []
    for index, point in enumerate(points):
        where = dict(zip(facets, point, strict=True))
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.set_title(_plain(", ".join(f"{k} = {v}" for k, v in where.items())), fontsize=9)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
        shown = [c for c in cells if all(c.swept.get(k, v) == v for k, v in where.items())]
        panels.append((axes, shown))
    return figure, panels


def _with_legend(figure: Figure) -> Figure:
    pairs = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    handles = {label: handle for handle, label in itertools.chain(*pairs)}
    if handles:
        figure.legend(handles.values(), handles, loc="outside right center", frameon=False)
    return figure


def _draw_methods(axes: Axes, cells: list[Cell], metric: str, styles: dict) -> None:
    for row, cell in enumerate(cells):
        mean, low, high = cell.estimates[metric]
        colour = styles[cell.method]["color"]
        axes.plot([low, high], [row, row], color=colour)
        axes.plot(mean, row, "o", color=colour)
    axes.set_yticks(range(len(cells)), [cell.method for cell in cells])
    axes.set_ylim(len(cells) - 0.5, -0.5)


def _draw_against(
    axes: Axes, cells: list[Cell], metric: str, key: str, values: list[Any], styles: dict
) -> None:
    numeric = _all_numbers(values)
    values = sorted(values) if numeric else values
    places = np.array(values if numeric else range(len(values)), float)
    for method, style in styles.items():
        own = {
            cell.swept.get(key): cell.estimates[metric] for cell in cells if cell.method == method
        }
        if own:
            # A method that the key does not reach is drawn level.
            missing = own.get(None, np.full(3, np.nan))
            mean, low, high = np.stack([own.get(value, missing) for value in values], axis=1)
            axes.plot(places, mean, label=method, **style)
            axes.fill_between(places, low, high, color=style["color"], alpha=0.15, linewidth=0)
    if numeric and places[0] > 0 and places[-1] > 50 * places[0]:
        axes.set_xscale("log")
    if len(values) <= 10 or not numeric:
        axes.set_xticks(places, [_plain(value) for value in values])
    axes.set_xlabel(_plain(key))


def _draw_curves(axes: Axes, cells: list[Cell], name: str, results: Results, styles: dict) -> None:
    for cell in cells:
        style = styles[cell.method] | {"marker": ""}
        series = [
            pd.Series({p["step"]: p[name] for p in results.curves.get(trial, []) if name in p})
            for trial in cell.trials
        ]
        if all(len(one) for one in series):
            seeds = pd.concat(series, axis=1).sort_index().ffill().dropna()
            mean, low, high = mean_and_interval(seeds.to_numpy(float).T)
            axes.plot(seeds.index, mean, label=cell.method, **style)
            axes.fill_between(seeds.index, low, high, color=style["color"], alpha=0.15, linewidth=0)
        elif cell.method in results.references and name in cell.estimates:
            axes.axhline(cell.estimates[name][0], label=cell.method, **style)
    axes.set_xlabel("environment steps")
    axes.ticklabel_format(axis="x", style="sci", scilimits=(-3, 4))
