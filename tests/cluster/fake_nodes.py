"""Ray's fake node provider, for test_autoscaling.py. The autoscaler's process imports it."""

import secrets

from ray._private import ray_constants
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class Provider(FakeMultiNodeProvider):
    """Each node unpacks jobs in a folder of its own. In a shared one, they delete each other's."""

    def _create_node_with_resources_and_labels(self, *arguments):
        with self.lock:
            ray_constants.DEFAULT_RUNTIME_ENV_DIR_NAME = f"jobs_{secrets.token_hex(4)}"
            super()._create_node_with_resources_and_labels(*arguments)
