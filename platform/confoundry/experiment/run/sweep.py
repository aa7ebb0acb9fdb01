"""Running trials on Ray Tune.

Tune places the trials and reuses their processes. It is never asked to restore: the results folder
says what is left to do, and a trial whose process dies is suggested again with its checkpoint.
"""

import logging
import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ray import cloudpickle, tune
from ray.exceptions import OutOfMemoryError

from confoundry.data.demonstrations import Demonstrations
from confoundry.errors import ConfoundryError
from confoundry.experiment.events import Update, failure
from confoundry.experiment.run.capacity import Capacity, present_capacity
from confoundry.experiment.run.execution import execute
from confoundry.experiment.run.ray_session import environment_variables
from confoundry.experiment.run.schedule import Schedule
from confoundry.experiment.run.watchdog import Watchdog
from confoundry.experiment.spec.trial import Trial
from confoundry.experiment.store.folder import ERROR

ATTEMPTS = 3
"""How often a trial's process may die without having got any further."""
TUNE_VARIABLES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def run_on_tune(
    schedule: Schedule,
    logs: Mapping[str, Demonstrations],
    capacity: Capacity,
    timeout: float | None,
) -> None:
    """Returns once `schedule` has had a result for every trial.

    Args:
        logs: the files' demonstrations, by the JSON of `Trial.demos`.
        timeout: the seconds without progress after which a trial fails.
    """
    waiting = {"TUNE_MAX_PENDING_TRIALS_PG": str(capacity.queue_length)}
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as scratch, environment_variables(TUNE_VARIABLES | waiting):
        watchdog = Watchdog(timeout, Path(scratch))
        queue = _Queue(schedule, capacity, watchdog)
        trainable = tune.with_resources(
            tune.with_parameters(_trainable, logs=logs, watchdog=watchdog),
            lambda config: tune.PlacementGroupFactory(config["bundles"]),
        )
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(search_alg=queue, num_samples=-1, reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=scratch, verbose=0, stop=queue.prunes, callbacks=[_Relay(queue)]
            ),
        )
        try:
            tuner.fit()
        except RuntimeError as error:
            # Tune survives a trial's death, except at the hands of Ray's memory monitor.
            if not isinstance(error.__cause__, OutOfMemoryError):
                raise
            raise ConfoundryError(
                "The machine ran out of memory, so Ray ended a trial. Finished trials are kept. "
                "Run again with fewer --cpus or env runners, or with more memory free."
            ) from error


def _trainable(
    config: dict[str, Any], logs: Mapping[str, Demonstrations], watchdog: Watchdog
) -> None:
    import torch  # noqa: F401  Seconds that the watchdog should not count.

    def report(update: Update) -> None:
        tune.report({"parcel": _Parcel(update), "done": update.result is not None})

    packed, checkpoint = config["parcel"].take()
    try:
        trial = cloudpickle.loads(packed)
    except Exception as error:
        report(failure(f"A worker cannot load this trial: {error}. `submit` ships your modules."))
        return
    with watchdog.watching(trial.id, report) as send:
        execute(trial, logs.get(trial.demos.model_dump_json()), checkpoint, send)


class _Parcel:
    """Tune keeps every trial's config and last report. Emptying these keeps the memory flat."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def take(self) -> Any:
        content, self.content = self.content, None
        return content


class _Queue(tune.search.Searcher):
    """Hands Tune the schedule's trials, and again those whose process died."""

    def __init__(self, schedule: Schedule, capacity: Capacity, watchdog: Watchdog) -> None:
        super().__init__()
        self.schedule, self.capacity, self.watchdog = schedule, capacity, watchdog
        self.placed: dict[str, Trial] = {}
        self.heard_at: dict[str, float] = {}
        self.deaths = Counter[str]()
        self.furthest_step: dict[str, float] = {}
        self.shortfall: str | None = None
        learners = sum(not trial.method.is_reference for trial in schedule.waiting)
        cpus = 0 if schedule.searches else present_capacity().total("CPU")
        self.cpus_each = int(cpus // max(1, learners))

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if (trial := self.schedule.take()) is None:
            return None if self.placed else self.FINISHED
        if trial.environment is not None and self.cpus_each > 1:
            trial = replace(trial, method=trial.method.spread(self.cpus_each, trial.environment))
        self.placed[trial_id] = trial
        parcel = _Parcel((cloudpickle.dumps(trial), self.schedule.folder.checkpoint(trial.id)))
        return {"parcel": parcel, "bundles": self.capacity.bundles(trial)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Relay` reports the end of a trial, with more than Tune tells a searcher."""

    def begin(self, trial_id: str) -> None:
        self.heard_at[trial_id] = time.monotonic()
        self.schedule.began(self.placed[trial_id])

    def prunes(self, trial_id: str, result: dict[str, Any]) -> bool:
        update = result["parcel"].content
        return update is not None and self.schedule.prune(self.placed[trial_id], update)

    def receive(self, trial_id: str, update: Update) -> None:
        self.heard_at[trial_id] = time.monotonic()
        trial = self.placed[trial_id] if update.result is None else self.placed.pop(trial_id)
        if update.checkpoint and update.points:
            step = update.points[-1]["step"]
            if step > self.furthest_step.get(trial.id, -1):
                self.furthest_step[trial.id] = step
                del self.deaths[trial.id]
        self.schedule.updated(trial, update)

    def retry(self, trial_id: str, details: str) -> None:
        trial, now = self.placed[trial_id], time.monotonic()
        self.deaths[trial.id] += 1
        if update := self.watchdog.verdict(trial.id, now - self.heard_at.get(trial_id, now)):
            self.receive(trial_id, update)
        elif self.deaths[trial.id] < ATTEMPTS:
            self.schedule.interrupted(self.placed.pop(trial_id))
        else:
            update = failure(f"Its process died {ATTEMPTS} times. Is the machine out of memory?")
            update.files[ERROR] = details.encode()
            self.receive(trial_id, update)

    def explain_waiting(self) -> None:
        """Say so, once, when the machines that are up cannot hold a trial."""
        present, shortfall = present_capacity(), None
        for trial in self.placed.values():
            if not present.holds(bundles := self.capacity.bundles(trial)):
                shortfall = f"{present.shortfall(trial, bundles, 'has')}. Waiting for more."
                break
        if shortfall and shortfall != self.shortfall:
            self.schedule.noticed(shortfall)
        self.shortfall = shortfall

    def __getstate__(self) -> dict:
        # Tune pickles this for a restore that we never ask of it.
        return {}


class _Relay(tune.Callback):
    """Acts between Tune's steps, since an error raised within one loses its type."""

    def __init__(self, queue: _Queue) -> None:
        self.queue = queue
        self.events: deque[Callable[[], None]] = deque()
        self.next_tick = 0.0

    def on_trial_start(self, *, trial: Any, **_: Any) -> None:
        trial.config["parcel"].take()
        trial.evaluated_params.clear()
        self.events.append(lambda: self.queue.begin(trial.trial_id))

    def on_trial_result(self, *, trial: Any, result: dict, **_: Any) -> None:
        if update := result["parcel"].take():
            self.events.append(lambda: self.queue.receive(trial.trial_id, update))

    def on_trial_error(self, *, trial: Any, **_: Any) -> None:
        details = Path(trial.error_file).read_text()
        self.events.append(lambda: self.queue.retry(trial.trial_id, details))

    def on_step_end(self, **_: Any) -> None:
        while self.events:
            self.events.popleft()()
        if time.monotonic() >= self.next_tick:
            self.next_tick = time.monotonic() + 1
            self.queue.explain_waiting()
            self.queue.schedule.ticked()

    def __getstate__(self) -> dict:
        return {}
