"""Within one task: how far each method is from the best, and whether that could be chance."""

import math
from typing import NamedTuple

import numpy as np

from confoundry.report.cells import Cell, by_task
from confoundry.report.results import METRICS
from confoundry.report.statistics import (
    LEVEL,
    Difference,
    paired_difference,
    unpaired_difference,
)

CHANCE, DOUBTFUL, CLEAR, UNKNOWN = "within chance", "borderline", "clear", "needs more seeds"


class Gap(NamedTuple):
    """`cell` less the `best` of its task, in one metric."""

    cell: Cell
    best: Cell
    estimate: np.ndarray
    p_value: float
    verdict: str


def difference(first: Cell, second: Cell, metric: str) -> Difference:
    """Paired over the seeds that both have; unpaired if they share fewer than two."""
    ours, theirs = first.values[metric], second.values[metric]
    if len(shared := [seed for seed in ours if seed in theirs]) < 2:
        return unpaired_difference(np.array([*ours.values()]), np.array([*theirs.values()]))
    return paired_difference(*(np.array([one[seed] for seed in shared]) for one in (ours, theirs)))


def verdict(p_value: float, pairs: int = 1) -> str:
    """`clear` holds after Bonferroni's correction for `pairs`; `borderline` only before it."""
    if math.isnan(p_value):
        return UNKNOWN
    return CHANCE if p_value >= 1 - LEVEL else DOUBTFUL if p_value * pairs >= 1 - LEVEL else CLEAR


def gaps_to_the_best(cells: list[Cell], references: set[str], metric: str) -> list[Gap]:
    """Each contender against its task's best mean. The references take no part."""
    gaps = []
    ranked = [cell for cell in cells if metric in cell.values and cell.method not in references]
    for rivals in by_task(ranked).values():
        best = max(rivals, key=lambda cell: METRICS[metric].better * cell.estimates[metric][0])
        for cell in rivals:
            if cell is not best:
                estimate, p_value = difference(cell, best, metric)
                # The data chose the best, so any of the pairs could have been the one tested.
                pairs = math.comb(len(rivals), 2)
                gaps.append(Gap(cell, best, estimate, p_value, verdict(p_value, pairs)))
    return gaps
