"""What `run` shows: one live display, then a table."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from rich import box, progress
from rich.console import Console
from rich.table import Table

from confoundry.experiment.events import Listener

if TYPE_CHECKING:
    from confoundry.experiment.events import Update
    from confoundry.experiment.run.runner import Outcome
    from confoundry.experiment.spec.plan import Experiment
    from confoundry.experiment.spec.trial import Trial
    from confoundry.report.results import Results

MAX_SUMMARY_ROWS = 120
SECONDS_BETWEEN_LINES = 30


class ProgressDisplay(Listener):
    """A bar on a terminal; elsewhere, a line for each trial that ends."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(bar_width=16),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[left]}"),
            progress.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not console.is_terminal,
        )
        self.running: dict[str, float] = {}
        """How far each running trial has got, from 0 to 1."""
        self.names: dict[str, str] = {}
        self.ended = self.total = 0
        self.origin: tuple[float, float] | None = None
        """The time and the progress from which the pace is measured."""
        self.printed_at = time.monotonic()

    def started(self, experiment: Experiment, pending: Sequence[Trial]) -> None:
        self.total = len(pending)
        self.reported_left = len(pending)
        done = len(experiment.trials) - self.total
        resumed = f", {done} already finished" if done else ""
        trials = f"{len(experiment.trials)} trial{'s' * (len(experiment.trials) != 1)}"
        self._print(f"{experiment.spec.name}: {trials}{resumed}")
        self.task = self.bar.add_task("starting Ray", total=self.total, left="")

    def searching(self, left: int) -> None:
        self.total = self.ended + self.reported_left + left
        self.bar.update(self.task, total=self.total)

    def began(self, trial: Trial) -> None:
        self.running[trial.id], self.names[trial.id] = 0.0, trial.name
        self.origin = self.origin or (time.monotonic(), 0.0)

    def updated(self, trial: Trial, update: Update) -> None:
        if update.result is None:
            if update.points and (steps := trial.method.total_steps()):
                self.running[trial.id] = min(update.points[-1]["step"] / steps, 0.99)
            return
        self.ended += 1
        self.reported_left -= not trial.is_candidate
        self.running.pop(trial.id, None)
        if self.ended == 1:
            self.first_end = (time.monotonic(), self._completed())
        elif self.ended > 2 * len(self.running) + 2:
            # The first trials include the workers' start, which would inflate the estimate.
            self.origin = self.first_end
        label = f"{self.ended}/{self.total} {trial.name}"
        if update.result["status"] == "pruned":
            label += " stopped early"
        elif "objective" in update.result:
            label += f": {update.result['objective']:.4g}"
        if update.result["status"] == "failed":
            self._print(f"{label} failed: {update.result['error']}", "red")
        elif not self.console.is_terminal:
            self._print(f"{label}  {self._time_left()}".rstrip())

    def interrupted(self, trial: Trial) -> None:
        self.running.pop(trial.id, None)
        self.noticed(f"{trial.name}: its process died, so it will start again.")

    def noticed(self, message: str) -> None:
        self._print(message, "yellow")

    def ticked(self) -> None:
        doing = "waiting for a worker" if self.ended < self.total else "writing the report"
        if self.running:
            first, share = next(iter(self.running.items()))
            doing = self.names[first] + (f" at {share:.0%}" if share else "")
            doing += f" and {len(self.running) - 1} more" * (len(self.running) > 1)
        status, left = f"{self.ended}/{self.total} {doing}", self._time_left()
        self.bar.update(self.task, completed=self._completed(), description=status, left=left)
        quiet_for = time.monotonic() - self.printed_at
        if not self.console.is_terminal and quiet_for > SECONDS_BETWEEN_LINES:
            self._print(f"... {status}  {left}".rstrip())

    def _completed(self) -> float:
        return self.ended + sum(self.running.values())

    def _time_left(self) -> str:
        completed = self._completed()
        if self.origin is None or not self.origin[1] < completed < self.total:
            return ""
        pace = (time.monotonic() - self.origin[0]) / (completed - self.origin[1])
        seconds = pace * (self.total - completed)
        return f"about {timedelta(seconds=round(seconds))} left"

    def _print(self, line: str, style: str | None = None) -> None:
        self.console.print(line, style=style)
        self.printed_at = time.monotonic()


def print_warnings(console: Console, outcome: Outcome) -> None:
    """Say which copies are behind."""
    copies = {"MLflow": outcome.tracking_error, "The copy on S3": outcome.storage_error}
    for copy, reason in copies.items():
        if reason is not None:
            console.print(
                f"{copy} is not up to date: {reason}\n"
                "The results are safe, and the same command sends them later.",
                style="yellow",
            )


def print_summary(console: Console, results: Results) -> None:
    """The means over seeds, if they fit a screen or two, and what each search chose."""
    from confoundry.report.cells import summarise

    for warning in results.warnings:
        console.print(warning, style="yellow")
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
    for search in results.searches:
        if chosen := search["chosen"]:
            values = ", ".join(f"{name}={value}" for name, value in chosen.items())
            console.print(f"{search['name']}, best of {len(search['candidates'])}: {values}")
