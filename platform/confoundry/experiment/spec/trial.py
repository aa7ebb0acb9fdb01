"""One method, in one cell of the grid, with one seed."""

import hashlib
import json
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from confoundry.envs.environment import Environment
from confoundry.experiment.spec.experiment import Demos, Evaluation
from confoundry.experiment.spec.tuning import Tuning, with_options
from confoundry.method import Method


@dataclass(frozen=True)
class Trial:
    """A row of results.csv, or a candidate in a search.

    Attributes:
        swept: the swept keys that reach this trial, with their values.
        settings: all that decides the result, defaults and digests of the user's files included.
        tuning: the search that must end before this trial can run.
        tuned: the options that a search has chosen, or is trying.
    """

    label: str
    method: Method
    environment: Environment | None
    demos: Demos
    evaluation: Evaluation
    seed: int
    swept: dict[str, Any]
    settings: dict[str, Any]
    tuning: Tuning | None = None
    tuned: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def cell(self) -> str:
        """The method and its swept values, as in `bc k=5`."""
        swept = (f"{key.rpartition('.')[2]}={value}" for key, value in self.swept.items())
        return " ".join([self.label, *swept])

    @cached_property
    def name(self) -> str:
        """What messages call it."""
        which = f"candidate {self.settings['candidate']}" if self.is_candidate else None
        return f"{self.cell} {which or f'seed={self.seed}'}"

    @cached_property
    def id(self) -> str:
        """The same for the same work, however the file spells it. It names the trial's folder."""
        which = f"candidate{self.settings['candidate']}" if self.is_candidate else None
        return self._id(which or f"seed{self.seed}", self.settings)

    @cached_property
    def search_id(self) -> str | None:
        """Shared by the seeds of a tuned cell. A larger budget goes on with the same search."""
        if "tune" not in self.settings:
            return None
        tune = self.settings["tune"] | {"trials": None}
        return self._id("search", self.settings | {"seed": None, "tune": tune})

    @cached_property
    def work_id(self) -> str:
        """Shared by trials that differ only in demonstrations which their method never sees."""
        if self.method.uses_demonstrations or self.environment is None:
            return self.id
        unseen = dict.fromkeys(self.environment.demonstration_options)
        return self._id("", self.settings | {"demos": None, "env": self.settings["env"] | unseen})

    @cached_property
    def modules(self) -> frozenset[str]:
        """Those that the experiment names for this trial, as in `module:name`."""
        named = re.findall(r'"([\w.]+):[\w./-]+"', json.dumps(self.settings, ensure_ascii=False))
        return frozenset([*self.settings["code"], *named])

    @property
    def is_candidate(self) -> bool:
        """Whether it belongs to a search, and so to no table."""
        return "candidate" in self.settings

    def with_tuned(self, values: dict[str, Any], shown: dict[str, Any] | None = None) -> Self:
        """The same trial, with options from its search. `shown` may spell out their defaults."""
        return replace(self, method=with_options(self.method, values), tuned=shown or values)

    def candidate(self, number: int, values: dict[str, Any]) -> Self:
        """A trial of this one's search, which tries `values` on the search's seed."""
        assert self.tuning is not None
        settings = {key: value for key, value in self.settings.items() if key != "tune"} | {
            "method": self.settings["method"] | values,
            "seed": self.tuning.seed,
            "search": self.search_id,
            "candidate": number,
        }
        return replace(self.with_tuned(values), seed=self.tuning.seed, settings=settings)

    def describe(self) -> dict[str, Any]:
        """Its entry in experiment.json."""
        return {
            "id": self.id,
            "name": self.name,
            "method": self.label,
            "reference": self.method.is_reference,
            "swept": self.swept,
            "seed": self.seed,
            "settings": self.settings,
        } | ({"search": self.search_id} if self.search_id else {})

    def _id(self, which: str, settings: dict[str, Any]) -> str:
        digest = hashlib.sha256(json.dumps([self.label, settings], sort_keys=True).encode())
        label = re.sub(r"[^\w-]+", "-", self.label, flags=re.ASCII)
        return f"{label}-{which}-{digest.hexdigest()[:10]}"

    def __repr__(self) -> str:
        return self.name
