"""Running trials on Ray Tune."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle, tune
from ray.tune.logger import TBXLoggerCallback

from confoundry.data.demonstrations import Demonstrations
from confoundry.errors import ConfoundryError
from confoundry.experiment.execution import Update, execute
from confoundry.experiment.ray_session import environment_variables
from confoundry.experiment.trial import Trial

TUNE_VARIABLES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def run_on_tune(
    trials: Sequence[Trial],
    logs: Mapping[str, Demonstrations],
    checkpoints: Mapping[str, bytes],
    storage: Path,
    receive: Callable[[Trial, Update], None],
) -> None:
    """Try each trial once. One whose process dies sends no result; the caller may try it again.

    `logs` holds the files' demonstrations, by the JSON of `Trial.demos`.
    """
    by_id = {trial.id: trial for trial in trials}
    # Pickled one by one, so that a worker unpacks only the trial that it runs.
    packed = {name: cloudpickle.dumps(trial) for name, trial in by_id.items()}
    trainable = tune.with_parameters(_trainable, trials=packed, logs=logs, checkpoints=checkpoints)
    gpu_share = _gpu_share()
    tuner = tune.Tuner(
        tune.with_resources(trainable, lambda config: _bundles(by_id[config["trial"]], gpu_share)),
        param_space={"trial": tune.grid_search(list(by_id))},
        tune_config=tune.TuneConfig(
            reuse_actors=True,
            trial_dirname_creator=lambda tune_trial: tune_trial.config["trial"],
        ),
        run_config=tune.RunConfig(
            name=time.strftime("%Y-%m-%d_%H-%M-%S"),
            storage_path=str(storage.resolve()),
            verbose=0,
            callbacks=[_Relay(lambda name, update: receive(by_id[name], update)), _TensorBoard()],
        ),
    )
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with environment_variables(TUNE_VARIABLES):
        tuner.fit()


def check_capacity(trials: Sequence[Trial]) -> None:
    available = ray.cluster_resources().get("CPU", 0)
    for trial in trials:
        needed = sum(bundle.get("CPU", 0) for bundle in trial.method.resources())
        if needed > available + 1e-6:
            raise ConfoundryError(
                f"'{trial.label}' needs {needed:g} CPUs at once, but Ray has {available:g}. "
                "Lower its 'env_runners' or 'cpus_per_runner', or use a larger cluster."
            )


def _gpu_share() -> float:
    """Each trial's part of a GPU. Ray hides the GPUs from a trial that asks for none."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    shares = [node.get("GPU", 0) / node["CPU"] for node in nodes if node.get("CPU")]
    return int(min(1, *shares, 1) * 100) / 100


def _bundles(trial: Trial, gpu_share: float) -> tune.PlacementGroupFactory:
    own, *others = trial.method.resources()
    if gpu_share and getattr(trial.method, "device", "cpu") != "cpu":
        own = {"GPU": gpu_share} | own
    return tune.PlacementGroupFactory([own, *others])


def _trainable(
    config: dict[str, str],
    trials: Mapping[str, bytes],
    logs: Mapping[str, Demonstrations],
    checkpoints: Mapping[str, bytes],
) -> None:
    trial = cloudpickle.loads(trials[config["trial"]])

    def send(update: Update) -> None:
        tune.report({"parcel": _Parcel(update), "done": update.result is not None})

    execute(trial, logs.get(trial.demos.model_dump_json()), checkpoints.get(trial.id), send)


class _Parcel:
    """Tune keeps every trial's last report. Emptying this keeps the driver's memory flat."""

    def __init__(self, update: Update | None) -> None:
        self.update = update


class _Relay(tune.Callback):
    def __init__(self, receive: Callable[[str, Update], None]) -> None:
        self.receive = receive

    def on_trial_result(self, *, trial: Any, result: dict, **_: Any) -> None:
        if result["parcel"].update is not None:
            self.receive(trial.config["trial"], result["parcel"].update)

    def __getstate__(self) -> dict:
        # Tune pickles its callbacks for a restore that we never ask of it.
        return {}


class _TensorBoard(TBXLoggerCallback):
    """Writes each curve point at its own step, then empties the parcel."""

    def log_trial_result(self, iteration: int, trial: Any, result: dict) -> None:
        update, result["parcel"].update = result["parcel"].update, None
        if update is None:
            return
        final = {f"final/{k}": v for k, v in (update.result or {}).get("metrics", {}).items()}
        for point in [*update.points, *([final] if final else [])]:
            values = {name: value for name, value in point.items() if name not in ("step", "time")}
            steps = {"training_iteration": point.get("step", 0)}
            super().log_trial_result(iteration, trial, values | steps)

    def _try_log_hparams(self, trial: Any, result: dict) -> None:
        """The only parameter is the trial's id; MLflow has the real ones."""
