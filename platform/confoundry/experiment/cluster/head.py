"""What runs on the head node: `python -m confoundry.experiment.cluster.head COMMAND`.

mlflow          serve the cluster's MLflow store for as long as Ray runs
offer FOLDER    zip a results folder where Ray's dashboard can serve it, until stopped
"""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock

from confoundry.errors import suggest
from confoundry.experiment.folder import ResultsFolder
from confoundry.experiment.ui import MLFLOW_PORT, server_command

OFFER_MARK = "confoundry-offer "
SECONDS_ON_OFFER = 3600
SECONDS_FOR_RAY_TO_START = 300


def home() -> Path:
    return Path.home() / "confoundry"


def results_path(folder: str) -> Path:
    return home() / "results" / Path(folder).name


def serve_mlflow() -> None:
    """`ray stop` and `ray down` know only Ray's processes, so this one watches for the end."""
    store = home() / "mlflow"
    store.mkdir(parents=True, exist_ok=True)
    with FileLock(store / ".lock"):
        command, variables = server_command(store, MLFLOW_PORT)
        with subprocess.Popen(command, env=variables, start_new_session=True) as server:
            try:
                _wait_while_ray_runs()
            finally:
                os.killpg(server.pid, signal.SIGTERM)


def _wait_while_ray_runs() -> None:
    for _ in range(SECONDS_FOR_RAY_TO_START):
        for process in psutil.process_iter(["name", "status"]):
            if process.info["name"] == "gcs_server" and process.info["status"] != "zombie":
                with suppress(psutil.NoSuchProcess):
                    while process.is_running() and process.status() != "zombie":
                        time.sleep(1)
                return
        time.sleep(1)


def offer(name: str) -> None:
    """The Jobs API cannot return files, but the dashboard serves any in Ray's log folder."""
    folder = ResultsFolder(results_path(name))
    if not folder.exists():
        known = [path.name for path in (home() / "results").glob("*")]
        hint = suggest(name, known) if known else "It has none yet."
        _announce(error=f"The cluster has no results named '{name}'. {hint}")
        return
    import ray

    ray.init(logging_level="CRITICAL", log_to_driver=False)
    logs = Path(ray._private.worker.global_worker.node.get_logs_dir_path())
    archive = logs / f"confoundry-{secrets.token_hex(8)}.zip"
    try:
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
            for file_name, content in folder.contents():
                zipped.writestr(file_name, content)
        _announce(filename=archive.name, node_id=ray.get_runtime_context().get_node_id())
        time.sleep(SECONDS_ON_OFFER)
    finally:
        archive.unlink(missing_ok=True)


def _announce(**fields: str) -> None:
    print(OFFER_MARK + json.dumps(fields), flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    match sys.argv[1:]:
        case ["mlflow"]:
            serve_mlflow()
        case ["offer", name]:
            offer(name)
        case _:
            sys.exit(__doc__)
