"""Connecting to `RAY_ADDRESS`, or starting a private Ray that stays on loopback."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from confoundry.errors import ConfoundryError

# One thread a trial: the networks are small, and results must not depend on the core count.
WORKER_VARIABLES = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# Ray reads these when it is first imported.
LOCAL_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Bind to 127.0.0.1.
    "RAY_AUTH_MODE": "token",  # Other users of the machine can reach loopback.
    "RAY_enable_worker_prestart": "0",  # They would lack our runtime environment, and go unused.
    "RAY_prestart_worker_first_driver": "0",
}


@contextmanager
def environment_variables(values: Mapping[str, str]) -> Iterator[None]:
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


@contextmanager
def ray_session(module_folders: list[Path], cpus: int | None = None) -> Iterator[None]:
    """Workers can import from `module_folders`. A Ray that the caller started is left running."""
    address = os.environ.get("RAY_ADDRESS")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if not address:
        for name, value in (LOCAL_VARIABLES | {"RAY_AUTH_TOKEN": secrets.token_hex()}).items():
            os.environ.setdefault(name, value)
    import ray

    if ray.is_initialized():
        yield
        return
    search_path = [*map(str, module_folders), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = WORKER_VARIABLES | {"PYTHONPATH": os.pathsep.join(search_path)}
    quiet = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    with ExitStack() as cleanup:
        if address:
            cleanup.callback(ray.shutdown)
            try:
                ray.init(address, runtime_env={"env_vars": variables}, **quiet)
            except ConnectionError as error:
                raise ConfoundryError(
                    f"Cannot reach Ray at RAY_ADDRESS={address}. Unset it to run locally. {error}"
                ) from error
        else:
            # Ray asks cloud metadata addresses where it runs, unless its home folder says.
            home = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
            runtime_env = {"env_vars": variables | {"HOME": str(Path.home())}}
            cleanup.callback(ray.shutdown)
            with environment_variables({"HOME": str(home), **WORKER_VARIABLES}):
                ray.init(
                    "local",
                    num_cpus=cpus,
                    include_dashboard=False,
                    runtime_env=runtime_env,
                    **quiet,
                )
        yield
