"""What runs on the head node: `python -m confoundry.experiment.cluster.head COMMAND`.

start-mlflow    serve the cluster's MLflow store in the background, for as long as Ray runs
offer FOLDER    zip a results folder where Ray's dashboard can serve it, until stopped
"""

import json
import secrets
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from confoundry.errors import suggest
from confoundry.experiment.store.folder import ResultsFolder
from confoundry.experiment.tracking.ports import MLFLOW_PORT, check_port
from confoundry.experiment.tracking.ui import serving, wait_until_listening

OFFER_MARK = "confoundry-offer "
SECONDS_ON_OFFER = 3600
SECONDS_TO_STOP = 60


def home() -> Path:
    """Where the head keeps what must outlive a job."""
    return Path.home() / "confoundry"


def results_path(folder: str) -> Path:
    """The head's results folder of that name."""
    return home() / "results" / Path(folder).name


def start_mlflow() -> None:
    """Returns once the server listens, so that `ray up` fails if it cannot."""
    home().mkdir(exist_ok=True)
    log = home() / "mlflow.log"
    with log.open("wb") as output:
        # The server of the Ray that was just stopped may need a moment to go.
        with FileLock(home() / "mlflow.lock", timeout=SECONDS_TO_STOP):
            check_port(MLFLOW_PORT, "stopping what listens there")
        command = [sys.executable, "-m", __spec__.name, "serve-mlflow"]
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        server = subprocess.Popen(command, start_new_session=True, **streams)
    if not wait_until_listening(server, MLFLOW_PORT):
        sys.exit(f"MLflow did not start:\n{log.read_text()}")


def serve_mlflow() -> None:
    """`ray stop` and `ray down` know only Ray's processes, so this one watches for the end."""
    heads = [p for p in psutil.process_iter(["name"]) if p.info["name"] == "gcs_server"]
    if not heads:
        sys.exit("Ray's head is not running here. Start it first.")
    store = home() / "mlflow"
    store.mkdir(parents=True, exist_ok=True)
    with FileLock(home() / "mlflow.lock"), serving(store, MLFLOW_PORT, sys.stdout) as server:
        while server.poll() is None and any(map(_is_alive, heads)):
            time.sleep(1)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def offer(name: str) -> None:
    """The Jobs API cannot return files, but the dashboard serves any in Ray's log folder."""
    folder = ResultsFolder(results_path(name))
    if not folder.exists():
        known = [path.name for path in (home() / "results").glob("*")]
        hint = suggest(name, known) if known else "It has none yet."
        _announce(error=f"The cluster has no results named '{name}'. {hint}")
        return
    import ray

    session = ray.init(logging_level="CRITICAL", log_to_driver=False)
    logs = Path(session.address_info["session_dir"], "logs")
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
        case ["start-mlflow"]:
            start_mlflow()
        case ["serve-mlflow"]:
            serve_mlflow()
        case ["offer", name]:
            offer(name)
        case _:
            sys.exit(__doc__)
