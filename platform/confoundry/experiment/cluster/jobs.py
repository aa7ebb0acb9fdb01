"""Submitting, listing, following and stopping experiments through Ray's Jobs API."""

import asyncio
import re
import secrets
import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from confoundry.errors import ConfoundryError, suggest
from confoundry.experiment.cluster.connection import Connection
from confoundry.experiment.run.provenance import COMMIT_VARIABLE

type JobDetails = Any
"""Ray's class of that name. Importing it here would hold up the answer to a mistake."""

FOLDER_KEY = "confoundry.folder"
RAYS_OWN_LINE = re.compile(r".*(Runtime env is setting up|Running entrypoint for job)")
# Long enough for the driver to close its MLflow runs and bring its copy on S3 up to date.
SECONDS_TO_STOP = 60


def submit(cluster: Connection, bundle: Path, folder: str, commit: str, storage: str | None) -> str:
    """Start the experiment in `bundle`, and return the job's id.

    Its results go to the head's `folder`, and to `storage` if given, with `commit` recorded.
    """
    variables = {COMMIT_VARIABLE: commit, "RAY_JOB_STOP_WAIT_TIME_S": str(SECONDS_TO_STOP)}
    return cluster.client.submit_job(
        entrypoint=python_command("confoundry.cli.job", folder, *filter(None, [storage])),
        submission_id=job_id(folder),
        runtime_env={"working_dir": str(bundle), "env_vars": variables},
        metadata={FOLDER_KEY: folder},
    )


def python_command(module: str, *arguments: str) -> str:
    """Ray gives it to a shell, which must not stay between a signal and Python."""
    return shlex.join(["exec", "python", "-m", module, *arguments])


def job_id(name: str) -> str:
    """A new id that starts with the letters and digits of `name`."""
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-') or 'job'}-{secrets.token_hex(3)}"


def list_jobs(cluster: Connection) -> list[JobDetails]:
    """Our experiments, the latest last."""
    ours = [job for job in cluster.client.list_jobs() if FOLDER_KEY in (job.metadata or {})]
    return sorted(ours, key=lambda job: job.start_time)


def find_job(cluster: Connection, name: str | None) -> JobDetails:
    """By its id; or the latest with that folder; or the latest of all."""
    jobs = list_jobs(cluster)
    if not jobs:
        raise ConfoundryError("The cluster has no jobs. Start one with `confoundry submit`.")
    for job in reversed(jobs):
        if name in (None, job.submission_id, job.metadata[FOLDER_KEY]):
            return job
    hint = suggest(str(name), [job.submission_id for job in jobs])
    raise ConfoundryError(f"There is no job '{name}'. {hint}")


def follow(cluster: Connection, job: str, show: Callable[[str], None]) -> JobDetails:
    """Show the job's output from its start, a line at a time, until it ends."""

    async def stream() -> None:
        unfinished = ""
        async for text in cluster.client.tail_job_logs(job):
            *lines, unfinished = (unfinished + text).split("\n")
            for line in lines:
                if not RAYS_OWN_LINE.match(line):
                    show(line)

    asyncio.run(stream())
    return wait_for_end(cluster, job)


def wait_for_end(cluster: Connection, job: str) -> JobDetails:
    """The job, once it has succeeded, failed or been stopped."""
    while not (details := cluster.client.get_job_info(job)).status.is_terminal():
        time.sleep(0.5)
    return details
