"""What a Ray cluster has now, and the most that it can ever have."""

import math
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from confoundry.errors import ConfoundryError
from confoundry.experiment.run.ray_session import LAUNCHER_FILE, cluster_address
from confoundry.experiment.spec.trial import Trial

Resources = dict[str, float]
KINDS = ("CPU", "GPU")
SECONDS_FOR_MACHINES_TO_JOIN = 1800
SECONDS_FOR_AN_AUTOSCALER_TO_ACT = 30  # It looks at the demand every 5.
SECONDS_BETWEEN_QUESTIONS = 5
MOST_QUEUED_TRIALS = 200
# Each process on a GPU holds a context of several hundred megabytes.
TRIALS_PER_GPU = 8


@dataclass(frozen=True)
class Capacity:
    """The resources of each node.

    Attributes:
        unmeasured: listed machines that have not joined, so that their size is unknown.
        may_grow: whether an autoscaler, with limits that we cannot read, may add more.
    """

    nodes: list[Resources] = field(default_factory=list)
    unmeasured: int = 0
    may_grow: bool = False

    @property
    def queue_length(self) -> int:
        """How many waiting trials fill the cluster at its largest. They are what makes it grow."""
        unknown = self.may_grow or self.unmeasured
        return (
            MOST_QUEUED_TRIALS if unknown else min(math.ceil(self.total("CPU")), MOST_QUEUED_TRIALS)
        )

    def total(self, kind: str) -> float:
        """Of one kind of resource, over all nodes."""
        return sum(node.get(kind, 0) for node in self.nodes)

    def holds(self, bundles: Sequence[Resources]) -> bool:
        """Whether each bundle finds room on some one node, the largest first."""
        free = [dict(node) for node in self.nodes]
        for bundle in sorted(bundles, key=lambda b: (-b.get("GPU", 0), -b.get("CPU", 0))):
            needs = {kind: bundle.get(kind, 0) for kind in KINDS}
            fitting = (n for n in free if all(n.get(k, 0) >= v - 1e-6 for k, v in needs.items()))
            if (node := next(fitting, None)) is None:
                return False
            node.update({kind: node.get(kind, 0) - amount for kind, amount in needs.items()})
        return True

    def bundles(self, trial: Trial) -> list[Resources]:
        """What to ask Ray for. It hides the GPUs from a trial that asks for no part of one."""
        own, *others = trial.method.resources()
        if self.total("GPU") and getattr(trial.method, "device", "cpu") != "cpu":
            per_cpu = min(n["GPU"] / max(n.get("CPU", 0), 1) for n in self.nodes if n.get("GPU"))
            share = min(1, max(per_cpu, 1 / TRIALS_PER_GPU))
            own = {"GPU": math.floor(share * 1000) / 1000} | own
        return [own, *others]

    def shortfall(self, trial: Trial, bundles: Sequence[Resources], verb: str) -> str:
        """A sentence: the trial needs `bundles`, but Ray `verb` only this much."""
        needed = Capacity(list(bundles))
        kinds = KINDS if needed.total("GPU") else KINDS[:1]
        needs, has = (" and ".join(_count(c.total(k), k) for k in kinds) for c in (needed, self))
        machines = _count(len(self.nodes), "machine")
        if all(self.total(kind) >= needed.total(kind) for kind in kinds):
            machines += ", in parts too small for it"
        return f"'{trial.label}' needs {needs} at once, but Ray {verb} {has} on {machines}"


def _count(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'s' * (number != 1)}"


def present_capacity() -> Capacity:
    """The nodes that are up."""
    import ray

    return Capacity([node["Resources"] for node in ray.nodes() if node["Alive"]])


def greatest_capacity() -> Capacity:
    """The nodes that there can be, as far as that is written down."""
    present = present_capacity()
    if cluster_address() is None:
        return present
    launcher = Path.home() / LAUNCHER_FILE
    config = YAML(typ="safe").load(launcher) if launcher.exists() else {}
    if "available_node_types" in config:
        return launcher_capacity(config, present)
    return Capacity(present.nodes, may_grow=True)


def launcher_capacity(config: dict[str, Any], present: Capacity) -> Capacity:
    """From the resolved cluster file that `ray up` leaves on the head."""
    most_workers = config["max_workers"]
    if config["provider"]["type"] == "local":
        return Capacity(present.nodes, max(0, most_workers + 1 - len(present.nodes)))
    types = config["available_node_types"]
    workers = [
        kind["resources"]
        for kind in types.values()
        for _ in range(min(kind.get("max_workers", most_workers), most_workers))
    ]
    workers.sort(key=lambda node: (-node.get("GPU", 0), -node.get("CPU", 0)))
    return Capacity([types[config["head_node_type"]]["resources"], *workers[:most_workers]])


def check_capacity(trials: Sequence[Trial], notice: Callable[[str], None]) -> Capacity:
    """Refuse a trial that could never start. Returns the greatest capacity.

    A cluster that may grow is asked for the room first, and `notice` hears of the wait.
    """
    capacity = greatest_capacity()
    for trial in {repr(trial.method.resources()): trial for trial in trials}.values():
        bundles = trial.method.resources()
        if not capacity.holds(bundles) and (capacity.unmeasured or capacity.may_grow):
            notice(f"{capacity.shortfall(trial, bundles, 'has')}. Waiting for more.")
            capacity = _wait_for_room(capacity, bundles)
        if not capacity.holds(bundles):
            absent = f" ({capacity.unmeasured} more never joined)" if capacity.unmeasured else ""
            absent += ", and no more came; `ray status` may say why" * capacity.may_grow
            raise ConfoundryError(
                f"{capacity.shortfall(trial, bundles, 'can give at most')}{absent}. "
                "Lower its 'env_runners' or 'cpus_per_runner', or use a larger cluster."
            )
    return capacity


def _wait_for_room(capacity: Capacity, bundles: list[Resources]) -> Capacity:
    """Until the bundles fit, or no machine is on its way."""
    began = hopeful_at = time.monotonic()
    with ExitStack() as stack:
        if capacity.may_grow:
            from ray.util import placement_group, remove_placement_group

            stack.callback(remove_placement_group, placement_group(bundles))
        while not capacity.holds(bundles) and (capacity.unmeasured or capacity.may_grow):
            if time.monotonic() - began > SECONDS_FOR_MACHINES_TO_JOIN:
                break
            if capacity.unmeasured or not _autoscaler_is_idle():
                hopeful_at = time.monotonic()
            elif time.monotonic() - hopeful_at > SECONDS_FOR_AN_AUTOSCALER_TO_ACT:
                return greatest_capacity()
            time.sleep(SECONDS_BETWEEN_QUESTIONS)
            capacity = greatest_capacity()
    return capacity


def _autoscaler_is_idle() -> bool:
    """False also before it has reported. Only this command speaks for both of Ray's autoscalers."""
    command = [sys.executable, "-m", "ray.scripts.scripts", "status"]
    return "(no pending nodes)" in subprocess.run(command, capture_output=True, text=True).stdout
