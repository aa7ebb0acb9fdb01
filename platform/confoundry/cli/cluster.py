"""Commands for a Ray cluster. Each imports what it needs, so that `--help` stays quick."""

import itertools
import shlex
import tempfile
import time
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from confoundry.cli.experiments import (
    ClusterOption,
    ExperimentArgument,
    OutOption,
    SetOption,
    StorageOption,
    conclude,
)
from confoundry.cli.progress import print_summary
from confoundry.cli.terminal import console, errors

if TYPE_CHECKING:
    from confoundry.experiment.cluster.connection import Connection
    from confoundry.experiment.cluster.jobs import JobDetails

AddressOption = Annotated[
    str | None, typer.Option(metavar="URL", description="A Ray dashboard, in place of --cluster.")
]
JobArgument = Annotated[
    str | None,
    typer.Argument(description="A job's id, or its results' name.", show_default="the latest"),
]
jobs_app = typer.Typer(
    description="List, follow and stop submitted experiments.", no_args_is_help=True
)


def submit(
    experiment: ExperimentArgument,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    out: OutOption = None,
    overrides: SetOption = None,
    storage: StorageOption = None,
    include: Annotated[
        list[Path] | None, typer.Option(description="Another file or folder to ship. Repeatable.")
    ] = None,
    shared: Annotated[
        list[Path] | None,
        typer.Option(description="A path that every node has, so is not shipped. Repeatable."),
    ] = None,
    detach: Annotated[
        bool, typer.Option("--detach", description="Return once it is submitted.")
    ] = False,
) -> None:
    """Run an experiment on a Ray cluster, and bring its results home. Again, it resumes."""
    from confoundry.experiment.spec.plan import load_experiment

    planned = load_experiment(experiment, overrides or ())
    from confoundry.experiment.cluster import jobs
    from confoundry.experiment.cluster.bundle import write_bundle
    from confoundry.experiment.cluster.connection import connect
    from confoundry.experiment.cluster.doctor import check_before_submitting
    from confoundry.experiment.run.provenance import git_commit
    from confoundry.experiment.store.folder import ResultsFolder
    from confoundry.experiment.store.resuming import plan_resumption

    folder = ResultsFolder.named(out, planned.spec.name)
    # Now, rather than when the results come home.
    plan_resumption(folder, planned)
    name, where = folder.path.resolve().name, _flags(cluster, address)
    with connect(cluster, address) as connection:
        for found in check_before_submitting(connection):
            errors.print(f"{found.node}: {found.detail}. {found.fix}", style="yellow")
        with tempfile.TemporaryDirectory() as scratch:
            bundle = Path(scratch, "bundle.zip")
            write_bundle(planned, bundle, include or (), shared or ())
            megabytes = bundle.stat().st_size / 1e6
            job = jobs.submit(connection, bundle, name, git_commit(planned.path.parent), storage)
        console.print(f"Submitted {job} ({megabytes:.1f} MB).")
        if detach:
            console.print(f"Follow it:  confoundry jobs follow {job} {where}")
            console.print(f"Results:    confoundry fetch {shlex.quote(name)} {where}")
            return
        ended = _follow(connection, job, where)
        from confoundry.experiment.cluster.fetch import bring_home, copy_on_head

        with copy_on_head(connection, name) as copy:
            conclude(bring_home(copy, folder))
    raise typer.Exit(0 if ended.status == "SUCCEEDED" else 1)


def fetch(
    source: Annotated[
        str, typer.Argument(description="The results' name on the cluster, or s3://BUCKET/FOLDER.")
    ],
    cluster: ClusterOption = None,
    address: AddressOption = None,
    out: OutOption = None,
) -> None:
    """Bring results home from a cluster or from S3, also while they are being made."""
    from confoundry.experiment.cluster.connection import connect
    from confoundry.experiment.cluster.fetch import bring_home, copy_on_head
    from confoundry.experiment.store.folder import ResultsFolder

    folder = ResultsFolder.named(out, Path(source).name)
    if "://" in source:
        from confoundry.experiment.store.bucket import Bucket

        outcome = bring_home(Bucket(source).copy(), folder)
    else:
        with connect(cluster, address) as connection, copy_on_head(connection, source) as copy:
            outcome = bring_home(copy, folder)
    print_summary(console, outcome.results)
    conclude(outcome)


def doctor(
    cluster: ClusterOption = None,
    address: AddressOption = None,
    storage: Annotated[
        str | None,
        typer.Option(metavar="s3://BUCKET/FOLDER", description="Also try to write here."),
    ] = None,
) -> None:
    """Check this machine, or each node of a cluster, and say how to mend what is wrong."""
    from confoundry.experiment.cluster.connection import connect
    from confoundry.experiment.cluster.doctor import PROBLEM, WARNING, examine

    with connect(cluster, address) if cluster or address else nullcontext() as connection:
        findings = examine(connection, storage)
    for node, own in itertools.groupby(findings, lambda finding: finding.node):
        console.print(node, style="bold")
        for _, check, status, detail, fix in own:
            style = {PROBLEM: "red", WARNING: "yellow"}.get(status)
            console.print(f"  {status:<9}{check:<12}{detail}", style=style)
            if fix:
                console.print(f"{'':<23}{fix}")
    raise typer.Exit(1 if any(finding.status == PROBLEM for finding in findings) else 0)


@jobs_app.command("list")
def list_jobs(cluster: ClusterOption = None, address: AddressOption = None) -> None:
    """List the experiments submitted since the cluster started."""
    from confoundry.experiment.cluster import jobs
    from confoundry.experiment.cluster.connection import connect

    table = Table("job", "results", "status", "started", "took", box=None)
    table.columns[0].overflow = "fold"
    with connect(cluster, address) as connection:
        for job in jobs.list_jobs(connection):
            start, end = job.start_time / 1000, (job.end_time or 0) / 1000 or time.time()
            started = time.strftime("%Y-%m-%d %H:%M", time.localtime(start))
            folder, took = job.metadata[jobs.FOLDER_KEY], timedelta(seconds=round(end - start))
            table.add_row(job.submission_id, folder, job.status.lower(), started, str(took))
    console.print(table if table.rows else "The cluster has no jobs.")


@jobs_app.command()
def follow(
    job: JobArgument = None, cluster: ClusterOption = None, address: AddressOption = None
) -> None:
    """Show a job's progress until it ends."""
    from confoundry.experiment.cluster import jobs
    from confoundry.experiment.cluster.connection import connect

    where = _flags(cluster, address)
    with connect(cluster, address) as connection:
        ended = _follow(connection, jobs.find_job(connection, job).submission_id, where)
    name = shlex.quote(ended.metadata[jobs.FOLDER_KEY])
    console.print(f"Results: confoundry fetch {name} {where}")
    raise typer.Exit(0 if ended.status == "SUCCEEDED" else 1)


@jobs_app.command()
def stop(
    job: Annotated[str, typer.Argument(description="A job's id, or its results' name.")],
    cluster: ClusterOption = None,
    address: AddressOption = None,
) -> None:
    """Stop a job. Finished trials are kept, and the same `submit` resumes it."""
    from confoundry.experiment.cluster import jobs
    from confoundry.experiment.cluster.connection import connect

    with connect(cluster, address) as connection:
        connection.client.stop_job(found := jobs.find_job(connection, job).submission_id)
        console.print(f"{found}: {jobs.wait_for_end(connection, found).status.lower()}")


def _follow(connection: Connection, job: str, where: str) -> JobDetails:
    from confoundry.experiment.cluster import jobs

    try:
        ended = jobs.follow(connection, job, console.print)
    except KeyboardInterrupt:
        errors.print(f"The job goes on. To end it: confoundry jobs stop {job} {where}")
        raise typer.Exit(130) from None
    if ended.driver_exit_code == 2:
        raise typer.Exit(2)  # Its output has named the mistake.
    if ended.driver_exit_code not in (0, 1):
        status, reason = ended.status.lower(), str(ended.message).partition(", last available")[0]
        detail = f" ({reason})" if status == "failed" else ""
        errors.print(f"{job} {status}{detail}. The same `submit` resumes it.", style="red")
    return ended


def _flags(cluster: Path | None, address: str | None) -> str:
    return shlex.join(["--cluster", str(cluster)] if cluster else ["--address", str(address)])
