"""A run's state for Prometheus. Ray exports each gauge as `ray_confoundry_NAME`."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from ray.util.metrics import Gauge

from confoundry.experiment.events import Listener, Update
from confoundry.experiment.spec.plan import Experiment
from confoundry.experiment.spec.trial import Trial
from confoundry.experiment.store.folder import ResultsFolder

STATES = ("pending", "running", "ok", "failed")
CURVES = {
    "steps_per_second": "Environment steps a second in the last iteration.",
    "healthy_runners": "Env runners that answer.",
    "return": "Mean return of the latest training episodes.",
    "divergence": "The critic's estimate of the divergence from the demonstrations.",
    "effective_sample_size": "Effective sample size of the demonstrations' weights.",
}
RUNNERS_WANTED = "wanted_runners"


class Gauges(Listener):
    """Only running trials have series of their own, so a long sweep adds none."""

    def __init__(self, folder: ResultsFolder) -> None:
        self.folder = folder
        self.trials = _gauge("trials", "Trials by state.", "state")
        self.score = _gauge("score", "Mean score of a method's finished trials.", "method")
        described = CURVES | {RUNNERS_WANTED: "Env runners that the trial asked for."}
        self.curves = {name: _gauge(name, text, "trial") for name, text in described.items()}
        self.states: dict[str, str] = {}
        self.scores: dict[str, list[float]] = defaultdict(list)
        self.latest: dict[str, dict[str, float]] = {}

    def started(self, experiment: Experiment, pending: Sequence[Trial]) -> None:
        for gauge in (self.trials, self.score, *self.curves.values()):
            gauge.set_default_tags({"experiment": experiment.spec.name})
        self.states = {trial.id: "pending" for trial in pending}
        for trial in experiment.trials:
            if trial.id not in self.states:
                self.updated(trial, Update(result=self.folder.result(trial.id)))

    def began(self, trial: Trial) -> None:
        self.states[trial.id] = "running"

    def interrupted(self, trial: Trial) -> None:
        self.states[trial.id] = "pending"
        self.latest.pop(trial.name, None)

    def updated(self, trial: Trial, update: Update) -> None:
        if update.result is not None:
            self.states[trial.id] = update.result["status"]
            self.latest.pop(trial.name, None)
            score = update.result.get("metrics", {}).get("score")
            if not trial.is_candidate and isinstance(score, float) and math.isfinite(score):
                self.scores[trial.label].append(score)
            return
        for point in update.points:
            latest = self.latest.setdefault(trial.name, {})
            latest |= {name: value for name, value in point.items() if name in CURVES}
            if "healthy_runners" in latest:
                latest[RUNNERS_WANTED] = len(trial.method.resources()) - 1

    def ticked(self) -> None:
        """Ray exports a value once, so each must be set again and again."""
        counts = Counter(self.states.values())
        for state in STATES:
            self.trials.set(counts[state], {"state": state})
        for label, scores in self.scores.items():
            self.score.set(fmean(scores), {"method": label})
        for trial_name, values in self.latest.items():
            for name, value in values.items():
                self.curves[name].set(value, {"trial": trial_name})


def _gauge(name: str, description: str, tag: str) -> Gauge:
    return Gauge(f"confoundry_{name}", description, ("experiment", tag))
