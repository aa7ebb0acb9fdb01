"""The loopback ports of MLflow, Ray's dashboard and the gauges."""

import os
import socket

from confoundry.errors import ConfoundryError

HOST = "127.0.0.1"
MLFLOW_PORT, DASHBOARD_PORT, METRICS_PORT = 5000, 8265, 8080


def check_port(port: int, fix: str = "--port") -> None:
    """Refuse a port that is taken, and suggest the `fix`."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise ConfoundryError(f"Cannot use port {port}: {reason}. Try {fix}.") from error


def free_port(preferred: int = 0) -> int:
    """A port on which nothing listens now: `preferred` if it is one."""
    try:
        server = socket.create_server((HOST, preferred))
    except OSError:
        server = socket.create_server((HOST, 0))
    with server:
        return server.getsockname()[1]
