"""report.html and its figures."""

import io
import itertools
from pathlib import Path

from ruamel.yaml import YAML

from confoundry.files import write_atomically
from confoundry.report.figures import sweep_figures
from confoundry.report.html import figure_bytes, render
from confoundry.report.results import Results
from confoundry.report.statistics import summarise

MAX_PICTURES = 6


def write_report(results: Results, folder: Path) -> Path:
    cells = summarise(results)
    figures = {}
    for name, figure in sweep_figures(results, cells):
        figures[name] = figure_bytes(figure)
        figure.set_layout_engine("none")  # Keep the layout just computed: it is the slow part.
        write_atomically(folder / "figures" / f"{name}.png", figures[name])
        write_atomically(folder / "figures" / f"{name}.pdf", figure_bytes(figure, "pdf"))
    experiment = io.StringIO()
    YAML().dump(results.experiment, experiment)
    shown = itertools.islice(results.pictures.items(), MAX_PICTURES)
    page = render(
        "sweep.html",
        results=results,
        cells=cells,
        metrics=results.metrics,
        figures=figures,
        pictures={caption: path.read_bytes() for caption, path in shown},
        failures=results.failed.to_dict("records"),
        experiment=experiment.getvalue(),
    )
    write_atomically(folder / "report.html", page)
    return folder / "report.html"
