"""Running one trial: demonstrations, learning, scoring. It knows nothing of Ray."""

import json
import math
import random
import time
import traceback
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from confoundry.data.demonstrations import Demonstrations
from confoundry.envs.actors import as_actor
from confoundry.envs.environment import Environment
from confoundry.envs.rollout import on_step, record_demonstrations
from confoundry.envs.scoring import evaluate_episodes
from confoundry.errors import ConfoundryError, suggest
from confoundry.experiment.events import Update, failure
from confoundry.experiment.spec.code import running_code
from confoundry.experiment.spec.trial import Trial
from confoundry.experiment.spec.tuning import CURVE, RUNGS
from confoundry.experiment.store.folder import EPISODES, ERROR, FINAL
from confoundry.method import Task
from confoundry.policy.policy import Policy, load_policy

SECONDS_BETWEEN_UPDATES = 2.0


class _Outbox:
    """Batches curve points, since each message makes the trial wait for the driver.

    While the trial makes progress, a message goes out every few seconds, even an empty one.
    """

    def __init__(self, trial: Trial, send: Callable[[Update], None]) -> None:
        self.learning_since = time.process_time()
        self._send, self._modules = send, trial.modules
        self._points: list[dict[str, float]] = []
        self._sent_at = time.monotonic()
        steps = trial.method.total_steps() if trial.is_candidate else None
        self._rungs = [rung * steps for rung in RUNGS] if steps else []
        running_code(self._modules)  # Before a file can be edited under the running trial.

    def log(self, step: int, values: Mapping[str, float]) -> None:
        finite = {name: float(value) for name, value in values.items() if np.isfinite(value)}
        self._points.append(finite | {"step": int(step), "time": time.time()})
        if CURVE in finite and self._rungs and step >= self._rungs[0]:
            self._rungs = [rung for rung in self._rungs if rung > step]
            self.flush(Update())
        self.progressed()

    def progressed(self) -> None:
        if time.monotonic() - self._sent_at > SECONDS_BETWEEN_UPDATES:
            self.flush(Update())

    def flush(self, update: Update) -> None:
        update.points, self._points = self._points, []
        update.code = running_code(self._modules)
        update.cpu_seconds = time.process_time() - self.learning_since
        self._send(update)
        self._sent_at = time.monotonic()


def execute(
    trial: Trial,
    log: Demonstrations | None,
    checkpoint: bytes | None,
    send: Callable[[Update], None],
) -> None:
    """Run `trial`. The last update sent holds the result, also when it fails.

    Args:
        log: the demonstrations, if they are a file's.
        checkpoint: what an earlier attempt last saved.
    """
    outbox = _Outbox(trial, send)
    try:
        with on_step.set(outbox.progressed):
            outcome = _run(trial, log, checkpoint, outbox)
    except Exception as error:
        kind = "" if isinstance(error, ConfoundryError) else f"{type(error).__name__}: "
        outcome = failure(f"{kind}{error}")
        outcome.files[ERROR] = traceback.format_exc().encode()
    outbox.flush(outcome)


def _run(
    trial: Trial, log: Demonstrations | None, checkpoint: bytes | None, outbox: _Outbox
) -> Update:
    # Imported here so that the driver, which only passes updates on, need not load torch.
    import torch

    from confoundry.imitation.analysis import estimate_k
    from confoundry.imitation.diagnostics.held_out import held_out_scores, split_log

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
    outbox.learning_since = time.process_time()
    learned = trial.method.learn(task)
    cpu_seconds = round(learned.cpu_seconds or time.process_time() - outbox.learning_since, 3)

    scores: dict[str, float] = {}
    files = dict(learned.files) | ({FINAL: learned.checkpoint} if learned.checkpoint else {})
    if isinstance(learned.policy, Policy):
        files |= {f"policy/{name}": content for name, content in learned.policy.files().items()}
        if held_out is not None and log is not None:
            k = getattr(trial.method, "given_k", None) or estimate_k(log, trial.seed)
            scores = held_out_scores(learned.policy, held_out, k)
    if environment is not None and learned.policy is not None and "score" not in learned.metrics:
        count = trial.evaluation.episodes
        scores, episodes = evaluate_episodes(learned.policy, environment, count, trial.seed)
        files[EPISODES] = json.dumps(episodes).encode()
    metrics = {
        name: value if isinstance(value, str) else float(value)
        for name, value in {**scores, "cpu_seconds": cpu_seconds, **learned.metrics}.items()
    }
    for name in metrics.keys() & {"score", "return", "mse"}:
        _finite(metrics, name)
    result = {"status": "ok", "metrics": metrics, "resumed": checkpoint is not None}
    if trial.tuning is None or not trial.is_candidate:
        return Update(result=result, files=files)
    # With no expert there is no score, and on one seed the return gives the same order.
    metric = trial.tuning.metric
    metric = "return" if metric == "score" and metric not in metrics else metric
    return Update(result=result | {"objective": _finite(metrics, metric)})


def _finite(metrics: Mapping[str, float | str], name: str) -> float:
    if name not in metrics:
        raise ConfoundryError(f"It reports no '{name}' to tune on. {suggest(name, metrics)}")
    if isinstance(value := metrics[name], str) or not math.isfinite(value):
        raise ConfoundryError(f"Its {name} is {value}, and must be a finite number.")
    return value


# Trials of one cell and seed are scheduled together, so a small cache serves them all.
@lru_cache(maxsize=2)
def _recorded(
    kind: type[Environment], options: str, episodes: int, policy: str | None, seed: int
) -> Demonstrations:
    environment = kind.model_validate_json(options)
    actor = as_actor(load_policy(policy), environment) if policy else None
    log = record_demonstrations(environment, episodes, seed, actor)
    log.observations.flags.writeable = log.actions.flags.writeable = False
    return log
