"""What a user watches during a local run."""

import ipaddress
import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import requests
from tests.experiment.runs import Project, finish, wait_until

from confoundry.experiment.tracking.ports import free_port

pytestmark = pytest.mark.slow
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
DRAWN_POINTS = """() => Math.max(0, ...[...document.querySelectorAll('.js-plotly-plot')]
    .flatMap(plot => plot.data ?? [])
    .filter(line => line.type != 'bar').map(line => line.x.length))"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A run that logs a point a second, for longer than the tests last."""
    with Project(tmp_path_factory.mktemp("watched")).cleaning_up() as project:
        (project.source / "rising.py").write_text(
            "import time, own\n"
            "class Rising(own.Counting):\n"
            "    def learn(self, task):\n"
            "        for step in range(1000):\n"
            "            task.log(step, {'return': step})\n"
            "            time.sleep(1)\n"
        )
        project.write(methods=["rising:Rising"])
        project.running = project.start_run("--dashboard")
        wait_until((project.out / "experiment.json").exists)
        yield project


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_the_address_that_ui_prints_shows_live_curves_without_a_click(project):
    playwright = pytest.importorskip("playwright.sync_api")
    server = project.start("ui", "--port", free_port())
    assert server.stdout.readline().startswith("MLflow for results/own")
    address = server.stdout.readline().strip()
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=BROWSER).new_page()
        # The page's own requests to other hosts, such as MLflow's telemetry, go nowhere.
        page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
        page.goto(address)
        drawn = page.wait_for_function(DRAWN_POINTS, polling=500, timeout=150_000).json_value()
        page.wait_for_function(f"({DRAWN_POINTS})() > {drawn}", polling=500, timeout=90_000)
        assert page.get_by_text("rising:Rising seed=0").first.is_visible()
        page.goto(address.partition("#")[0])  # The front page must be as quiet.
        page.wait_for_timeout(5000)
    os.killpg(server.pid, signal.SIGINT)
    assert finish(server, 0) == ""
    assert not [one for one in project.processes() if "uvicorn" in one.cmdline()]


def test_rays_dashboard_and_the_gauges_are_on_loopback_and_behind_the_token(project):
    urls = (re.search(r"http://\S+", line) for line in project.running.stdout)
    dashboard, metrics = (next(filter(None, urls))[0] for _ in range(2))
    token = (project.root / "home" / ".ray" / "auth_token").read_text().strip()
    bearer = {"Authorization": f"Bearer {token}"}

    def gauges():
        with suppress(requests.ConnectionError):
            return "ray_confoundry_return{" in requests.get(metrics, headers=bearer).text

    wait_until(gauges, seconds=120)
    for url in (f"{dashboard}/api/jobs/", metrics):
        assert [requests.get(url, headers=h).status_code for h in ({}, bearer)] == [401, 200]
    for process in project.processes():
        with suppress(psutil.NoSuchProcess):
            for found in process.net_connections():
                assert ipaddress.ip_address(found.laddr.ip.removeprefix("::ffff:")).is_loopback
    heads = [p for p in project.processes() if "dashboard/dashboard.py" in " ".join(p.cmdline())]
    (home,) = {head.environ()["HOME"] for head in heads}
    # With this file, it does not ask cloud metadata addresses where it runs.
    assert Path(home, "ray_bootstrap_config.yaml").exists()


def test_report_draws_the_run_in_progress(project):
    wait_until(lambda: any(project.out.glob("trials/*/curve.json")))
    project.call("report", project.out)
    assert 'alt="curve_return"' in (project.out / "report.html").read_text()
