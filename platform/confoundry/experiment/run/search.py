"""The search for one method's options in one cell: Optuna proposes, and ASHA stops the laggards.

The results folder is the search's only memory. Each proposal is made from what it holds, so a
search that was killed goes on as if it had not been.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import optuna
from optuna import distributions
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from confoundry.envs.rollout import stream_seed
from confoundry.errors import ConfoundryError
from confoundry.experiment.spec.trial import Trial
from confoundry.experiment.spec.tuning import CURVE, RUNGS, Dimension
from confoundry.experiment.store.folder import ResultsFolder

DRAWS = 200
"""After this many draws with nothing new and valid, the space counts as exhausted."""

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Search:
    """`reported` are the trials that wait for the winner; they differ only in their seeds."""

    def __init__(self, reported: Sequence[Trial], folder: ResultsFolder) -> None:
        self.reported, self.first, self.folder = reported, reported[0], folder
        assert self.first.tuning is not None and self.first.search_id is not None
        self.tuning, self.id = self.first.tuning, self.first.search_id
        saved = folder.candidates(self.id)
        self.tried = [self.first.candidate(n, entry["values"]) for n, entry in enumerate(saved, 1)]
        self.results = {t.id: result for t in self.tried if (result := folder.result(t.id))}
        if self.winner() is None:
            # What made them all fail may have been mended.
            self.results = {i: r for i, r in self.results.items() if r["status"] != "failed"}
        self.unfinished = [trial for trial in self.tried if trial.id not in self.results]
        self.budget = max(self.tuning.trials, len(self.tried))
        if folder.search(self.id).get("concluded_at") == self.tuning.trials:
            self.budget = len(self.tried)
        self.asha = ASHAScheduler("share", CURVE, "max", 1, RUNGS[0], 2, stop_last_trials=False)
        for trial in self.tried:
            self.asha.on_trial_add(None, SimpleNamespace(trial_id=trial.id))
            self.lags(trial, folder.curve(trial.id))

    @property
    def running(self) -> int:
        """How many candidates have been taken, and have not ended."""
        return len(self.tried) - len(self.results) - len(self.unfinished)

    @property
    def left(self) -> int:
        """How many candidates have yet to end."""
        return self.budget - len(self.results)

    def take(self) -> Trial | None:
        """The next candidate. At most a third run at once, so the others can learn from them."""
        if self.unfinished:
            return self.unfinished.pop(0)
        patient = self.tuning.sampler == "tpe" and self.running >= max(2, self.budget / 3)
        if patient or len(self.tried) == self.budget:
            return None
        known = [trial.tuned for trial in self.tried]
        for values in self._proposals():
            if values not in known:
                with suppress(ConfoundryError):  # Options that are valid alone may not be together.
                    trial = self.first.candidate(len(self.tried) + 1, values)
                    if trial.environment is not None:
                        trial.method.check(trial.environment)
                    break
        else:
            self.budget = len(self.tried)
            return None
        self.tried.append(trial)
        self.asha.on_trial_add(None, SimpleNamespace(trial_id=trial.id))
        self._save()
        return trial

    def lags(self, trial: Trial, points: Sequence[dict[str, float]]) -> bool:
        """Tell ASHA of new points on a candidate's curve. True if it is to stop."""
        if not (self.tuning.asha and self.tuning.metric in ("score", "return", "success")):
            return False
        stand_in = SimpleNamespace(trial_id=trial.id)
        return any(
            self.asha.on_trial_result(None, stand_in, {"share": share, CURVE: value}) == "STOP"
            for share, value in _curve(trial, points)
        )

    def ended(self, trial: Trial, result: dict[str, Any]) -> None:
        """Note a candidate's result."""
        self.results[trial.id] = result

    def winner(self) -> Trial | None:
        """The best of the candidates that ran to their end."""
        sign = 1 if self.tuning.mode == "max" else -1
        finished = [t for t in self.tried if self.results.get(t.id, {}).get("status") == "ok"]
        return max(finished, key=lambda t: sign * self.results[t.id]["objective"], default=None)

    def conclude(self) -> list[Trial]:
        """The reported trials, with the winner's options; none if every candidate failed."""
        if (winner := self.winner()) is None:
            return []
        method = winner.method
        resolved = method.resolved(winner.environment) if winner.environment else method
        # If the defaults won, the report shows what they are.
        chosen = resolved.model_dump(mode="json", include=set(self.tuning.space), exclude_none=True)
        chosen |= winner.tuned
        self._save(chosen=chosen, winner=winner.id, concluded_at=self.tuning.trials)
        return [trial.with_tuned(winner.tuned, shown=chosen) for trial in self.reported]

    def _save(self, **outcome: Any) -> None:
        candidates = [trial.describe() | {"values": trial.tuned} for trial in self.tried]
        self.folder.record_search(self.id, {"candidates": candidates, **outcome})

    def _proposals(self) -> Iterator[dict[str, Any]]:
        if self.tuning.try_defaults:
            yield {}
        seed = stream_seed(self.tuning.seed, f"candidate {len(self.tried)}")
        if self.tuning.sampler == "tpe":
            # Optuna's own 10 random draws would be half of the usual budget.
            startup = min(10, max(4, self.tuning.trials // 4))
            sampler = optuna.samplers.TPESampler(n_startup_trials=startup, seed=seed)
            yield self._ask(self._informed(self._searcher(sampler)), 0)
        searcher = self._searcher(optuna.samplers.RandomSampler(seed))
        yield from (self._ask(searcher, draw) for draw in range(DRAWS))

    def _searcher(self, sampler: optuna.samplers.BaseSampler) -> OptunaSearch:
        space = {name: _distribution(dimension) for name, dimension in self.tuning.space.items()}
        return OptunaSearch(space, "objective", self.tuning.mode, sampler=sampler)

    def _informed(self, searcher: OptunaSearch) -> OptunaSearch:
        for trial in self.tried:
            if trial.tuned and (result := self.results.get(trial.id)):
                point = {
                    name: d.choice.index(trial.tuned[name]) if d.choice else trial.tuned[name]
                    for name, d in self.tuning.space.items()
                }
                # Optuna ranks stopped candidates by the rung reached, then by the value there.
                curve = _curve(trial, self.folder.curve(trial.id))
                rungs = [next((v for share, v in curve if share >= rung), None) for rung in RUNGS]
                searcher.add_evaluated_point(
                    point,
                    result.get("objective"),
                    pruned=result["status"] != "ok",
                    intermediate_values=[value for value in rungs if value is not None],
                )
        return searcher

    def _ask(self, searcher: OptunaSearch, draw: int) -> dict[str, Any]:
        point = searcher.suggest(str(draw))
        return {name: _value(d, point[name]) for name, d in self.tuning.space.items()}


def _curve(trial: Trial, points: Sequence[dict[str, float]]) -> list[tuple[float, float]]:
    """The share of its steps and its return, at each point before the last step."""
    steps = trial.method.total_steps() or 0
    return [(p["step"] / steps, p[CURVE]) for p in points if CURVE in p and p["step"] < steps]


def _distribution(dimension: Dimension) -> distributions.BaseDistribution:
    if dimension.choice:  # By position, since Optuna takes no lists such as [64, 64].
        return distributions.CategoricalDistribution(range(len(dimension.choice)))
    whole = dimension.kind.endswith("int")
    kind = distributions.IntDistribution if whole else distributions.FloatDistribution
    return kind(*dimension.values, log=dimension.kind.startswith("log"))


def _value(dimension: Dimension, drawn: Any) -> Any:
    """A real is rounded to about three digits, so that the report shows the one that ran."""
    if dimension.choice:
        return dimension.choice[drawn]
    if isinstance(drawn, int):
        return drawn
    low, high = dimension.values
    scale = min(drawn, high - low) if dimension.loguniform else high - low
    return min(max(round(drawn, 2 - math.floor(math.log10(scale))), low), high)
