"""Connecting to `RAY_ADDRESS`, or starting a private Ray that stays on loopback."""

import json
import logging
import os
import secrets
import signal
import site
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil

from confoundry.errors import ConfoundryError
from confoundry.experiment.run.ray_internals import start_ray
from confoundry.experiment.tracking.ports import DASHBOARD_PORT, HOST, METRICS_PORT, free_port

# One thread a trial: the networks are small, and results must not depend on the core count.
WORKER_VARIABLES = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# Ray reads these once, some when it is first imported.
LOCAL_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Bind to 127.0.0.1.
    "RAY_AUTH_MODE": "token",  # Other users of the machine can reach loopback.
    "RAY_enable_worker_prestart": "0",  # They would lack Tune's runtime environment, and go unused.
    "RAY_prestart_worker_first_driver": "0",
}
UNWATCHED_VARIABLES = {"RAY_enable_metrics_collection": "0"}
LAUNCHER_FILE = "ray_bootstrap_config.yaml"
"""What `ray up` leaves in the home folder of a head."""
QUIET: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}


@contextmanager
def environment_variables(values: Mapping[str, str]) -> Iterator[None]:
    """Set `values` in the environment for the length of the block."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def cluster_address() -> str | None:
    """`RAY_ADDRESS`, or None when the run is to start a Ray of its own."""
    address = os.environ.get("RAY_ADDRESS")
    return None if address in ("", "local") else address


@contextmanager
def ray_session(
    module_folders: Sequence[Path],
    cpus: int | None = None,
    show_dashboard: Callable[[str], None] | None = None,
) -> Iterator[None]:
    """A Ray for the length of the block. One that the caller started is left running.

    Args:
        module_folders: where workers find the user's modules.
        cpus: for a private Ray; by default all.
        show_dashboard: if given, a private Ray gets a dashboard and gauges, and this their URLs.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    variables = _worker_variables(module_folders)
    on_termination = signal.getsignal(signal.SIGTERM)
    with ExitStack() as cleanup:
        if address := cluster_address():
            _connect(address, variables, cleanup)
        else:
            _start(cpus, variables, show_dashboard, cleanup)
        if callable(on_termination) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)  # Ray's own prints a crash dump.
        yield


def _worker_variables(module_folders: Sequence[Path]) -> dict[str, str]:
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")).get("runtime_env", {})
    if "working_dir" in job:
        # Each node has its own copy of a job's folder, and starts the workers there.
        here = Path.cwd()
        module_folders = [
            f.relative_to(here) if f.is_relative_to(here) else f for f in module_folders
        ]
    search_path = [*map(str, module_folders), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = WORKER_VARIABLES | {"PYTHONPATH": os.pathsep.join(search_path)}
    # Ray refuses a variable that the job has set already.
    return {name: value for name, value in variables.items() if name not in job.get("env_vars", {})}


def _connect(address: str, variables: dict[str, str], cleanup: ExitStack) -> None:
    import ray

    if "://" in address:
        raise ConfoundryError(
            f"RAY_ADDRESS={address} is a URL, but `run` must be on a machine of the cluster, with "
            "RAY_ADDRESS=auto or HOST:PORT. From elsewhere, use `confoundry submit --address`."
        )
    cleanup.callback(ray.shutdown)
    try:
        ray.init(address, runtime_env={"env_vars": variables}, **QUIET)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise ConfoundryError(
            f"Cannot reach Ray at RAY_ADDRESS={address}. Unset it to run locally. {error}"
        ) from error


def _start(
    cpus: int | None,
    variables: dict[str, str],
    show_dashboard: Callable[[str], None] | None,
    cleanup: ExitStack,
) -> None:
    # A browser needs a token that the user can read, which Ray's own file is.
    unwatched = UNWATCHED_VARIABLES | {"RAY_AUTH_TOKEN": secrets.token_hex()}
    for name, value in (LOCAL_VARIABLES | ({} if show_dashboard else unwatched)).items():
        os.environ.setdefault(name, value)
    import ray

    others = set(psutil.Process().children(recursive=True))
    scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    cleanup.callback(ray.shutdown)
    try:
        with environment_variables(variables):
            if show_dashboard is None:
                start_ray(num_cpus=cpus, **QUIET)
            else:
                show_dashboard(_start_with_dashboard(cpus, scratch))
    except Exception as error:
        if "timed out during startup" not in str(error):  # Ray gives it no class of its own.
            raise
        raise ConfoundryError(
            "Ray did not start in time, which happens on a very busy machine. Run this again."
        ) from error
    _kill_if_we_die(set(psutil.Process().children(recursive=True)) - others, cleanup)


def _start_with_dashboard(cpus: int | None, scratch: Path) -> str:
    port, metrics_port = free_port(DASHBOARD_PORT), free_port(METRICS_PORT)
    # The dashboard asks cloud metadata addresses where it runs, unless its home folder says.
    (scratch / LAUNCHER_FILE).write_text("provider: {type: local}")
    token_file = os.environ.get("RAY_AUTH_TOKEN_PATH", str(Path.home() / ".ray" / "auth_token"))
    home = {"HOME": str(scratch), "PYTHONUSERBASE": site.getuserbase()}
    surroundings = environment_variables(home | {"RAY_AUTH_TOKEN_PATH": token_file})
    with environment_variables({"RAY_enable_metrics_collection": "1"}):
        start_ray((surroundings, metrics_port), num_cpus=cpus, dashboard_port=port, **QUIET)
    return (
        f"Ray dashboard:  http://{HOST}:{port}  (token: `ray get-auth-token`)\n"
        f"Metrics:        http://{HOST}:{metrics_port}/metrics"
    )


def _kill_if_we_die(processes: set[psutil.Process], cleanup: ExitStack) -> None:
    """After a `kill -9`, Ray's agents spend a minute trying to tell the dead cluster about it."""
    command = ["sh", "-c", 'read _; kill -9 "$@"', "sh", *(str(p.pid) for p in processes)]
    watcher = subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    )
    cleanup.enter_context(watcher)
    cleanup.callback(watcher.kill)
