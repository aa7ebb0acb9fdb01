"""How the display, the mirrors and the dashboards hear of a run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from confoundry.experiment.run.execution import Update
    from confoundry.experiment.spec.plan import Experiment
    from confoundry.experiment.spec.trial import Trial


class Listener:
    """Hears how a run is going. Override what you need."""

    def started(self, experiment: Experiment, pending: Sequence[Trial]) -> None:
        """`pending` are the trials that the folder does not hold yet."""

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
