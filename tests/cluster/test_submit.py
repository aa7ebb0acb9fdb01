"""A Ray that is already running, through its Jobs API and through RAY_ADDRESS."""

import os
import re
import shutil

import pytest
from tests.experiment.runs import Project, rows

from confoundry.experiment.run.ray_session import LOCAL_VARIABLES
from confoundry.experiment.tracking.ports import free_port


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    """One node on loopback. It has a GPU in name only, which is enough to see who is given it."""
    with Project(tmp_path_factory.mktemp("head")).cleaning_up() as project:
        # Without this file, Ray's dashboard asks cloud metadata addresses where it runs.
        (project.root / "home" / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        project.variables |= LOCAL_VARIABLES | {
            "RAY_AUTH_TOKEN": "a-test-token",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_enable_metrics_collection": "0",
        }
        project.port, dashboard = free_port(), free_port()
        options = [f"--port={project.port}", f"--dashboard-port={dashboard}"]
        options += ["--dashboard-agent-listen-port=0", f"--ray-client-server-port={free_port()}"]
        options += ["--num-cpus=1", "--num-gpus=1", "--disable-usage-stats"]
        (shadow := project.root / "shadow").mkdir()
        paths = os.pathsep.join(filter(None, [str(shadow), project.variables.get("PYTHONPATH")]))
        project.call("start", "--head", *options, program="ray", PYTHONPATH=paths)
        project.cluster = ("--address", f"http://127.0.0.1:{dashboard}")
        yield project


def test_submit_ships_the_users_modules_and_brings_the_results_home(head):
    head.write(seeds=2)
    head.plant("fail-1-2")
    output = head.call("submit", head.file, *head.cluster, status=1)
    assert "counting seed=1 failed: RuntimeError: told to fail" in output
    assert [row["status"] for row in rows(head.out)] == ["ok", "failed"]
    assert "a-test-token" not in output
    assert "INFO" not in output
    assert "failed" in head.call("jobs", "list", *head.cluster)
    refusal = head.call("jobs", "list", *head.cluster, status=2, RAY_AUTH_TOKEN="")
    assert "refused a request with no token" in refusal


@pytest.mark.slow
def test_a_mismatch_stops_submit_before_any_trial_and_doctor_names_it(head):
    old = head.root / "shadow" / "gymnasium-0.29.1.dist-info"
    old.mkdir()
    (old / "METADATA").write_text("Name: gymnasium\nVersion: 0.29.1\n")
    try:
        refusal = head.call("submit", head.file, *head.cluster, "--out", "never", status=2)
        assert "(head): gymnasium is 0.29.1, and we need" in refusal
        findings = head.call("doctor", *head.cluster, status=1)
    finally:
        shutil.rmtree(old)
    assert re.search(r"problem +libraries +gymnasium is 0.29.1", findings)
    assert re.search(r"ok +MuJoCo", findings)
    assert "never" not in head.call("jobs", "list", *head.cluster)


@pytest.mark.slow
def test_run_joins_the_ray_at_ray_address_and_device_auto_gets_its_gpu(head):
    (head.source / "seeing.py").write_text(
        "import os, own, confoundry\n"
        "class Seeing(own.Counting):\n"
        "    device: str = 'auto'\n"
        "    def learn(self, task):\n"
        "        return confoundry.Learned(None, {'sees': os.getenv('CUDA_VISIBLE_DEVICES', '')})\n"
    )
    head.write(methods=["seeing:Seeing"])
    address = {"RAY_ADDRESS": f"127.0.0.1:{head.port}"}
    head.run("--out", "gpu", **address)
    assert rows(head.root / "gpu")[0]["sees"] == "0"
    head.write(methods=[head.counting | {"cpus": 2.0}])
    assert "can give at most 1 CPU on 1 machine" in head.run("--out", "large", status=2, **address)


@pytest.mark.slow
def test_a_stopped_job_ends_in_a_sentence(head):
    head.write()
    head.plant("hang-0-2")
    head.call("submit", head.file, *head.cluster, "--out", "halted", "--detach")
    head.wait_for("hang-0-2")
    assert head.call("jobs", "stop", "halted", *head.cluster).strip().endswith(": stopped")
    output = head.call("jobs", "follow", "halted", *head.cluster, status=1)
    assert "Finished trials are kept" in output
    assert "confoundry fetch halted" in output
    assert "SIGTERM" not in output
