"""The shipped cluster files, against Ray's schema and against what the code expects of them."""

import os
import re
import shutil
import subprocess

import jsonschema
import pytest
from ray.autoscaler._private.util import prepare_config, validate_config
from ruamel.yaml import YAML
from tests.cluster.lab import REPOSITORY

from confoundry.experiment.run.capacity import Capacity, launcher_capacity
from confoundry.experiment.tracking.gauges import CURVES
from confoundry.experiment.tracking.ports import METRICS_PORT, MLFLOW_PORT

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


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster/Dockerfile", "cluster/machines.yaml"])
def test_it_names_the_projects_python(name):
    named = re.findall(r"(?:-py|[Pp]ython ?)3\.?(\d+)", (REPOSITORY / name).read_text())
    assert {f"3.{minor}" for minor in named} == {
        (REPOSITORY / ".python-version").read_text().strip()
    }


def test_the_gpu_nodes_are_off_until_their_limit_is_raised():
    aws = load("cluster.yaml")
    assert launcher_capacity(aws, Capacity()).total("GPU") == 0
    aws["available_node_types"]["gpu"]["max_workers"] = 1
    assert launcher_capacity(aws, Capacity()).holds([{"CPU": 1, "GPU": 1}, *FORTY_RUNNERS[1:]])


@pytest.mark.parametrize("gpu", [False, True])
def test_a_node_gets_a_compiler_and_the_torch_that_suits_it(tmp_path, gpu):
    for name in ("python", "sudo", *["nvidia-smi"] * gpu):
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@"\n')
        (tmp_path / name).chmod(0o755)
    (tmp_path / "dirname").symlink_to(shutil.which("dirname"))
    command = ["/bin/sh", REPOSITORY / "cluster" / "install.sh", "assistive-gym"]
    ran = subprocess.check_output(command, env={"PATH": str(tmp_path)}, text=True)
    assert re.search(r"sudo .*apt-get install .* g\+\+", ran)
    assert ("whl/cpu torch" in ran) != gpu
    assert ".[recsim,assistive-gym]" in ran


@pytest.mark.skipif("KUBERAY_CRD" not in os.environ, reason="needs KubeRay's ray.io_rayjobs.yaml")
def test_kuberays_own_schema_accepts_the_job():
    def closed(schema):
        """Kubernetes drops unknown keys in silence. Here they fail."""
        if isinstance(schema, dict):
            schema = {key: closed(value) for key, value in schema.items()}
            if schema.get("type") == "object" and "properties" in schema:
                schema.setdefault("additionalProperties", False)
        return schema

    versions = load(os.environ["KUBERAY_CRD"])["spec"]["versions"]
    (schema,) = [one["schema"]["openAPIV3Schema"] for one in versions if one["name"] == "v1"]
    job = load("cluster/rayjob.yaml")
    jsonschema.validate(job, closed(schema))
    job["spec"]["rayClusterSpec"]["enableAutoscaling"] = True
    with pytest.raises(jsonschema.ValidationError, match="enableAutoscaling"):
        jsonschema.validate(job, closed(schema))
