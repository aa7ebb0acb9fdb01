"""Running an experiment from start to report."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from confoundry.experiment.events import Listener
from confoundry.experiment.run.provenance import provenance_of
from confoundry.experiment.run.ray_session import cluster_address, ray_session
from confoundry.experiment.spec.plan import Experiment, load_experiment
from confoundry.experiment.store.folder import ResultsFolder
from confoundry.experiment.store.resuming import adopt
from confoundry.experiment.tracking.mirror import Mirror

if TYPE_CHECKING:
    from confoundry.data.demonstrations import Demonstrations
    from confoundry.experiment.spec.trial import Trial
    from confoundry.report.results import Results


@dataclass(frozen=True)
class Outcome:
    """What a run leaves.

    Attributes:
        results: the DataFrames, as `load_results` gives them.
        folder: the results folder.
        report: its report.html.
        tracking_error, storage_error: why MLflow or the copy on S3 is not up to date, if it is
            not. Running again catches it up.
    """

    results: Results
    folder: Path
    report: Path
    tracking_error: str | None
    storage_error: str | None = None


def run_experiment(
    experiment: str | Path | Experiment,
    out: str | Path | None = None,
    overrides: Sequence[str] = (),
    cpus: int | None = None,
    listener: Listener | None = None,
    storage: str | None = None,
    dashboard: bool = False,
) -> Outcome:
    """Run the trials that the results folder does not hold yet, and report.

    A trial that fails raises nothing: it is a row of `results.failed`.

    Args:
        experiment: a YAML file, or the name of a shipped experiment.
        out: the results folder; by default results/NAME.
        overrides: each KEY=VALUE, as for `--set`.
        cpus: for the local Ray; by default all.
        listener: hears of the run's progress.
        storage: s3://BUCKET/FOLDER keeps a copy of `out`, and the run resumes from that too.
        dashboard: give the local Ray its dashboard and gauges. `listener` hears their URLs.
    """
    if not isinstance(experiment, Experiment):
        experiment = load_experiment(experiment, overrides)
    folder = ResultsFolder.named(out, experiment.spec.name)
    logs = _load_logs(experiment.trials)
    listeners, replica = [listener or Listener()], None
    with ExitStack() as stack:
        stack.enter_context(folder.claimed())
        if storage is not None:
            from confoundry.experiment.store.bucket import Bucket, Replica

            replica = Replica(Bucket(storage), folder)
            stack.enter_context(replica.claimed(listeners[0].noticed))
        experiment = adopt(folder, experiment, provenance_of(experiment.path.parent))
        if replica is not None:
            stack.enter_context(replica.uploading())
            listeners.append(replica)
        mirror = Mirror(folder.path)
        try:
            _run_pending(experiment, logs, cpus, folder, [*listeners, mirror], dashboard)
            mirror.finish()
            results, report = build_report(folder.path)
        finally:
            tracking_error = mirror.wait()
    return Outcome(results, folder.path, report, tracking_error, replica.error if replica else None)


def build_report(path: Path) -> tuple[Results, Path]:
    """Write results.csv, the figures and report.html from the trials that have ended."""
    from confoundry.experiment.store.results import load_results, write_table
    from confoundry.report.page import write_report

    results = load_results(path)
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


def _run_pending(
    experiment: Experiment,
    logs: dict[str, Demonstrations],
    cpus: int | None,
    folder: ResultsFolder,
    listeners: list[Listener],
    dashboard: bool,
) -> None:
    pending = [trial for trial in experiment.trials if not folder.succeeded(trial.id)]
    for listener in listeners:
        listener.started(experiment, pending)
    if not pending:
        return
    module_folders = [experiment.path.resolve().parent, Path.cwd()]
    with ray_session(module_folders, cpus, listeners[0].noticed if dashboard else None):
        from confoundry.experiment.run.capacity import check_capacity
        from confoundry.experiment.run.schedule import Schedule
        from confoundry.experiment.run.sweep import run_on_tune
        from confoundry.experiment.tracking.event_files import EventFiles
        from confoundry.experiment.tracking.gauges import Gauges

        listeners.append(EventFiles(folder.path / "tensorboard"))
        if dashboard or cluster_address():
            listeners.append(gauges := Gauges(folder))
            gauges.started(experiment, pending)
        schedule = Schedule(pending, folder, listeners)
        capacity = check_capacity(pending, schedule.noticed)
        run_on_tune(schedule, logs, capacity, experiment.spec.trial_timeout)
        schedule.ticked()
