"""Fails when a new Ray changes the private names that ray_internals.py relies on."""

import inspect
import os
import re

import pytest
import ray
from ray._private.node import Node
from ray.dashboard.modules.usage_stats.usage_stats_head import UsageStatsHead

from confoundry.errors import ConfoundryError
from confoundry.experiment.run import ray_session
from confoundry.experiment.run.ray_internals import UNUSED_SERVICES
from confoundry.experiment.run.ray_session import LAUNCHER_FILE


def test_ray_starts_no_process_that_we_do_not_know():
    source = inspect.getsource(Node.start_head_processes)
    source += inspect.getsource(Node.start_ray_processes)
    needed = {"start_gcs_server", "start_raylet"}
    only_if_asked = {"start_ray_client_server"}
    assert set(re.findall(r"self\.(start_\w+)\(", source)) == {
        *UNUSED_SERVICES,
        *needed,
        *only_if_asked,
    }


def test_the_dashboard_still_looks_for_the_file_that_keeps_it_from_the_metadata_addresses():
    assert f'"~/{LAUNCHER_FILE}"' in inspect.getsource(UsageStatsHead.run)
    assert '"_metrics_export_port"' in inspect.getsource(ray.init)


def test_a_ray_too_slow_to_start_gets_one_message(monkeypatch):
    def time_out(**_):
        raise Exception(re.search(r"The current node timed out.*", inspect.getsource(Node))[0])

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(ray_session, "start_ray", time_out)
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    with pytest.raises(ConfoundryError, match="busy machine"), ray_session.ray_session([]):
        pass
