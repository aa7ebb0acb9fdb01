"""Keeping MLflow off the driver's path: it is slow to start, and its server may be down."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from confoundry.experiment.folder import ResultsFolder
from confoundry.experiment.tracking import Tracker

SECONDS_BEFORE_RETRY = 60


class Mirror:
    """Syncs trials on a thread. A failure loses nothing, since the folder is the record."""

    def __init__(self, folder: ResultsFolder, source_folder: Path) -> None:
        self._connect = lambda: Tracker(folder, source_folder)
        self._tracker: Tracker | None = None
        self._error: Exception | None = None
        self._retry_at = 0.0
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._thread.submit(self._sync, [], False)

    def update(self, trial_id: str, running: bool) -> None:
        self._thread.submit(self._sync, [trial_id], running)

    def close(self) -> Exception | None:
        """Sync every trial, so that no run stays open. Returns why that failed, if it did."""
        self._thread.shutdown()
        self._retry_at = 0.0
        self._sync(None, False)
        return self._error

    def _sync(self, trial_ids: list[str] | None, running: bool) -> None:
        if time.monotonic() < self._retry_at:
            return
        try:
            tracker = self._tracker = self._tracker or self._connect()
            for trial_id in {*tracker.trials, *tracker.runs} if trial_ids is None else trial_ids:
                tracker.sync(trial_id, running)
            self._error = None
        except Exception as error:
            # A failed call may still have reached the store, so look its runs up afresh.
            self._tracker, self._error = None, error
            self._retry_at = time.monotonic() + SECONDS_BEFORE_RETRY
