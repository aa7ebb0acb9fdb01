"""Bringing results home, from a cluster's head or from S3."""

import json
import math
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import requests

from confoundry.errors import ConfoundryError
from confoundry.experiment.cluster.bundle import PACKAGE
from confoundry.experiment.cluster.connection import Connection
from confoundry.experiment.cluster.head import OFFER_MARK
from confoundry.experiment.cluster.jobs import job_id, python_command
from confoundry.experiment.run.runner import Outcome, build_report
from confoundry.experiment.store.folder import CopiedFile, Copy, ResultsFolder
from confoundry.experiment.tracking.mirror import Mirror

SECONDS_TO_DOWNLOAD = 3600


def bring_home(copy: Copy, folder: ResultsFolder) -> Outcome:
    """Merge `copy` into `folder`, then rebuild the report and the folder's own MLflow store."""
    with folder.claimed():
        folder.absorb(copy)
        mirror = Mirror(folder.path, own_store=True)
        mirror.finish()
        results, report = build_report(folder.path)
        return Outcome(results, folder.path, report, mirror.wait())


@contextmanager
def copy_on_head(cluster: Connection, name: str) -> Iterator[Copy]:
    """The results named `name`, as they stand. It needs the Jobs API alone, not SSH."""
    job = cluster.client.submit_job(
        entrypoint=python_command("confoundry.experiment.cluster.head", "offer", name),
        submission_id=job_id(f"fetch {name}"),
        runtime_env={"py_modules": [str(PACKAGE)], "excludes": ["__pycache__"]},
    )
    with tempfile.TemporaryFile() as download:
        try:
            query = _wait_for_offer(cluster, job) | {"lines": -1, "timeout": SECONDS_TO_DOWNLOAD}
            url = f"{cluster.address}/api/v0/logs/file"
            with requests.get(
                url, query, headers=cluster.headers, stream=True, timeout=60
            ) as reply:
                reply.raise_for_status()
                download.writelines(reply.iter_content(2**20))
        finally:
            cluster.client.stop_job(job)
        try:
            with zipfile.ZipFile(download) as archive:
                yield {
                    n: CopiedFile(math.inf, partial(archive.read, n)) for n in archive.namelist()
                }
        except zipfile.BadZipFile as error:
            raise ConfoundryError(f"The download was damaged ({error}). Fetch again.") from error


def _wait_for_offer(cluster: Connection, job: str) -> dict:
    while True:
        details = cluster.client.get_job_info(job)
        output = "" if details.status == "PENDING" else cluster.client.get_job_logs(job)
        for line in output.splitlines():
            if line.startswith(OFFER_MARK):
                offer = json.loads(line.removeprefix(OFFER_MARK))
                if "error" in offer:
                    raise ConfoundryError(offer["error"])
                return offer
        if details.status.is_terminal():
            raise ConfoundryError(f"The head could not pack its results. {details.message}")
        time.sleep(0.5)
