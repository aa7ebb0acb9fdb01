"""Running one trial: demonstrations, learning, scoring. It knows nothing of Ray."""

import random
import time
import traceback
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from confoundry.data.demonstrations import Demonstrations
from confoundry.envs.actors import as_actor
from confoundry.envs.environment import Environment
from confoundry.envs.rollout import record_demonstrations
from confoundry.envs.scoring import evaluate
from confoundry.errors import ConfoundryError
from confoundry.experiment.events import Update, failure
from confoundry.experiment.spec.trial import Trial
from confoundry.method import Task

SECONDS_BETWEEN_UPDATES = 2.0


class _Outbox:
    """Batches curve points, since each message makes the trial wait for the driver."""

    def __init__(self, send: Callable[[Update], None]) -> None:
        self._send = send
        self._points: list[dict[str, float]] = []
        self._sent_at = time.monotonic()

    def log(self, step: int, values: Mapping[str, float]) -> None:
        finite = {name: float(value) for name, value in values.items() if np.isfinite(value)}
        self._points.append(finite | {"step": int(step), "time": time.time()})
        if time.monotonic() - self._sent_at > SECONDS_BETWEEN_UPDATES:
            self.flush(Update())

    def flush(self, update: Update) -> None:
        update.points, self._points = self._points, []
        self._send(update)
        self._sent_at = time.monotonic()


def execute(
    trial: Trial,
    log: Demonstrations | None,
    checkpoint: bytes | None,
    send: Callable[[Update], None],
) -> None:
    """The last update sent holds the result, also when the trial fails."""
    outbox = _Outbox(send)
    try:
        outcome = _run(trial, log, checkpoint, outbox)
    except Exception as error:
        kind = "" if isinstance(error, ConfoundryError) else f"{type(error).__name__}: "
        outcome = failure(f"{kind}{error}")
        outcome.files["error.txt"] = traceback.format_exc().encode()
    outbox.flush(outcome)


def _run(
    trial: Trial, log: Demonstrations | None, checkpoint: bytes | None, outbox: _Outbox
) -> Update:
    # Imported here so that the driver, which only passes updates on, need not load torch.
    import torch

    from confoundry.imitation.held_out import held_out_scores, split_log
    from confoundry.imitation.survey import estimate_k
    from confoundry.policy.policy import Policy

    environment, held_out, demonstration_seed = trial.environment, None, None
    if environment is None:
        assert log is not None
        log, held_out = split_log(log, trial.evaluation.held_out, trial.seed)
    elif log is None and trial.method.uses_demonstrations:
        options = environment.model_dump_json()
        demos = trial.demos
        log = _recorded(type(environment), options, demos.episodes, demos.policy, trial.seed)
        demonstration_seed = None if demos.policy else trial.seed
    # Ours draw from their own generators; a user's method may not, and workers are reused.
    random.seed(trial.seed)
    np.random.seed(trial.seed)  # noqa: NPY002
    torch.manual_seed(trial.seed)
    task = Task(
        environment,
        log,
        trial.seed,
        log=outbox.log,
        save_checkpoint=lambda state: outbox.flush(Update(checkpoint=state)),
        checkpoint=checkpoint,
        demonstration_seed=demonstration_seed,
    )
    started = time.process_time()
    learned = trial.method.learn(task)
    cpu_seconds = learned.cpu_seconds or time.process_time() - started

    scores: dict[str, float] = {}
    files = dict(learned.files)
    if isinstance(learned.policy, Policy):
        files |= {f"policy/{name}": content for name, content in learned.policy.files().items()}
        if held_out is not None and log is not None:
            k = getattr(trial.method, "k", None) or estimate_k(log, trial.seed)
            scores = held_out_scores(learned.policy, held_out, k)
    if environment is not None and learned.policy is not None and "score" not in learned.metrics:
        scores = evaluate(learned.policy, environment, trial.evaluation.episodes, trial.seed)
    metrics = {
        name: value if isinstance(value, str) else float(value)
        for name, value in {**scores, "cpu_seconds": cpu_seconds, **learned.metrics}.items()
    }
    return Update(result={"status": "ok", "metrics": metrics}, files=files)


# Trials of one cell and seed are scheduled together, so a small cache serves them all.
@lru_cache(maxsize=2)
def _recorded(
    kind: type[Environment], options: str, episodes: int, policy: str | None, seed: int
) -> Demonstrations:
    from confoundry.policy.policy import load_policy

    environment = kind.model_validate_json(options)
    actor = as_actor(load_policy(policy), environment) if policy else None
    log = record_demonstrations(environment, episodes, seed, actor)
    log.observations.flags.writeable = log.actions.flags.writeable = False
    return log
