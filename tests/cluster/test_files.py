"""The shipped cluster files, against Ray's schema and against what the code expects of them."""

import re

import pytest
from ray.autoscaler._private.util import prepare_config, validate_config
from ruamel.yaml import YAML
from tests.cluster.lab import REPOSITORY

from confoundry.experiment.cluster.tunnel import METRICS_PORT
from confoundry.experiment.run.capacity import Capacity, launcher_capacity
from confoundry.experiment.tracking.gauges import CURVES
from confoundry.experiment.tracking.ui import MLFLOW_PORT

FORTY_RUNNERS = [{"CPU": 1}] * 41


def load(name):
    return YAML(typ="safe").load(REPOSITORY / name)


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster/machines.yaml"])
def test_ray_accepts_it_and_its_servers_stay_private(name):
    config = prepare_config(load(name))
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert "security_group" not in config["provider"]
    start = " ".join(config["head_start_ray_commands"])
    assert "--dashboard-host=127.0.0.1" in start
    assert f"--metrics-export-port={METRICS_PORT}" in start
    assert f"MLFLOW_TRACKING_URI=http://127.0.0.1:{MLFLOW_PORT}" in start
    assert all((REPOSITORY / path).exists() for path in config["file_mounts"].values())


def test_the_clouds_grow_from_nothing_to_forty_runners():
    aws = prepare_config(load("cluster.yaml"))
    assert launcher_capacity(aws, Capacity()).holds(FORTY_RUNNERS)
    assert aws["available_node_types"]["worker"]["min_workers"] == 0
    (group,) = load("cluster/rayjob.yaml")["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    cpus = int(group["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"])
    assert Capacity([{"CPU": cpus}] * group["maxReplicas"]).holds(FORTY_RUNNERS)


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster/Dockerfile", "cluster/rayjob.yaml"])
def test_it_names_the_pinned_ray(name):
    pinned = re.findall(r"^ray==(.*)", (REPOSITORY / "constraints.txt").read_text(), re.MULTILINE)
    named = re.findall(
        r'(?:rayproject/ray:|rayVersion: ")([\d.]+)', (REPOSITORY / name).read_text()
    )
    assert named == pinned


def test_the_dashboard_shows_every_gauge():
    text = (REPOSITORY / "dashboards/grafana/dashboards/confoundry.json").read_text()
    shown = set(re.findall(r"ray_confoundry_(\w+)", text))
    assert shown == {*CURVES, "trials", "score", "wanted_runners"}
