"""The one-page report of a single fit."""

import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from confoundry.files import write_atomically
from confoundry.report.html import figure_bytes, render


def write_fit_report(diagnostics: dict[str, Any], sentences: list[str], folder: Path) -> Path:
    """Write diagnostics.json and report.html beside the policy."""
    write_atomically(folder / "diagnostics.json", json.dumps(diagnostics, indent=2))
    picture = figure_bytes(_autocorrelation(diagnostics)) if diagnostics["tested"] else None
    page = render("fit.html", name=folder.name, found=diagnostics, sentences=sentences, png=picture)
    write_atomically(folder / "report.html", page)
    return folder / "report.html"


def _autocorrelation(diagnostics: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(7, 2.8), layout="constrained")
    axes = figure.add_subplot()
    for name, values in diagnostics["autocorrelation"].items():
        colour = "tab:blue" if name == diagnostics["estimator"] else "0.55"
        axes.plot(values, marker="o", markersize=3, label=name, color=colour)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.axvline(diagnostics["k"], color="tab:red", linestyle="--", label=f"k = {diagnostics['k']}")
    axes.set(xlabel="lag", ylabel="autocorrelation")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure
