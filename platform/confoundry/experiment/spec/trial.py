"""One method, in one cell of the grid, with one seed."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from confoundry.envs.environment import Environment
from confoundry.experiment.spec.experiment import Demos, Evaluation
from confoundry.method import Method


@dataclass(frozen=True)
class Trial:
    """
    Attributes:
        swept: the swept keys that reach this trial, with their values.
        settings: all that decides the result, defaults and digests of the user's files included.
    """

    label: str
    method: Method
    environment: Environment | None
    demos: Demos
    evaluation: Evaluation
    seed: int
    swept: dict[str, Any]
    settings: dict[str, Any]

    @cached_property
    def name(self) -> str:
        swept = (f"{key.rpartition('.')[2]}={value}" for key, value in self.swept.items())
        return " ".join([self.label, *swept, f"seed={self.seed}"])

    @cached_property
    def id(self) -> str:
        """The same for the same work, however the file spells it. It names the trial's folder."""
        digest = hashlib.sha256(json.dumps([self.label, self.settings], sort_keys=True).encode())
        label = re.sub(r"[^\w-]+", "-", self.label, flags=re.ASCII)
        return f"{label}-seed{self.seed}-{digest.hexdigest()[:10]}"

    def describe(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "name": self.name,
            "method": self.label,
            "reference": self.method.is_reference,
            "swept": self.swept,
            "seed": self.seed,
            "settings": self.settings,
        }

    def __repr__(self) -> str:
        return self.name
