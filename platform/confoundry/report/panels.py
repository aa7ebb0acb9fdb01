"""Laying figures out for a two-column paper: one panel is a column wide, and a grid a page."""

import itertools
import textwrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from confoundry.report.cells import describe

COLUMN_INCHES, PAGE_INCHES = 3.3, 6.9
MAX_PANELS = 24
PANELS_PER_ROW = 3
MAX_COLUMNS = 5
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.labelsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    "grid.alpha": 0.25,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
}
REFERENCE_LINES = {"expert": "-", "oracle": "--", "zero": "-.", "random": ":"}
Styles = dict[str, dict[str, Any]]
Panel = tuple[Axes, dict[str, Any]]


def plain(text: object) -> str:
    """`text` as it is, where Matplotlib would read it as mathematics."""
    return str(text).replace("$", r"\$")


def line_styles(names: list[str], references: set[str]) -> Styles:
    """A colour and a marker for each name. References are grey."""
    bright = np.delete(matplotlib.color_sequences["tab10"], 7, axis=0)
    colours = itertools.cycle([*bright, "black", *(0.55 * bright)])
    markers = itertools.cycle("osD^vP*X<>h")
    return {
        name: {"color": "0.35", "linestyle": REFERENCE_LINES.get(name, "--"), "linewidth": 0.9}
        if name in references
        else {"color": next(colours), "marker": next(markers)}
        for name in names
    }


def grid(facets: dict[str, list[Any]], height: float = 2.0) -> tuple[Figure, list[Panel]]:
    """A panel for each combination of the facets' values, with that combination.

    With several facets, the last one's values are the columns. `height` is a row's, in inches.
    """
    points = list(itertools.islice(itertools.product(*facets.values()), MAX_PANELS + 1))
    columns = len([*facets.values()][-1]) if facets else 1
    if columns > (MAX_COLUMNS if len(facets) > 1 else PANELS_PER_ROW + 1):
        columns = PANELS_PER_ROW
    rows = -(-min(len(points), MAX_PANELS) // columns)
    width = COLUMN_INCHES if columns == 1 else PAGE_INCHES
    figure = Figure(figsize=(width, height * rows + 0.2), layout="constrained")
    if len(points) > MAX_PANELS:
        figure.suptitle(f"The first {MAX_PANELS} panels")
    panels = []
    for index, point in enumerate(points[:MAX_PANELS]):
        where = dict(zip(facets, point, strict=True))
        axes = figure.add_subplot(rows, columns, index + 1)
        lines = [textwrap.fill(describe({k: v}), 90 // max(columns, 2)) for k, v in where.items()]
        axes.set_title(plain("\n".join(lines)))
        panels.append((axes, where))
    return figure, panels


def name_axes(figure: Figure, across: str, up: str) -> None:
    """Name the x axis of each column's last panel, and the y axis of each row's first."""
    columns = figure.axes[0].get_gridspec().ncols  # type: ignore[union-attr]
    for axes in figure.axes[-columns:]:
        axes.set_xlabel(plain(across))
    for axes in figure.axes[::columns]:
        axes.set_ylabel(up)


def add_legend(figure: Figure, styles: Styles) -> Figure:
    """Below the panels, which keep their size, for those of `styles` that were drawn."""
    drawn = {line.get_gid() for axes in figure.axes for line in axes.lines}
    if names := [name for name in styles if name in drawn]:
        # Given outright, since Matplotlib's own search skips a label that starts with _.
        labels = [plain(textwrap.fill(name, 45)) for name in names]
        entry_inches = 0.5 + 0.065 * min(max(map(len, names)), 45)
        columns = max(1, int(figure.get_figwidth() / entry_inches))
        handles = [Line2D([], [], **styles[name]) for name in names]
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
        figure.set_figheight(figure.get_figheight() + 0.17 * -(-len(names) // columns) + 0.1)
    return figure


def frame_the_means(axes: Axes, means: np.ndarray, vertical: bool = True) -> None:
    """Let no interval squash the means: at two seeds, one is 13 standard errors each way."""
    means = means[np.isfinite(means)]
    if len(means) and (span := np.ptp(means)):
        low, high = axes.get_ylim() if vertical else axes.get_xlim()
        limits = max(low, means.min() - span), min(high, means.max() + span)
        (axes.set_ylim if vertical else axes.set_xlim)(limits)
