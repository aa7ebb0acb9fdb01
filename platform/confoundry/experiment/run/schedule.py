"""Which trial runs next, and where its updates go. It knows nothing of Tune's processes."""

import time
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from confoundry.experiment.events import Listener, Update, failure
from confoundry.experiment.spec.trial import Trial
from confoundry.experiment.store.folder import ResultsFolder

if TYPE_CHECKING:
    from confoundry.experiment.run.search import Search


class Schedule(Listener):
    """Hands out trials. It writes each update to the folder, and only then tells the listeners.

    A tuned trial waits for its search. Of trials that would do the same work, one runs for all.
    """

    def __init__(
        self,
        pending: Sequence[Trial],
        folder: ResultsFolder,
        listeners: Sequence[Listener],
    ) -> None:
        self.folder, self.listeners = folder, listeners
        self.provenance = folder.manifest()["provenance"]
        self.waiting: deque[Trial] = deque()
        self.searches: dict[str, Search] = {}
        self.twins: dict[str, list[Trial]] = {}
        self.began_at: dict[str, float] = {}
        tuned, equal = defaultdict(list), defaultdict(list)
        for trial in pending:
            if trial.search_id is not None:
                tuned[trial.search_id].append(trial)
            else:
                equal[trial.work_id, hash(folder.checkpoint(trial.id))].append(trial)
        for first, *others in equal.values():
            self.waiting.append(first)
            self.twins[first.id] = others
        for search_id, trials in tuned.items():
            from confoundry.experiment.run.search import Search

            self.searches[search_id] = Search(trials, folder)
        self._review_searches()

    def take(self) -> Trial | None:
        """The next trial to run; None if there is none until a running one ends."""
        if not self.waiting:
            for search in sorted(self.searches.values(), key=lambda search: search.running):
                if trial := search.take():
                    return trial
            self._review_searches()
        return self.waiting.popleft() if self.waiting else None

    def prune(self, trial: Trial, update: Update) -> bool:
        """If `trial` is a candidate that lags, make `update` its last."""
        search = self.searches.get(trial.settings.get("search", ""))
        if search is None or not search.lags(trial, update.points) or update.result is not None:
            return False
        update.checkpoint = None
        update.result = {"status": "pruned", "metrics": {"cpu_seconds": update.cpu_seconds}}
        return True

    def began(self, trial: Trial) -> None:
        self.began_at[trial.id] = time.time()
        for one in self._with_twins(trial):
            for listener in self.listeners:
                listener.began(one)

    def updated(self, trial: Trial, update: Update) -> None:
        if update.result is not None:
            now = time.time()
            stamp: dict[str, object] = {"started": self.began_at.pop(trial.id, now), "time": now}
            stamp |= {"provenance": self.provenance} | (
                {"tuned": trial.tuned} if trial.tuned else {}
            )
            update = replace(update, result=update.result | stamp)
        for one in self._with_twins(trial):
            self.folder.record(one.id, update)
            for listener in self.listeners:
                listener.updated(one, update)
        if update.result is not None and trial.is_candidate:
            self.searches[trial.settings["search"]].ended(trial, update.result)
            self._review_searches()

    def interrupted(self, trial: Trial) -> None:
        self.waiting.appendleft(trial)
        for one in self._with_twins(trial):
            for listener in self.listeners:
                listener.interrupted(one)

    def noticed(self, message: str) -> None:
        for listener in self.listeners:
            listener.noticed(message)

    def ticked(self) -> None:
        for listener in self.listeners:
            listener.ticked()

    def _with_twins(self, trial: Trial) -> list[Trial]:
        return [trial, *self.twins.get(trial.id, [])]

    def _review_searches(self) -> None:
        for search in [search for search in self.searches.values() if not search.left]:
            del self.searches[search.id]
            self.waiting += (winners := search.conclude())
            reason = next((r["error"] for r in search.results.values() if "error" in r), None)
            for trial in [] if winners else search.reported:
                cause = f"The first: {reason}" if reason else "No valid options were found."
                self.updated(trial, failure(f"No candidate of its search succeeded. {cause}"))
        left = sum(search.left for search in self.searches.values())
        for listener in self.listeners:
            listener.searching(left)
