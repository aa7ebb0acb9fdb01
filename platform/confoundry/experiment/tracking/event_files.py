"""The curves and scores as TensorBoard's event files."""

import time
from pathlib import Path

# TensorBoard's records, without a writer's thread. The writers of torch and tensorboardX load torch
# into the driver (1.5 s a run), and TensorBoard's own prints a traceback when the disk is full.
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from confoundry.experiment.events import Listener, Update
from confoundry.experiment.spec.trial import Trial
from confoundry.experiment.store.folder import curve_values


class EventFiles(Listener):
    """A folder for each trial, with a file for each of its attempts."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files: dict[str, Path] = {}

    def interrupted(self, trial: Trial) -> None:
        self.files.pop(trial.id, None)

    def updated(self, trial: Trial, update: Update) -> None:
        events = [_event("train", curve_values(p), p["step"], p["time"]) for p in update.points]
        if update.result is not None:
            events.append(_event("final", update.result.get("metrics", {}), 0, time.time()))
        if not events:
            return
        if trial.id not in self.files:
            self.files[trial.id] = self.root / trial.id / f"events.out.tfevents.{time.time_ns()}"
            self.files[trial.id].parent.mkdir(parents=True, exist_ok=True)
            # TensorBoard then forgets the steps that an earlier attempt logged from here on.
            restart = Event(step=events[0].step, session_log=SessionLog(status=SessionLog.START))
            events = [Event(file_version="brain.Event:2"), restart, *events]
        with self.files[trial.id].open("ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())
        if update.result is not None:
            del self.files[trial.id]


def _event(prefix: str, values: dict, step: float, wall_time: float) -> Event:
    scalars = [
        Summary.Value(tag=f"{prefix}/{name}", simple_value=value)
        for name, value in values.items()
        if not isinstance(value, str)
    ]
    return Event(wall_time=wall_time, step=int(step), summary=Summary(value=scalars))
