"""Our one use of Ray's private names. tests/experiment/test_ray_internals.py holds Ray to them."""

from contextlib import ContextDecorator, ExitStack
from typing import Any

# `ray.init` has no switch for these processes, which a private Ray does not use. The dashboard's
# starts even with `include_dashboard=False`, and asks cloud metadata addresses where it runs.
DASHBOARD = "start_api_server"
UNUSED_SERVICES = (DASHBOARD, "start_monitor", "start_log_monitor")


def start_ray(dashboard: tuple[ContextDecorator, int] | None = None, **options: Any) -> None:
    """`ray.init("local", **options)`, with only the processes that trials need.

    Args:
        dashboard: to have one, the surroundings in which it starts, and the port of the gauges.
    """
    import ray
    from ray._private.node import Node

    starters = dict.fromkeys(UNUSED_SERVICES, lambda *_, **__: None)
    if dashboard is not None:
        surrounded, options["_metrics_export_port"] = dashboard
        starters[DASHBOARD] = surrounded(getattr(Node, DASHBOARD))
    with ExitStack() as restore:
        for name, starter in starters.items():
            restore.callback(setattr, Node, name, getattr(Node, name))
            setattr(Node, name, starter)
        ray.init("local", include_dashboard=dashboard is not None, **options)
