"""Running an experiment from start to report."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from confoundry.experiment.execution import Update, failure
from confoundry.experiment.folder import ResultsFolder
from confoundry.experiment.mirror import Mirror
from confoundry.experiment.plan import Experiment, load_experiment
from confoundry.experiment.ray_session import ray_session
from confoundry.experiment.trial import Trial

if TYPE_CHECKING:
    from confoundry.data.demonstrations import Demonstrations
    from confoundry.report.results import Results

ATTEMPTS = 3


class Listener:
    """Hears how a run is going. Override what you need."""

    def started(self, experiment: Experiment, pending: Sequence[Trial]) -> None: ...

    def updated(self, trial: Trial, update: Update) -> None: ...


@dataclass(frozen=True)
class Outcome:
    results: Results
    folder: Path
    report: Path
    tracking_error: Exception | None
    """Why MLflow is not up to date, if it is not. Running again catches it up."""


def run_experiment(
    experiment: str | Path | Experiment,
    out: str | Path | None = None,
    overrides: Sequence[str] = (),
    cpus: int | None = None,
    listener: Listener | None = None,
) -> Outcome:
    """Run the trials that `out` (by default results/NAME) does not hold yet, and report."""
    if not isinstance(experiment, Experiment):
        experiment = load_experiment(experiment, overrides)
    listener = listener or Listener()
    folder = ResultsFolder(Path(out or Path("results", experiment.spec.name)))
    logs = _load_logs(experiment.trials)
    with folder.claimed_for(experiment), ThreadPoolExecutor(max_workers=1) as background:
        pending = [trial for trial in experiment.trials if not folder.succeeded(trial.id)]
        listener.started(experiment, pending)
        mirror = Mirror(folder, experiment.path.parent)
        try:
            if pending:
                with ray_session([experiment.path.resolve().parent, Path.cwd()], cpus):
                    _run_trials(pending, logs, folder, mirror, listener)
        finally:
            closing = background.submit(mirror.close)
        results, report = build_report(folder.path)
        return Outcome(results, folder.path, report, closing.result())


def build_report(path: Path) -> tuple[Results, Path]:
    """Write results.csv, the figures and report.html from the trials that have ended."""
    from confoundry.experiment.results import collect_results, write_table
    from confoundry.report.page import write_report

    results = collect_results(ResultsFolder(path))
    write_table(results, path)
    return results, write_report(results, path)


def _load_logs(trials: Sequence[Trial]) -> dict[str, Demonstrations]:
    """Read each file once, here, so that a bad one stops the run before any compute."""
    logs: dict[str, Demonstrations] = {}
    for trial in trials:
        key = trial.demos.model_dump_json()
        if trial.demos.path is not None and key not in logs:
            from confoundry.data.load import load_demonstrations

            columns = trial.demos.model_dump(exclude={"path", "episodes", "policy"})
            logs[key] = load_demonstrations(trial.demos.path, **columns)
    return logs


def _run_trials(
    trials: Sequence[Trial],
    logs: dict[str, Demonstrations],
    folder: ResultsFolder,
    mirror: Mirror,
    listener: Listener,
) -> None:
    from confoundry.experiment.sweep import check_capacity, run_on_tune

    check_capacity(trials)
    unfinished = {trial.id: trial for trial in trials}

    def receive(trial: Trial, update: Update) -> None:
        if update.result is not None:
            update.result["time"] = time.time()
            unfinished.pop(trial.id, None)
        folder.record(trial.id, update)
        mirror.update(trial.id, running=update.result is None)
        listener.updated(trial, update)

    for _ in range(ATTEMPTS):
        if unfinished:
            saved = {name: state for name in unfinished if (state := folder.checkpoint(name))}
            run_on_tune(list(unfinished.values()), logs, saved, folder.path / "tune", receive)
    for trial in list(unfinished.values()):
        receive(trial, failure(f"Its process died {ATTEMPTS} times. Is the machine out of memory?"))
