"""What `run` shows: one live display, then a table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich import box, progress
from rich.console import Console
from rich.table import Table

from confoundry.experiment.runner import Listener

if TYPE_CHECKING:
    from confoundry.experiment.execution import Update
    from confoundry.experiment.plan import Experiment
    from confoundry.experiment.trial import Trial
    from confoundry.report.results import Results

MAX_SUMMARY_ROWS = 120


class ProgressDisplay(Listener):
    """A bar on a terminal; elsewhere, a line for each trial that ends."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=24),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[left]}"),
            console=console,
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=3600,
            disable=not console.is_terminal,
        )
        self.running: dict[str, float] = {}
        self.ended = self.total = 0

    def started(self, experiment: Experiment, pending: Sequence[Trial]) -> None:
        self.total = len(pending)
        done = len(experiment.trials) - self.total
        resumed = f", {done} already finished" if done else ""
        self.console.print(f"{experiment.spec.name}: {len(experiment.trials)} trials{resumed}")
        self.task = self.bar.add_task(f"0/{self.total} starting", total=self.total, left="")

    def updated(self, trial: Trial, update: Update) -> None:
        steps = trial.method.total_steps()
        if update.result is not None:
            self.ended += 1
            self.running.pop(trial.id, None)
        elif steps and update.points:
            self.running[trial.id] = min(update.points[-1]["step"] / steps, 0.99)
        label = f"{self.ended}/{self.total} {trial.name}"
        completed = self.ended + sum(self.running.values())
        self.bar.update(self.task, completed=completed, description=label)
        seconds = self.bar.tasks[0].time_remaining
        left = f"about {seconds // 60:.0f}:{seconds % 60:02.0f} left" if seconds else ""
        self.bar.update(self.task, left=left)
        if update.result is not None and update.result["status"] != "ok":
            self.console.print(f"{label} failed: {update.result['error']}", style="red")
        elif update.result is not None and not self.console.is_terminal:
            self.console.print(f"{label}  {left}")


def print_summary(console: Console, results: Results) -> None:
    from confoundry.report.statistics import summarise

    cells = summarise(results)
    if not 0 < len(cells) <= MAX_SUMMARY_ROWS:
        return
    metrics = [metric for metric in results.metrics if metric != "median_mse"]
    table = Table(*results.swept, "method", "seeds", box=box.SIMPLE_HEAD, title="Means over seeds")
    for metric in metrics:
        table.add_column(metric, justify="right")
    for cell in cells:
        table.add_row(
            *(str(cell.swept.get(key, "any")) for key in results.swept),
            cell.method,
            str(len(cell.trials)),
            *(cell.text(metric, interval=False) for metric in metrics),
            style="dim" if cell.method in results.references else None,
        )
    console.print(table)
