"""Our one use of Ray's private names. tests/experiment/test_ray_internals.py holds Ray to them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# `ray.init` has no switch for these processes, which a private Ray never uses. The first starts
# even without a dashboard, and asks cloud metadata addresses where it runs.
UNUSED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")


def start_ray(**options: Any) -> None:
    """`ray.init("local", **options)`, with only the processes that trials need."""
    import ray

    with _replacing(dict.fromkeys(UNUSED_SERVICES, lambda *_, **__: None)):
        ray.init("local", include_dashboard=False, **options)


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
