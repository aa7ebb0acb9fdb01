"""Fails when a new Ray changes the private names that ray_internals.py relies on."""

import inspect
import re

from ray._private.node import Node

from confoundry.experiment.run.ray_internals import UNUSED_SERVICES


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
