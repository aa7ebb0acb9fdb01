"""What a Ray cluster has now, and the most that it can ever have."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from confoundry.errors import ConfoundryError
from confoundry.experiment.run.ray_session import cluster_address
from confoundry.experiment.spec.trial import Trial

Resources = dict[str, float]
KINDS = ("CPU", "GPU")
LAUNCHER_FILE = "~/ray_bootstrap_config.yaml"
SECONDS_FOR_MACHINES_TO_JOIN = 900
NODES_OF_AN_UNBOUNDED_GROUP = 1000
# Each process on a GPU holds a context of several hundred megabytes.
TRIALS_PER_GPU = 8


@dataclass(frozen=True)
class Capacity:
    """`unmeasured` counts listed machines that have not joined, so that their size is unknown."""

    nodes: list[Resources] = field(default_factory=list)
    unmeasured: int = 0

    def total(self, kind: str) -> float:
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
        needed = Capacity(list(bundles))
        kinds = KINDS if needed.total("GPU") else KINDS[:1]
        needs, has = (" and ".join(_count(c.total(k), k) for k in kinds) for c in (needed, self))
        machines = _count(len(self.nodes), "machine")
        return f"'{trial.label}' needs {needs} at once, but Ray {verb} {has} on {machines}"


def _count(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'s' * (number != 1)}"


def present_capacity() -> Capacity:
    import ray

    return Capacity([node["Resources"] for node in ray.nodes() if node["Alive"]])


def greatest_capacity() -> Capacity:
    present = present_capacity()
    if cluster_address() is None:
        return present
    launcher = Path(LAUNCHER_FILE).expanduser()
    config = YAML(typ="safe").load(launcher) if launcher.exists() else {}
    if "available_node_types" in config:
        return launcher_capacity(config, present)
    return max(present, _autoscaler_capacity(), key=lambda capacity: capacity.total("CPU"))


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


def _autoscaler_capacity() -> Capacity:
    """The node groups that an autoscaler, such as KubeRay's, has reported to Ray."""
    from ray._private.state import state

    config = state.get_cluster_config()
    nodes = []
    for group in config.node_group_configs if config else []:
        bounded = 0 <= group.max_count < NODES_OF_AN_UNBOUNDED_GROUP
        count = group.max_count if bounded else NODES_OF_AN_UNBOUNDED_GROUP
        nodes += [dict(group.resources)] * count
    return Capacity(nodes)


def check_capacity(trials: Sequence[Trial], notice: Callable[[str], None]) -> Capacity:
    """Refuse a trial that could never start. Returns the greatest capacity."""
    shapes = {repr(trial.method.resources()): trial for trial in trials}.values()
    deadline, announced = time.monotonic() + SECONDS_FOR_MACHINES_TO_JOIN, None
    while True:
        capacity = greatest_capacity()
        trial = next((t for t in shapes if not capacity.holds(t.method.resources())), None)
        if trial is None:
            return capacity
        bundles = trial.method.resources()
        if not capacity.unmeasured or time.monotonic() > deadline:
            absent = f" ({capacity.unmeasured} more never joined)" if capacity.unmeasured else ""
            raise ConfoundryError(
                f"{capacity.shortfall(trial, bundles, 'can give at most')}{absent}. "
                "Lower its 'env_runners' or 'cpus_per_runner', or use a larger cluster."
            )
        if capacity.unmeasured != announced:
            announced = capacity.unmeasured
            notice(f"{capacity.shortfall(trial, bundles, 'has')}. Waiting for {announced} more.")
        time.sleep(1)
