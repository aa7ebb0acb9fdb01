"""Ending a trial that hangs.

The timer is `faulthandler`'s, which runs outside the interpreter: it ends the process even where a
simulator hangs in C and holds the GIL, and first writes down where each thread is.
"""

import faulthandler
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from confoundry.experiment.events import Update, failure
from confoundry.experiment.run.execution import SECONDS_BETWEEN_UPDATES
from confoundry.experiment.store.folder import ERROR

type Send = Callable[[Update], None]


@dataclass(frozen=True)
class Watchdog:
    """`seconds` is `trial_timeout`. The stacks go into `folder`, on the trial's machine."""

    seconds: float | None
    folder: Path

    @contextmanager
    def watching(self, trial_id: str, send: Send) -> Iterator[Send]:
        """In the trial's process. Yields a `send` that also restarts the timer."""
        if self.seconds is None:
            yield send
            return
        # Progress just after one update is reported only with the next.
        patience = self.seconds + SECONDS_BETWEEN_UPDATES

        def send_and_restart(update: Update) -> None:
            faulthandler.cancel_dump_traceback_later()  # A slow driver is not the trial's fault.
            send(update)
            faulthandler.dump_traceback_later(patience, file=stacks, exit=True)

        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        with (self.folder / trial_id).open("w") as stacks:
            faulthandler.dump_traceback_later(patience, file=stacks, exit=True)
            try:
                yield send_and_restart
            finally:
                faulthandler.cancel_dump_traceback_later()
                (self.folder / trial_id).unlink(missing_ok=True)

    def verdict(self, trial_id: str, silent_for: float) -> Update | None:
        """In the driver, when a trial's process has died: its failure, if it had hung."""
        path = self.folder / trial_id
        if self.seconds is None:
            return None
        stacks = path.read_bytes() if path.exists() else b"It ran on another machine."
        if not stacks or (not path.exists() and silent_for < self.seconds):
            return None
        update = failure(
            f"It made no progress for {self.seconds:g} seconds; its {ERROR} shows where it hung. "
            "If it was only slow, raise 'trial_timeout'."
        )
        update.files[ERROR] = stacks
        return update
