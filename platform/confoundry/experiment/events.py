"""What a trial sends to the driver, and how the display, the mirrors and the dashboards hear it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from confoundry.experiment.spec.plan import Experiment
    from confoundry.experiment.spec.trial import Trial


@dataclass
class Update:
    """What a trial sends to the driver. Files travel in it, so no shared disk is needed."""

    points: list[dict[str, float]] = field(default_factory=list)
    """Learning-curve values, each with its `step` and `time`."""
    checkpoint: bytes | None = None
    result: dict[str, Any] | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    code: Mapping[str, str] = field(default_factory=dict)
    """The digests of the code that the trial is running."""
    cpu_seconds: float = 0.0
    """What learning has cost so far in this process."""


def failure(message: str) -> Update:
    """The last update of a trial that failed."""
    return Update(result={"status": "failed", "error": message})


class Listener:
    """Hears how a run is going. Override what you need."""

    def started(self, experiment: Experiment, pending: Sequence[Trial]) -> None:
        """`pending` are the trials that the folder does not hold yet."""

    def searching(self, left: int) -> None:
        """That many candidates have yet to end. They begin and end like the `pending` trials."""

    def began(self, trial: Trial) -> None:
        """The trial has a process. After `interrupted`, it may begin again."""

    def updated(self, trial: Trial, update: Update) -> None:
        """The update is already in the folder. One with a result is the trial's last."""

    def interrupted(self, trial: Trial) -> None:
        """The trial's process died, and it waits for another."""

    def noticed(self, message: str) -> None:
        """Something that the user should know, such as why nothing is running."""

    def ticked(self) -> None:
        """Called about once a second."""
