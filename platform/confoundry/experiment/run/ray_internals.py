"""Our one use of Ray's private names. tests/experiment/test_ray_internals.py holds Ray to them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

# `ray.init` has no switch for these processes, which a private Ray does not use. The dashboard's
# starts even with `include_dashboard=False`, and asks cloud metadata addresses where it runs.
DASHBOARD = "start_api_server"
UNUSED_SERVICES = (DASHBOARD, "start_monitor", "start_log_monitor")


def start_ray(**options: Any) -> None:
    """`ray.init("local", **options)`, with only the processes that trials need."""
    _start({}, include_dashboard=False, **options)


def start_ray_with_dashboard(
    surroundings: AbstractContextManager, metrics_port: int, **options: Any
) -> None:
    """The same, with gauges on `metrics_port`, and a dashboard that starts in `surroundings`."""
    from ray._private.node import Node

    start_dashboard = getattr(Node, DASHBOARD)

    def start_surrounded(*arguments: Any, **keywords: Any) -> None:
        with surroundings:
            start_dashboard(*arguments, **keywords)

    options |= {"include_dashboard": True, "_metrics_export_port": metrics_port}
    _start({DASHBOARD: start_surrounded}, **options)


def _start(starters: dict[str, Callable], **options: Any) -> None:
    import ray

    with _replacing(dict.fromkeys(UNUSED_SERVICES, lambda *_, **__: None) | starters):
        ray.init("local", **options)


@contextmanager
def _replacing(methods: dict[str, Callable]) -> Iterator[None]:
    from ray._private.node import Node

    originals = {name: getattr(Node, name) for name in methods}
    try:
        for name, method in methods.items():
            setattr(Node, name, method)
        yield
    finally:
        for name, method in originals.items():
            setattr(Node, name, method)
