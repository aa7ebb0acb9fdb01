"""Across tasks: each method's scores as one matrix, and the aggregates of those."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confoundry.report.cells import Cell, by_task
from confoundry.report.differences import CHANCE, UNKNOWN
from confoundry.report.statistics import interquartile_mean, probability_of_improvement


@dataclass(frozen=True)
class Aggregates:
    """The contenders that have a `score` on every task.

    Attributes:
        scores: (seeds, tasks) for each, all of one shape.
        left_out: the contenders that lack some task.
    """

    scores: dict[str, np.ndarray]
    left_out: list[str]

    @property
    def shape(self) -> tuple[int, ...]:
        """How many seeds and tasks are used."""
        return next(iter(self.scores.values())).shape

    @cached_property
    def means(self) -> dict[str, np.ndarray]:
        """Each contender's interquartile mean, with its interval."""
        return {name: interquartile_mean(scores) for name, scores in self.scores.items()}

    @cached_property
    def best(self) -> str:
        """The contender with the highest interquartile mean."""
        return max(self.means, key=lambda name: self.means[name][0])

    def improvement(self, name: str) -> tuple[np.ndarray, str]:
        """The probability that a run of the best beats one of `name`, and a verdict on it."""
        estimate = probability_of_improvement(self.scores[self.best], self.scores[name])
        _, low, high = estimate
        return estimate, UNKNOWN if np.isnan(low) else CHANCE if low <= 0.5 <= high else "clear"


def aggregate(cells: list[Cell], references: set[str]) -> Aggregates | None:
    """None unless some contender has scores on all of two or more tasks."""
    scored = [cell for cell in cells if "score" in cell.values and cell.method not in references]
    tasks = len(by_task(scored))
    runs: dict[str, list[dict[int, float]]] = {}
    for cell in scored:
        runs.setdefault(cell.contender, []).append(cell.values["score"])
    whole = {name: own for name, own in runs.items() if len(own) == tasks}
    if tasks < 2 or not whole:
        return None
    columns = [by_seed for own in whole.values() for by_seed in own]
    count, shared = min(map(len, columns)), set.intersection(*map(set, columns))

    def column(by_seed: dict[int, float]) -> list[float]:
        seeds = sorted(by_seed, key=lambda seed: (seed not in shared, seed))
        return [by_seed[seed] for seed in seeds[:count]]

    scores = {name: np.array([*map(column, own)]).T for name, own in whole.items()}
    return Aggregates(scores, [name for name in runs if name not in whole])
