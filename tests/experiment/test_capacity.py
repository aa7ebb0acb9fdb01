"""Whether a trial can ever start, and what it asks Ray for."""

import pytest

from confoundry.errors import ConfoundryError
from confoundry.experiment.run import capacity
from confoundry.experiment.run.capacity import Capacity, check_capacity, launcher_capacity
from confoundry.experiment.spec.plan import load_experiment


def trials(methods: str):
    return load_experiment("quickstart", [f"methods={methods}"]).trials


def test_a_bundle_must_fit_on_one_node():
    two_nodes = Capacity([{"CPU": 3}, {"CPU": 3}])
    assert two_nodes.holds([{"CPU": 1}, {"CPU": 2}, {"CPU": 3}])
    assert not two_nodes.holds([{"CPU": 2}] * 3)
    assert Capacity([{"CPU": 2}]).holds([{"CPU": 1}, *[{"CPU": 0.025}] * 40])


def test_the_overall_limit_on_workers_counts():
    types = {"head": {"resources": {"CPU": 2}, "max_workers": 0}}
    types |= {name: {"resources": {"CPU": n}, "max_workers": 2} for name, n in [("a", 4), ("b", 8)]}
    config = {"provider": {"type": "aws"}, "head_node_type": "head", "available_node_types": types}
    assert launcher_capacity(config | {"max_workers": 3}, Capacity()).total("CPU") == 2 + 8 + 8 + 4


def test_it_waits_for_listed_machines_and_then_refuses(monkeypatch):
    joining = iter([Capacity([{"CPU": 2}], unmeasured=1), Capacity([{"CPU": 2}] * 2)])
    monkeypatch.setattr(capacity, "greatest_capacity", lambda: next(joining))
    monkeypatch.setattr(capacity, "SECONDS_BETWEEN_QUESTIONS", 0)
    notices = []
    with pytest.raises(ConfoundryError, match="needs 41 CPUs at once, but Ray can give at most 4"):
        check_capacity(trials("[zero, {name: ppo, env_runners: 40}]"), notices.append)
    assert notices == [
        "'ppo' needs 41 CPUs at once, but Ray has 2 CPUs on 1 machine. Waiting for more."
    ]


def test_device_auto_gets_part_of_a_gpu_if_any_node_has_one():
    auto, cpu, zero, *_ = trials("[{name: bc, device: auto}, {name: bc, label: cpu}, zero]")
    mixed = Capacity([{"CPU": 2}, {"CPU": 4, "GPU": 1}])
    assert mixed.bundles(auto) == [{"CPU": 1, "GPU": 0.25}]
    assert Capacity([{"CPU": 64, "GPU": 1}]).bundles(auto) == [{"CPU": 1, "GPU": 0.125}]
    assert mixed.bundles(cpu) == mixed.bundles(zero) == [{"CPU": 1}]
    assert Capacity([{"CPU": 2}]).bundles(auto) == [{"CPU": 1}]
