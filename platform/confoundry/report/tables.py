"""The report's smaller tables, as text."""

from typing import Any, NamedTuple

import numpy as np

from confoundry.report.aggregates import Aggregates
from confoundry.report.cells import Cell, describe, estimate_text, number_texts
from confoundry.report.differences import CLEAR, difference, gaps_to_the_best, verdict
from confoundry.report.results import Results
from confoundry.report.statistics import mean_and_interval

RUNGS = {
    "ppo": "reward only",
    "ppo-demos": "uncorrected",
    "ppo-cts": "CTS",
    "ppo-true-weights": "true weights",
}
SHIFT = "env.beta"
PATIENT_TRAITS = ("impairment", "sex")


class Table(NamedTuple):
    """Rows of text by column, under a title and a note on how to read them."""

    title: str
    note: str
    rows: list[dict[str, str]]

    @property
    def columns(self) -> list[str]:
        """Those that hold anything, in the order of their first use."""
        names = dict.fromkeys(name for row in self.rows for name in row)
        return [name for name in names if any(row.get(name) for row in self.rows)]


def small_tables(results: Results, cells: list[Cell], across: Aggregates | None) -> list[Table]:
    """Every table that has a row."""
    tables = [across_tasks(across)] if across else []
    if metric := results.main_metric:
        tables += [differences(results, cells, metric), ladder(results, cells, metric)]
    if "success" in results.metrics and metric != "success":
        tables.append(ladder(results, cells, "success"))
    tables += [patients(results, cells), tuning(results)]
    return [table for table in tables if table.rows]


def across_tasks(across: Aggregates) -> Table:
    """Each method's interquartile mean, and the best one's probability of improvement over it."""
    rows = []
    for name, mean in across.means.items():
        rows.append({"method": name, "interquartile mean": estimate_text(mean)})
        if name != across.best:
            chance, judged = across.improvement(name)
            rows[-1] |= {f"P({across.best} is better)": estimate_text(chance), "verdict": judged}
    note = "Scores of {} seeds on each of {} tasks.".format(*across.shape)
    if across.left_out:
        note += f" Left out, since they lack a task: {', '.join(across.left_out)}."
    return Table("Across tasks", note, rows)


def differences(results: Results, cells: list[Cell], metric: str) -> Table:
    """Each method less the best of its task."""
    rows = [
        {
            "task": gap.cell.task,
            "method": gap.cell.contender,
            "less": gap.best.contender,
            metric: estimate_text(gap.estimate),
            "p": "" if np.isnan(gap.p_value) else f"{gap.p_value:.2g}",
            "verdict": gap.verdict,
        }
        for gap in gaps_to_the_best(cells, results.references, metric)
    ]
    note = (
        "Paired by seed. Within chance: the interval holds 0, which does not show that the two are "
        "equal. Borderline: it does not, but among this many methods that could still be chance."
    )
    return Table("Differences from the best method", note, rows)


def ladder(results: Results, cells: list[Cell], metric: str) -> Table:
    """What reweighting the demonstrations can win, and what CTS wins of it."""
    tasks: dict[str, dict[str, Cell]] = {}
    for cell in cells:
        if metric in cell.values and (rung := RUNGS.get(results.names.get(cell.method, ""))):
            # Of several entries of one method, the first stands for it.
            tasks.setdefault(cell.task, {}).setdefault(rung, cell)
    unshifted = {
        _without_shift(cell): cell
        for rungs in tasks.values()
        for rung, cell in rungs.items()
        if rung == "uncorrected" and cell.swept.get(SHIFT) == 0
    }
    rows = []
    for task, rungs in tasks.items():
        base = rungs.get("uncorrected")
        if base is None or base.swept.get(SHIFT) == 0 or not {"CTS", "true weights"} & set(rungs):
            continue
        ordered = {rung: rungs.get(rung) for rung in RUNGS.values()}
        ordered["unshifted"] = unshifted.get(_without_shift(base))
        present = {rung: cell for rung, cell in ordered.items() if cell is not None}
        gains = {rung: difference(cell, base, metric) for rung, cell in present.items()}
        for rung, cell in present.items():
            row = {"task": task, "rung": rung, "method": cell.contender, metric: cell.text(metric)}
            if cell is not base:
                row["less uncorrected"] = estimate_text(gains[rung].estimate)
                row["verdict"] = verdict(gains[rung].p_value)
            room = gains.get("true weights")
            if rung == "CTS" and room and room.estimate[0] > 0 and verdict(room.p_value) == CLEAR:
                row["share won"] = f"{gains[rung].estimate[0] / room.estimate[0]:.0%}"
            rows.append(row)
    note = (
        "The distance from uncorrected data to the true weights is what CTS can win. Its share of "
        "that is given where the distance is clear."
    )
    return Table(f"What reweighting wins in {metric}", note, rows)


def _without_shift(cell: Cell) -> str:
    return describe({key: value for key, value in cell.swept.items() if key != SHIFT})


def patients(results: Results, cells: list[Cell]) -> Table:
    """Success on each kind of patient: the mean over seeds of each seed's rate."""
    episodes = results.episodes
    rates = {
        f"{trait}: {value}": kind.groupby("trial")["success"].mean().dropna()
        for trait in PATIENT_TRAITS
        if {trait, "success"} <= set(episodes)
        for value, kind in episodes.astype({"success": float}).groupby(trait)
    }
    rows = []
    for cell in cells if rates else ():
        own = {group: by_trial.reindex(cell.trials).dropna() for group, by_trial in rates.items()}
        texts = {
            group: estimate_text(mean_and_interval(values.to_numpy()).clip(0, 1))
            + (f" (n={len(values)})" if len(values) < len(cell.trials) else "")
            for group, values in own.items()
            if len(values)
        }
        if texts:
            rows.append({"task": cell.task, "method": cell.contender} | texts)
    note = "From episodes.csv. A small group has few episodes in a seed, and so a wide interval."
    return Table("Success by patient", note, rows)


def tuning(results: Results) -> Table:
    """What each search chose and spent, and which methods had none."""
    rows = []
    for search in results.searches:
        statuses = [candidate["status"] for candidate in search["candidates"]]
        chosen = {name: _setting(value) for name, value in (search["chosen"] or {}).items()}
        rows.append(
            {
                "task": describe(search["swept"]),
                "method": search["method"],
                "trials": f"{sum(map(bool, statuses))} of {search['budget']}",
                "stopped early": str(statuses.count("pruned") or ""),
                "failed": str(statuses.count("failed") or ""),
                "CPU seconds": number_texts(search["cpu_seconds"])[0],
                "chosen": "not yet" if search["chosen"] is None else describe(chosen) or "defaults",
            }
        )
    tuned = {row["method"] for row in rows} | results.references
    rows += [
        {"method": m, "trials": "not tuned"} for m in results.methods if rows and m not in tuned
    ]
    return Table("Tuning", "The searches used seeds of their own, which are not reported.", rows)


def _setting(value: Any) -> Any:
    return f"{value:.3g}" if isinstance(value, float) else value
