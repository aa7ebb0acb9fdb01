"""Ray's own autoscaler with its fake node provider: a cluster that starts with no CPU at all."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from tests.experiment.runs import Project, assert_whole, rows, wait_until

from confoundry.experiment.run.ray_session import LOCAL_VARIABLES
from confoundry.experiment.tracking.ports import free_port

pytestmark = pytest.mark.slow
HEAD_ID = "f" * 51 + "00000"  # What the fake provider calls its head.
CLUSTER = {
    "cluster_name": "fake",
    "max_workers": 2,
    "provider": {
        "type": "external",
        "module": "fake_nodes.Provider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": HEAD_ID,
    },
    "auth": {},
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": {
            "resources": {"CPU": 1, "object_store_memory": 10**8},
            "node_config": {},
            "min_workers": 0,
            "max_workers": 2,
        },
    },
    "idle_timeout_minutes": 10,
    "upscaling_speed": 1.0,
    "file_mounts": {},
    "cluster_synced_files": [],
} | {
    f"{when}_commands": []
    for when in ("initialization", "setup", "head_setup", "worker_setup", "worker_start_ray")
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """As under KubeRay: the second autoscaler, and no file of its limits for the driver to read."""
    with Project(tmp_path_factory.mktemp("growing")).cleaning_up() as project:
        # Without this file, Ray's dashboard asks cloud metadata addresses where it runs.
        (project.root / "home" / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        port = free_port()
        provider = CLUSTER["provider"] | {"gcs_address": f"127.0.0.1:{port}"}
        (project.root / "fake.yaml").write_text(json.dumps(CLUSTER | {"provider": provider}))
        project.variables |= LOCAL_VARIABLES | {
            "RAY_AUTH_TOKEN": "a-test-token",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_enable_metrics_collection": "0",
        }
        fake = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1"}
        fake |= dict.fromkeys(
            ("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), HEAD_ID
        )
        paths = [str(Path(__file__).parent), project.variables.get("PYTHONPATH")]
        fake["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        dashboard = free_port()
        options = [f"--port={port}", f"--dashboard-port={dashboard}", "--num-cpus=0"]
        options += [f"--ray-client-server-port={free_port()}", "--disable-usage-stats"]
        options += ["--dashboard-agent-listen-port=0", "--object-store-memory=100000000"]
        options += [f"--autoscaling-config={project.root / 'fake.yaml'}"]
        project.call("start", "--head", *options, program="ray", **fake)
        project.cluster = ("--address", f"http://127.0.0.1:{dashboard}")
        yield project


def running(project, text, without="\0"):
    found = []
    for process in project.processes():
        with suppress(psutil.NoSuchProcess):
            if text in (line := " ".join(process.cmdline())) and without not in line:
                found.append(process)
    return found


def struck(project):
    return list(project.faults.glob("*.struck"))


def workers(project):
    return running(project, "raylet/raylet", without=HEAD_ID)


def test_a_sweep_grows_it_and_outlives_a_worker_and_its_own_driver(project):
    assert workers(project) == []
    project.write(seeds=3)
    project.plant("hang-0-2", "hang-1-2", "hang-2-2")
    project.call("submit", project.file, *project.cluster, "--detach")
    hanging = wait_until(lambda: len(found := struck(project)) == 2 and found)
    lost, _ = workers(project)
    for process in (*lost.children(recursive=True), lost):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    for flag in hanging:
        flag.unlink()
    (last,) = wait_until(lambda: struck(project))
    for driver in running(project, "confoundry.cli.job"):
        driver.kill()
    last.unlink()
    followed = project.call("jobs", "follow", *project.cluster, status=1)
    assert "Ray has 0 CPUs on 1 machine. Waiting for more." in followed
    assert "The same `submit` resumes it" in followed

    wait_until(lambda: not running(project, "tracking.mirror"))
    project.call("submit", project.file, *project.cluster)
    for store in (project.out, project.root / "home" / "confoundry" / "results" / "own"):
        assert_whole(project, project.out, store)
    assert float(rows(project.out)[int(last.name.split("-")[1])]["resumed_from"]) == 2


def test_a_trial_that_no_machine_could_hold_is_refused(project):
    project.write(methods=[project.counting | {"cpus": 2.0}])
    output = project.call("submit", project.file, *project.cluster, "--out", "large", status=2)
    assert re.search(r"needs 2 CPUs at once, but Ray can give at most .* no more came", output)
