"""What a method is given, and what it returns."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from confoundry.options import Options

if TYPE_CHECKING:
    from confoundry.data.demonstrations import Demonstrations
    from confoundry.envs.actors import Playable
    from confoundry.envs.environment import Environment

Log = Callable[[int, Mapping[str, float]], None]
"""Takes a step and the learning curves' values at it. Steps must rise."""


def discard(*_: object) -> None:
    """Stands in for a log or a checkpoint store that nobody reads."""


@dataclass(frozen=True)
class Task:
    """One trial's inputs.

    Attributes:
        environment: None when the experiment has only a log.
        demonstrations: None unless the method `uses_demonstrations`.
        checkpoint: what an interrupted attempt last gave to `save_checkpoint`.
        demonstration_seed: the seed that recorded the demonstrations; None if they are a file's.
    """

    environment: Environment | None
    demonstrations: Demonstrations | None
    seed: int
    log: Log = discard
    save_checkpoint: Callable[[bytes], None] = discard
    checkpoint: bytes | None = None
    demonstration_seed: int | None = None


@dataclass(frozen=True)
class Learned:
    """One trial's outputs.

    Attributes:
        policy: scored by roll-outs, and saved if it is a `Policy`.
        metrics: more columns of results.csv. A `score` here is exact, and replaces roll-outs.
        files: saved beside the policy, by name. The report shows the PNG ones.
        cpu_seconds: the cost of learning, where this process's own clock would be wrong.
        checkpoint: the final state, to go on from if the `extendable` option is raised.
    """

    policy: Playable | None
    metrics: Mapping[str, float | str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    cpu_seconds: float | None = None
    checkpoint: bytes | None = None


class Method(Options):
    """A way to get a policy; the fields are its options in an experiment file.

    Keep torch and Ray out of the defining module's top level: validation imports it.
    """

    uses_demonstrations: ClassVar[bool] = True
    needs_environment: ClassVar[bool] = True
    is_reference: ClassVar[bool] = False
    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """What `tune:` searches if it names no option, as {"epochs": {"choice": [20, 40]}}. The kinds
    are `choice`, and `uniform`, `loguniform`, `randint` and `lograndint` with [low, high]."""
    extendable: ClassVar[str | None] = None
    """The option, such as `steps`, that may be raised to go on from `Learned.checkpoint`."""
    unrecorded: ClassVar[frozenset[str]] = frozenset()
    """Options that never change a result, so a run may resume with other values of them."""

    def check(self, environment: Environment) -> None:
        """Raise `ConfoundryError` before any compute if this method does not fit `environment`."""

    def resolved(self, environment: Environment) -> Self:
        """These options with any defaults that depend on `environment` filled in."""
        return self

    def files(self) -> dict[str, Path]:
        """The files or folders that results depend on. A run does not resume once one changes."""
        return {}

    def spread(self, cpus: int, environment: Environment) -> Self:
        """These options, changed to use `cpus` idle cores. The result must stay the same."""
        return self

    def resources(self) -> list[dict[str, float]]:
        """Ray bundles: the trial's own, then one for each actor that it starts."""
        return [{"CPU": 1}]

    def total_steps(self) -> int | None:
        """The last step that `learn` will log, if known: it sharpens the estimate of time left."""
        return None

    @abstractmethod
    def learn(self, task: Task) -> Learned:
        """Run one trial. Call `task.log` now and then: an hour of silence counts as a hang."""
