"""report.html, table.tex and the figures."""

import io
import itertools
from pathlib import Path

from ruamel.yaml import YAML

from confoundry.files import write_atomically
from confoundry.report.aggregates import aggregate
from confoundry.report.cells import summarise
from confoundry.report.figures import sweep_figures
from confoundry.report.fonts import fonts_for
from confoundry.report.html import figure_bytes, render
from confoundry.report.latex import latex_table
from confoundry.report.results import Results
from confoundry.report.tables import small_tables

MAX_PICTURES = 6
SCREEN_DOTS_PER_INCH = 135


def write_report(results: Results, folder: Path) -> Path:
    """Write the page, the LaTeX table and `figures/` into `folder`. Returns the page."""
    cells = summarise(results)
    across = aggregate(cells, results.references)
    write_atomically(folder / "table.tex", latex_table(results, cells, across))
    figures = []
    for name, figure in sweep_figures(results, cells, across):
        png = figure_bytes(figure)
        figure.set_layout_engine("none")  # Keep the layout just computed: it is the slow part.
        write_atomically(folder / "figures" / f"{name}.png", png)
        write_atomically(folder / "figures" / f"{name}.pdf", figure_bytes(figure, "pdf"))
        figures.append((name, png, round(figure.get_figwidth() * SCREEN_DOTS_PER_INCH)))
    experiment = io.StringIO()
    YAML().dump(results.experiment, experiment)
    shown = itertools.islice(results.pictures.items(), MAX_PICTURES)
    labels = "".join(cell.method + str(cell.swept) for cell in cells)
    page = render(
        "sweep.html",
        results=results,
        cells=cells,
        metrics=results.metrics,
        tables=small_tables(results, cells, across),
        figures=figures,
        undrawn="".join(sorted(fonts_for(frozenset(labels))[1])),
        pictures={caption: path.read_bytes() for caption, path in shown},
        failures=results.failed.to_dict("records"),
        experiment=experiment.getvalue(),
    )
    write_atomically(folder / "report.html", page)
    return folder / "report.html"
