"""From `ray up` to `ray down`, on a head and two workers. The tests are one story, in order."""

import json
import os
import re
import shutil
import signal

import pytest
from tests.cluster.lab import AVAILABLE, HEAD, REPOSITORY, WORKERS, Lab
from tests.experiment.runs import (
    BC,
    assert_whole,
    finish,
    metrics,
    mlflow_runs,
    repeatable,
    rows,
    wait_until,
)

from confoundry import load_demonstrations
from confoundry.experiment.run.execution import execute

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not AVAILABLE, reason="needs root, sshd, rsync, iproute2 and Prometheus"),
]
DASHBOARD, MLFLOW, PROMETHEUS = (f"http://127.0.0.1:{port}" for port in (8265, 5000, 9090))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    try:
        bring_up(lab)
        yield lab
    finally:
        lab.close()


def bring_up(lab):
    lab.call("up", "--yes", "--no-config-cache", "cluster.yaml", program="ray")
    lab.tunnel = lab.start("ui", *lab.cluster)
    assert lab.tunnel.stdout.readline().startswith("MLflow:")


def test_too_large_an_experiment_is_refused(lab):
    lab.write(methods=[{"name": "ppo", "env_runners": 40}])
    output = lab.call("submit", lab.file, *lab.cluster, "--out", "large", status=2)
    assert "needs 41 CPUs at once, but Ray can give at most 4 CPUs on 3 machines" in output


def test_nothing_answers_without_the_token_or_the_tunnel(lab):
    assert lab.get(f"{DASHBOARD}/api/jobs/")[0] == 401
    assert lab.get(f"{DASHBOARD}/api/jobs/", token=True)[0] == 200
    assert lab.get("http://127.0.0.1:8080/metrics")[0] == 401
    assert lab.get(f"{MLFLOW}/health")[0] == 200
    assert [lab.get(f"http://10.77.0.{HEAD}:{port}/")[0] for port in (8265, 5000)] == [0, 0]
    listing = ("jobs", "list", "--address", DASHBOARD)
    assert "a request with no token" in lab.call(*listing, status=2, HOME="/run/tmp")
    assert "refused this token" in lab.call(*listing, status=2, RAY_AUTH_TOKEN="wrong")


def test_an_offline_sweep_on_a_shipped_log_comes_home(lab):
    log = lab.root / "logs" / "ticket.npz"
    lab.call("demos", "ticket", "--out", log, "--episodes", "3")
    lab.write(name="offline", env="ticket", demos={"path": str(log)}, methods=[BC], seeds=2)
    output = lab.call("submit", lab.file, *lab.cluster)
    assert "2/2 bc seed=" in output
    home = lab.root / "results" / "offline"
    assert f"Report:  {home / 'report.html'}" in output
    for trial in lab.plan().trials:
        updates = []
        execute(trial, load_demonstrations(log), None, updates.append)
        assert metrics(home)[trial.id] == repeatable(updates[-1].result["metrics"])
    for store in (home, lab.head_store):
        assert mlflow_runs(store, "offline").keys() == metrics(home).keys()
    assert len(list(lab.head_store.rglob("MLmodel"))) == 2


def test_ppo_cts_runs_on_both_workers_and_fills_every_panel(lab):
    config = shutil.copy(REPOSITORY / "dashboards" / "prometheus.yml", lab.root)
    (lab.root / "auth_token").symlink_to(lab.root / "home" / ".ray" / "auth_token")
    options = [
        f"--config.file={config}",
        "--web.listen-address=127.0.0.1:9090",
        "--log.level=error",
    ]
    prometheus = lab.start(*options, program="prometheus")
    ppo = {"name": "ppo-cts", "env_runners": 3, "steps": 10**8, "compile": False}
    lab.write(name="online", env="lane", methods=["random", ppo], demos={"episodes": 40})
    lab.call("submit", lab.file, *lab.cluster, "--detach")

    def has_data(expression):
        query = "query=" + expression.replace("$experiment", "online")
        status, body = lab.get(f"{PROMETHEUS}/api/v1/query", "--data-urlencode", query)
        return status == 200 and json.loads(body)["data"]["result"]

    dashboard = json.loads(
        (REPOSITORY / "dashboards/grafana/dashboards/confoundry.json").read_text()
    )
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            series = wait_until(lambda target=target: has_data(target["expr"]))
            assert (
                set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= series[0]["metric"].keys()
            )
    assert has_data('ray_confoundry_healthy_runners{experiment="online"} == 3')
    assert has_data('ray_confoundry_trials{experiment="online", state="running"} == 1')
    os.killpg(prometheus.pid, signal.SIGTERM)

    actors = json.loads(lab.get(f"{DASHBOARD}/api/v0/actors", token=True)[1])
    runners = [a for a in actors["data"]["result"]["result"] if "EnvRunner" in a["class_name"]]
    assert len({runner["node_id"] for runner in runners if runner["state"] == "ALIVE"}) == 2

    assert re.search(r"online-\w+ +online +running", lab.call("jobs", "list", *lab.cluster))
    assert "stopped" in lab.call("jobs", "stop", "online", *lab.cluster)
    statuses = {run.info.status for run in mlflow_runs(lab.head_store, "online").values()}
    assert statuses == {"FINISHED", "KILLED"}

    lab.write(name="short", env="lane", methods=[ppo | {"steps": 8192}], demos={"episodes": 40})
    lab.call("submit", lab.file, "--address", DASHBOARD)
    assert [row["status"] for row in rows(lab.root / "results" / "short")] == ["ok"]


def test_a_lost_worker_loses_nothing(lab):
    lab.write(methods=[lab.counting | {"cpus": 2.0}], seeds=3)
    lab.plant("hang-0-2", "hang-1-2")
    lab.call("submit", lab.file, *lab.cluster, "--detach")
    hanging = [lab.wait_for(f"hang-{seed}-2") for seed in (0, 1)]
    lost_seed = [flag.read_text() for flag in hanging].index(f"node{WORKERS[0]}")
    lab.power_off(WORKERS[0])
    for flag in hanging:
        flag.unlink()
    assert f"seed={lost_seed}: its process died" in lab.call("jobs", "follow", *lab.cluster)
    lab.call("fetch", "own", *lab.cluster)
    for store in (lab.out, lab.head_store):
        assert_whole(lab, lab.out, store)
    assert float(rows(lab.out)[lost_seed]["resumed_from"]) == 2


def test_ray_down_leaves_no_process(lab):
    os.killpg(lab.tunnel.pid, signal.SIGKILL)
    finish(lab.tunnel, -signal.SIGKILL)
    assert "raylet" in lab.programs_on(WORKERS[1])
    lab.call("down", "--yes", "cluster.yaml", program="ray")
    wait_until(lambda: not lab.programs_on(HEAD) and not lab.programs_on(WORKERS[1]), seconds=240)
    assert "Check that Ray is running" in lab.call("jobs", "list", *lab.cluster, status=2)
