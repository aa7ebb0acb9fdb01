"""Keeping MLflow up to date from a process of its own.

MLflow is slow to start and its server may be down, so the driver never waits for it. The process
also outlives a killed driver by a moment, in which it closes the runs that were open.
"""

import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from confoundry.experiment.events import Listener, Update
from confoundry.experiment.store.folder import ResultsFolder
from confoundry.experiment.tracking.mlflow_store import MLFLOW_VARIABLES

if TYPE_CHECKING:
    from confoundry.experiment.spec.trial import Trial

SECONDS_BEFORE_RETRY = 20
CLIENT_VARIABLES = MLFLOW_VARIABLES | {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # A request that MLflow repeats can make a second run. We retry by looking the runs up again.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "OPENBLAS_NUM_THREADS": "1",
}


class Mirror(Listener):
    """The driver's end. A failure loses nothing, since the folder is the record."""

    def __init__(self, folder: Path, own_store: bool = False) -> None:
        """`own_store` ignores MLFLOW_TRACKING_URI."""
        ignored = {"MLFLOW_TRACKING_URI": ""} if own_store else {}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(folder.resolve())],
            env=CLIENT_VARIABLES | dict(os.environ) | ignored,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def updated(self, trial: Trial, update: Update) -> None:
        assert self._process.stdin is not None
        state = "running" if update.result is None else "ended"
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{trial.id} {state}\n".encode())

    def finish(self) -> None:
        """No more updates will come: sync every trial, so that no run stays open."""
        assert self._process.stdin is not None
        self._process.stdin.close()

    def wait(self) -> str | None:
        """Returns why MLflow is not up to date, if it is not."""
        assert self._process.stdout is not None
        with self._process:
            self.finish()
            reason = self._process.stdout.read().decode(errors="replace").strip()
        if self._process.returncode == 0:
            return None
        return reason or f"its process ended with status {self._process.returncode}."


def _follow(folder: ResultsFolder) -> None:
    """The process's end. A trial that changes twice before its turn is synced once."""
    running: dict[str, bool] = {}

    def listen() -> None:
        for trial_id, state in map(str.split, sys.stdin):
            running[trial_id] = state == "running"

    (driver := threading.Thread(target=listen, daemon=True)).start()
    from confoundry.experiment.tracking.mlflow_runs import Tracker

    server = os.environ.get("MLFLOW_TRACKING_URI")
    # The mirror of a killed run may still be closing its runs.
    with FileLock(folder.path / ".mlflow.lock"):
        while driver.is_alive():
            try:
                # A failed call may still have reached the store, so the runs are looked up afresh.
                tracker = Tracker(folder, server)
                while driver.is_alive():
                    for trial_id in list(running):
                        tracker.sync(trial_id, running.pop(trial_id))
                    driver.join(0.1)
            except Exception:
                driver.join(SECONDS_BEFORE_RETRY)
        tracker = Tracker(folder, server)  # The experiment may have been deleted meanwhile.
        for trial_id in {**tracker.trials, **tracker.runs}:
            tracker.sync(trial_id)


def without_password(text: str) -> str:
    """`text` without the login that a server's address may hold."""
    return re.sub(r"//[^/\s@]+@", "//", text)


if __name__ == "__main__":
    # Stopping a job signals all its processes. This one ends when the driver has.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        _follow(ResultsFolder(Path(sys.argv[1])))
    except Exception as error:
        print(without_password(" ".join(str(error).split()))[:500], flush=True)
        os._exit(1)
    os._exit(0)  # Unloading MLflow takes half a second, for which the user would wait.
