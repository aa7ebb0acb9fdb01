"""The copy on S3, against a local server."""

import shutil
import signal

import boto3
import pytest
from moto.server import ThreadedMotoServer
from tests.experiment.runs import (
    Project,
    adopted,
    assert_whole,
    finish,
    finished,
    rows,
    wait_until,
)

from confoundry.errors import ConfoundryError
from confoundry.experiment.events import Update
from confoundry.experiment.store import lease
from confoundry.experiment.store.bucket import Bucket, Replica
from confoundry.experiment.store.folder import ResultsFolder
from confoundry.experiment.tracking.ports import free_port

CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@pytest.fixture(scope="module")
def variables():
    port = free_port()
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    values = CREDENTIALS | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in values.items():
            patch.setenv(name, value)
        boto3.client("s3").create_bucket(Bucket="results")
        yield values
    server.stop()


@pytest.fixture
def store(variables, tmp_path):
    return Bucket(f"s3://results/{tmp_path.name}")


def test_another_machine_gets_the_results_and_the_checkpoints(store, tmp_path):
    folder, trials = adopted(tmp_path, seeds=2)
    replica = Replica(store, folder)
    with replica.claimed(), replica.uploading():
        for trial in trials:
            folder.record(trial.id, update := Update(checkpoint=b"state"))
            replica.updated(trial, update)
        wait_until(lambda: f"trials/{trials[1].id}/checkpoint" in store.listing(), seconds=60)
        folder.record(trials[0].id, finished(files={"policy/weights": b"123"}))
    assert replica.error is None
    assert f"trials/{trials[0].id}/checkpoint" not in store.listing()
    other = ResultsFolder(tmp_path / "other")
    with other.claimed(), Replica(store, other).claimed():
        assert dict(other.contents()) == dict(folder.contents())


def test_a_retry_waits_for_a_dead_drivers_lease_to_lapse(store, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 2)
    dead, retry = (Replica(store, ResultsFolder(tmp_path / name)) for name in "ab")
    dead.lease.hold()
    notices = []
    with retry.claimed(notices.append):
        assert b"/b at " in store.read(".lease")
        with pytest.raises(ConfoundryError, match=r"Another run, from .*/b, is"):
            dead.lease.hold()
    assert "Waiting to see if it has died" in notices[0]


def test_a_living_drivers_lease_is_not_taken(store, tmp_path):
    first, second = (Replica(store, ResultsFolder(tmp_path / name)) for name in "ab")
    first.lease.hold()

    def renew(notice):
        first.lease.renewed_at -= lease.LEASE_SECONDS
        first.lease.hold()

    with pytest.raises(ConfoundryError, match=r"Another run, from .*/a, is"), second.claimed(renew):
        pass
    assert b"/a at " in store.read(".lease")


def test_an_outage_is_reported_and_does_not_stop_the_run(store, tmp_path):
    folder, (trial,) = adopted(tmp_path)
    replica = Replica(store, folder)
    with replica.claimed(), replica.uploading():
        store.bucket = boto3.resource("s3").Bucket("gone")
        folder.record(trial.id, finished())
    assert "NoSuchBucket" in replica.error
    assert folder.succeeded(trial.id)


def test_mistakes_are_explained(store, tmp_path):
    with pytest.raises(ConfoundryError, match="Write s3://BUCKET/FOLDER"):
        Bucket("s3://results")
    with pytest.raises(ConfoundryError, match=r"Cannot use s3://absent/x: .*NoSuchBucket"):
        Bucket("s3://absent/x").copy()
    store["thesis.tex"].put(Body=b"")
    replica = Replica(store, ResultsFolder(tmp_path))
    with pytest.raises(ConfoundryError, match="holds other files"), replica.claimed():
        pass


@pytest.mark.slow
def test_a_run_resumes_from_s3_after_its_disk_is_lost(store, variables, tmp_path):
    with Project(tmp_path).cleaning_up() as project:
        project.write(seeds=2)
        project.plant("hang-1-3")
        driver = project.start_run("--storage", store.url, **variables)
        project.wait_for("hang-1-3", driver)
        name = f"trials/{project.plan().trials[1].id}/checkpoint"
        wait_until(lambda: name in store.listing() and store.read(name).startswith(b"[3,"))
        driver.kill()
        finish(driver, -signal.SIGKILL)
        wait_until(lambda: not project.processes())
        shutil.rmtree(project.out)

        assert "1 already finished" in project.run("--storage", store.url, **variables)
        assert_whole(project, project.out)
        assert float(rows(project.out)[1]["resumed_from"]) == 3
        project.call("fetch", store.url, "--out", "fetched", **variables)
        assert_whole(project, tmp_path / "fetched")
