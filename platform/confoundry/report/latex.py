"""table.tex: the means as a booktabs table, ready for `\\input`."""

import re
import unicodedata

import numpy as np

from confoundry.report.aggregates import Aggregates
from confoundry.report.cells import Cell, number_texts
from confoundry.report.differences import CHANCE, UNKNOWN, gaps_to_the_best
from confoundry.report.results import METRICS, Results
from confoundry.report.statistics import mean_and_interval
from confoundry.report.tables import tuning

HEADER = r"""% Needs \usepackage{booktabs}. Means over seeds, +- half their 95% intervals.
% Bold: a task's best mean, and those within chance of it.
"""
# pdfLaTeX stops at a character that no package has set up. It gets the code point instead.
UNICODE_MACRO = r"""\providecommand{\anychar}[2]{\ifdefined\Umathchar#1\else
  \ifcsname u8:\detokenize{#1}\endcsname#1\else{[}U+#2{]}\fi\fi}%
"""
ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#{}"},
    # A row that starts with [ or * would be read as an option of the line before.
    **{character: f"{{{character}}}" for character in "[]*"},
    "_": r"\textunderscore{}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
}
MAX_METRICS = 3
"""More do not fit across a page."""


def latex_table(results: Results, cells: list[Cell], across: Aggregates | None) -> str:
    """A `tabular` with a row for each cell, then the interquartile means, then any notes."""
    keys = [key for key in results.swept if len({repr(c.swept.get(key)) for c in cells}) > 1]
    ranked = [metric for metric in results.metrics if METRICS[metric].better]
    # The score is the return, rescaled.
    metrics = [name for name in ranked if name != "return" or "score" not in ranked][:MAX_METRICS]
    bold = {metric: _as_good_as_the_best(results, cells, metric) for metric in metrics}
    header = [*keys, "method", "seeds", *metrics]
    lines = [r"\toprule", _row([*map(escape, header)])]
    for before, cell in zip([None, *cells], cells, strict=False):
        if before is None or before.task != cell.task:
            lines.append(r"\midrule")
        labels = [*(cell.swept.get(key, "") for key in keys), cell.method, len(cell.trials)]
        means = [_mean(cell, metric, cell in bold[metric]) for metric in metrics]
        lines.append(_row([*map(escape, labels), *means]))
    if across is not None:
        lines += [r"\midrule", _spanning(len(header), "Interquartile mean across tasks")]
        for name, mean in across.means.items():
            start = [*[""] * len(keys), escape(name), str(across.shape[0]), _estimate(mean)]
            lines.append(_row(start + [""] * (len(header) - len(start))))
    lines.append(r"\bottomrule")
    lines += [_spanning(len(header), note, "p{0.9\\linewidth}") for note in _notes(results)]
    columns = "l" * (len(keys) + 1) + "r" * (len(metrics) + 1)
    body = "\n".join([rf"\begin{{tabular}}{{{columns}}}", *lines, r"\end{tabular}", ""])
    return HEADER + (UNICODE_MACRO if r"\anychar" in body else "") + body


def escape(text: object) -> str:
    """LaTeX that prints `text` as it is."""
    return "".join(map(_escaped, " ".join(str(text).split()))).replace("--", "-{}-")


def _escaped(character: str) -> str:
    if character.isascii():
        return ESCAPES.get(character, character if character.isprintable() else " ")
    greek = re.fullmatch(r"GREEK SMALL LETTER (\w+)", unicodedata.name(character, ""))
    if greek and character <= "ω" and greek[1] != "OMICRON":
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    return rf"\anychar{{{character}}}{{{ord(character):04X}}}"


def _as_good_as_the_best(results: Results, cells: list[Cell], metric: str) -> set[Cell]:
    gaps = [g for g in gaps_to_the_best(cells, results.references, metric) if g.verdict != UNKNOWN]
    return {gap.best for gap in gaps} | {gap.cell for gap in gaps if gap.verdict == CHANCE}


def _mean(cell: Cell, metric: str, bold: bool) -> str:
    if metric not in cell.values:
        return ""
    values = np.array([*cell.values[metric].values()])
    text = _estimate(mean_and_interval(values))
    text += f" ($n={len(values)}$)" * (len(values) < len(cell.trials))
    return rf"{{\boldmath{text}}}" if bold else text


def _estimate(estimate: np.ndarray) -> str:
    value, _, high = estimate
    numbers = [value] if np.isnan(high) else [value, high - value]
    text = r" \pm ".join(number_texts(*numbers, reach=high - value))
    return "$" + re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", text) + "$"


def _notes(results: Results) -> list[str]:
    notes = list(results.warnings)
    if absent := results.planned - len(results.succeeded):
        notes.append(f"{absent} of {results.planned} trials have failed or not ended.")
    for row in tuning(results).rows:
        who = row["method"] + (f" at {row['task']}" if row.get("task") else "")
        spent = "{trials} tuning trials, {CPU seconds} CPU seconds; chose {chosen}"
        notes.append(f"{who}: {spent.format_map(row) if 'chosen' in row else row['trials']}.")
    return notes


def _spanning(width: int, text: str, alignment: str = "l") -> str:
    return _row([rf"\multicolumn{{{width}}}{{{alignment}}}{{\footnotesize {escape(text)}}}"])


def _row(entries: list[str]) -> str:
    return " & ".join(entries) + r" \\"
