"""Running the command line on a user's project, and reading what it leaves."""

import csv
import importlib
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from confoundry import load_demonstrations
from confoundry.experiment.events import Update
from confoundry.experiment.run.execution import execute
from confoundry.experiment.run.schedule import Schedule
from confoundry.experiment.spec import code
from confoundry.experiment.spec.code import OURS, digest_now
from confoundry.experiment.spec.plan import load_experiment
from confoundry.experiment.store.folder import ResultsFolder
from confoundry.experiment.store.resuming import adopt
from confoundry.experiment.tracking.mlflow_store import MLFLOW_VARIABLES

BIN = Path(sys.executable).parent
BC = {"name": "bc", "epochs": 1}
CODE = {OURS: digest_now(OURS)}
SECONDS_TO_WAIT = 600
os.environ.update(MLFLOW_VARIABLES)


class Project:
    """A folder with own.py and own.yaml. Commands run from the folder above it."""

    launcher: tuple[str, ...] = ()

    def __init__(self, root: Path, **experiment):
        self.root, self.source, self.faults = root, root / "project", root / "faults"
        shutil.copytree(Path(__file__).parent / "project", self.source)
        self.faults.mkdir()
        (root / "home").mkdir()
        self.counting = {"name": "own:Counting", "label": "counting", "faults": str(self.faults)}
        self.file = self.source / "own.yaml"
        self.out = root / "results" / "own"
        self.mark = secrets.token_hex(8)
        # As on a user's machine, where nothing has set Ray's or MLflow's switches.
        ours = ("RAY_", "MLFLOW_", "AWS_", "DO_NOT_TRACK")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(ours)} | {
            "HOME": str(root / "home"),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "MPLCONFIGDIR": str(Path.home() / ".cache" / "matplotlib"),
            "RAY_worker_niceness": "0",  # At Ray's 15, a busy machine starves the trials.
            "TEST_MARK": self.mark,
            "SPT_NOENV": "1",  # Else Ray's process titles overwrite the mark.
        }
        self.write(**experiment)

    def write(self, **experiment):
        defaults = {"env": "own:Aim", "methods": [self.counting], "evaluation": {"episodes": 3}}
        self.file.write_text(json.dumps(defaults | {"demos": {"episodes": 8}} | experiment))

    def start(self, *arguments, program="confoundry", **variables) -> subprocess.Popen:
        return subprocess.Popen(
            [*self.launcher, program, *map(str, arguments)],
            cwd=self.root,
            env=self.variables | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell's background jobs ignore Ctrl-C, and their children inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def call(self, *arguments, status=0, **variables) -> str:
        return finish(self.start(*arguments, **variables), status)

    def start_run(self, *arguments, **variables) -> subprocess.Popen:
        return self.start("run", self.file, "--cpus", "1", *arguments, **variables)

    def run(self, *arguments, status=0, **variables) -> str:
        return finish(self.start_run(*arguments, **variables), status)

    def plant(self, *faults: str):
        for fault in faults:
            (self.faults / fault).touch()

    def wait_for(self, fault: str, process: subprocess.Popen | None = None) -> Path:
        struck = self.faults / f"{fault}.struck"
        wait_until(lambda: struck.exists() or (process and process.poll() is not None))
        assert struck.exists(), process and process.stdout.read()
        return struck

    def processes(self) -> list[psutil.Process]:
        """All that these commands started, wherever they have been reparented."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_MARK") == self.mark:
                    found.append(process)
        return found

    @contextmanager
    def cleaning_up(self):
        try:
            yield self
        finally:
            for process in self.processes():
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def plan(self, *overrides):
        """As a new process would, with the modules as they are on disk now."""
        forget_user_code()
        return load_experiment(self.file, overrides)

    def run_here(self, *overrides, **options) -> list:
        return run_here(self.plan(*overrides), self.out, **options)

    def undisturbed(self) -> dict[str, dict]:
        """Each trial's metrics, from running it here with no Ray and no fault."""
        metrics = {}
        for trial in self.plan().trials:
            updates = []
            execute(trial, None, None, updates.append)
            metrics[trial.id] = repeatable(updates[-1].result["metrics"])
        return metrics


def forget_user_code():
    for name in [name for name in sys.modules if name.startswith("own")]:
        del sys.modules[name]
    sys.path[:] = [path for path in sys.path if not Path(path, "own.py").exists()]
    importlib.invalidate_caches()
    importlib.reload(code)


def finish(process: subprocess.Popen, status: int) -> str:
    output, _ = process.communicate(timeout=SECONDS_TO_WAIT)
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    return output


def wait_until(condition, seconds=SECONDS_TO_WAIT):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} seconds"
        time.sleep(0.25)
    return value


def repeatable(metrics: dict) -> dict:
    return {k: v for k, v in metrics.items() if k not in ("cpu_seconds", "resumed_from")}


def rows(out: Path) -> list[dict[str, str]]:
    with (out / "results.csv").open() as file:
        return list(csv.DictReader(file))


def metrics(out: Path) -> dict[str, dict]:
    folder = ResultsFolder(out)
    return {row["trial"]: repeatable(folder.result(row["trial"])["metrics"]) for row in rows(out)}


def mlflow_client(store: Path | str):
    from mlflow import MlflowClient

    return MlflowClient(store if isinstance(store, str) else f"sqlite:///{store}/mlflow.db")


def mlflow_runs(store: Path | str, experiment: str = "own") -> dict:
    """By trial. Fails if a trial has two."""
    client = mlflow_client(store)
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    by_trial = {run.data.tags["confoundry.trial"]: run for run in runs}
    assert len(by_trial) == len(runs)
    return by_trial


def logged_steps(store: Path | str, run, curve: str = "train/total") -> list[int]:
    history = mlflow_client(store).get_metric_history(run.info.run_id, curve)
    return sorted(metric.step for metric in history)


def assert_whole(project: Project, out: Path, store: Path | str | None = None):
    """One row and one closed run a trial, each step once, and the results of a calm run."""
    expected = project.undisturbed()
    assert [row["trial"] for row in rows(out)] == list(expected)
    assert metrics(out) == expected
    name = project.plan().spec.name
    runs = mlflow_runs(store or out, name)
    assert {trial: run.info.status for trial, run in runs.items()} == dict.fromkeys(
        expected, "FINISHED"
    )
    for trial, run in runs.items():
        if trial.startswith("counting"):
            assert logged_steps(store or out, run) == [1, 2, 3, 4, 5, 6]


def adopted(root: Path, seeds: int = 1) -> tuple[ResultsFolder, list]:
    """A results folder in which nothing has run yet, and its trials."""
    root.mkdir(exist_ok=True)
    (root / "own.yaml").write_text(f"{{env: ticket, methods: [zero], seeds: {seeds}}}")
    experiment, folder = load_experiment(root / "own.yaml"), ResultsFolder(root / "out")
    with folder.claimed():
        adopt(folder, experiment, {})
    return folder, experiment.trials


class Pruned(BaseException):
    pass


def run_here(experiment, out: Path, limit: int = 10_000) -> list:
    """What `run_experiment` does, with no Ray and no MLflow. Returns the trials that it ran."""
    folder, ran = ResultsFolder(out), []
    experiment = adopt(folder, experiment, {})
    schedule = Schedule([t for t in experiment.trials if not folder.succeeded(t.id)], folder, [])

    def send(update):
        pruned = schedule.prune(ran[-1], update)
        schedule.updated(ran[-1], update)
        if pruned:
            raise Pruned

    while len(ran) < limit and (trial := schedule.take()):
        ran.append(trial)
        schedule.began(trial)
        log = trial.demos.path and load_demonstrations(trial.demos.path)
        with suppress(Pruned):
            execute(trial, log, folder.checkpoint(trial.id), send)
    return ran


def points(*steps: int, value: float = 1.0) -> list[dict]:
    return [{"step": step, "time": time.time(), "total": value} for step in steps]


def finished(files: dict | None = None, **metrics) -> Update:
    return Update(
        result={"status": "ok", "metrics": metrics, "time": 1.0}, files=files or {}, code=CODE
    )
