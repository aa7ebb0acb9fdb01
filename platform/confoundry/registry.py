"""Names for methods and environments, imported only when used."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

from confoundry.errors import ConfoundryError, suggest


@dataclass(frozen=True)
class Registry:
    """Built-in names, then the entry points in `confoundry.<kind>s`, then any `module:name`."""

    kind: str
    built_in: Mapping[str, str]

    def targets(self) -> dict[str, str]:
        """The `module:name` behind each short name."""
        installed = entry_points(group=f"confoundry.{self.kind}s")
        return {**{point.name: point.value for point in installed}, **self.built_in}

    def target(self, name: str) -> str:
        """The `module:name` behind `name`, or `name` itself if there is none."""
        return name if ":" in name else self.built_in.get(name) or self.targets().get(name, name)

    def load(self, name: str) -> Any:
        """Import what `name` stands for; an unknown name gets a suggestion."""
        target = self.target(name)
        if ":" not in target:
            raise ConfoundryError(f"Unknown {self.kind} '{name}'. {suggest(name, self.targets())}")
        try:
            return pkgutil.resolve_name(target)
        except (ImportError, AttributeError, ValueError) as error:
            raise ConfoundryError(
                f"Cannot load the {self.kind} '{name}': {error}. Its module must be installed, "
                "or lie beside the experiment file or in the current folder."
            ) from error
