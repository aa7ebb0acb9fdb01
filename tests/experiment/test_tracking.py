"""MLflow as a mirror of the folder, and `confoundry ui`."""

import os
import shutil
import signal
import socket
from contextlib import suppress

import pytest
import requests
from tests.experiment.runs import (
    Project,
    adopted,
    finished,
    logged_steps,
    mlflow_client,
    mlflow_runs,
    points,
    wait_until,
)

from confoundry.errors import ConfoundryError
from confoundry.experiment.events import Update
from confoundry.experiment.store.folder import ResultsFolder
from confoundry.experiment.tracking.mirror import Mirror
from confoundry.experiment.tracking.mlflow_runs import Tracker
from confoundry.experiment.tracking.mlflow_store import open_store
from confoundry.experiment.tracking.ports import check_port, free_port
from confoundry.experiment.tracking.ui import find_folder


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    open_store(folder, None)
    return folder / "mlflow.db"


@pytest.fixture
def begun(tmp_path, empty_store):
    folder, (trial,) = adopted(tmp_path)
    shutil.copy(empty_store, folder.path)
    return folder, trial.id


def test_each_step_is_logged_once_though_a_restart_repeats_some(begun):
    folder, trial = begun
    folder.record(trial, Update(points(1, 2, 3)))
    Tracker(folder, None).sync(trial, running=True)
    folder.record(trial, Update(points(2, 3, 4, value=2.0)))
    folder.record(trial, finished(score=0.5))
    for _ in range(2):
        Tracker(folder, None).sync(trial)
    run = mlflow_runs(folder.path)[trial]
    assert logged_steps(folder.path, run) == [1, 2, 3, 4]
    assert logged_steps(folder.path, run, "score") == [0]


def test_a_name_that_mlflow_would_refuse_is_still_logged(begun):
    folder, trial = begun
    folder.record(trial, finished(**{"loss (%)": 3.0, "chosen": "bc"}))
    Tracker(folder, None).sync(trial)
    data = mlflow_runs(folder.path)[trial].data
    assert (data.metrics, data.tags["chosen"]) == ({"loss ___": 3.0}, "bc")


def test_a_deleted_experiment_stays_deleted_and_tracking_goes_on(begun):
    folder, trial = begun
    folder.record(trial, finished(score=0.5))
    client = mlflow_client(folder.path)
    client.delete_experiment(Tracker(folder, None).experiment_id)
    for _ in range(2):
        Tracker(folder, None).sync(trial)
    assert mlflow_runs(folder.path, "own (2)")[trial].data.metrics == {"score": 0.5}
    assert client.get_experiment_by_name("own").lifecycle_stage == "deleted"


def test_moving_the_folder_mends_our_rows_and_no_others(begun, tmp_path):
    folder, trial = begun
    folder.record(trial, finished())
    Tracker(folder, None).sync(trial)
    client = mlflow_client(folder.path)
    elsewhere = (tmp_path / "elsewhere" / "mlartifacts").as_uri()
    theirs = client.create_run(client.create_experiment("theirs", elsewhere)).info
    moved = ResultsFolder(folder.path.rename(tmp_path / "moved 100%?"))
    store = open_store(moved.path, moved.manifest()["uid"])
    client, root = mlflow_client(store), (moved.path / "mlartifacts").as_uri()
    assert client.get_experiment_by_name("own").artifact_location == root
    assert mlflow_runs(store)[trial].info.artifact_uri.startswith(root)
    assert client.get_experiment_by_name("theirs").artifact_location == elsewhere
    assert client.get_run(theirs.run_id).info.artifact_uri == theirs.artifact_uri


def test_a_server_that_was_down_is_caught_up(tmp_path, empty_store, monkeypatch):
    folder, (trial,) = adopted(tmp_path / "laptop")
    folder.record(trial.id, Update(points(1, 2)))
    folder.record(trial.id, finished(files={"note.txt": b"hello"}))
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url.replace("//", "//user:secret@"))
    reason = Mirror(folder.path).wait()
    assert "Connection refused" in reason
    assert "secret" not in reason

    def is_up():
        with suppress(requests.ConnectionError):
            return requests.get(url, timeout=60).ok

    (tmp_path / "server").mkdir()
    shutil.copy(empty_store, tmp_path / "server")
    with Project(tmp_path).cleaning_up() as project:
        server = project.start("ui", "server", "--port", port)
        wait_until(lambda: is_up() or server.poll() is not None)
        assert Mirror(folder.path).wait() is None
        run = mlflow_runs(url)[trial.id]
        assert (run.info.status, logged_steps(url, run)) == ("FINISHED", [1, 2])
        listening = [c.laddr for p in project.processes() for c in p.net_connections()]
        assert set(listening) == {("127.0.0.1", port)}
        os.killpg(server.pid, signal.SIGINT)
        server.communicate()
    assert [path.read_bytes() for path in (tmp_path / "server").rglob("note.txt")] == [b"hello"]
    assert not (folder.path / "mlflow.db").exists()


def test_ui_finds_the_latest_results_or_says_what_to_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfoundryError, match="no results in results"):
        find_folder(None)
    for age, name in enumerate(["new", "old"]):
        (tmp_path / "results" / name).mkdir(parents=True)
        (store := tmp_path / "results" / name / "mlflow.db").touch()
        os.utime(store, (100 - age, 100 - age))
    assert find_folder(None).name == "new"


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfoundryError) as error:
        check_port(taken.getsockname()[1])
    assert "already in use. Try --port" in str(error.value)
