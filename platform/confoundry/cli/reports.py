"""Commands that show results. Each imports what it needs, so that `--help` stays quick."""

import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from confoundry.cli.experiments import ClusterOption
from confoundry.cli.progress import print_summary
from confoundry.cli.terminal import console
from confoundry.errors import ConfoundryError


def report(folder: Annotated[Path, typer.Argument(description="A results folder.")]) -> None:
    """Rebuild results.csv, table.tex and report.html, also while a sweep runs."""
    from confoundry.experiment.run.runner import build_report

    results, page = build_report(folder)
    print_summary(console, results)
    console.print(f"Report: {page.resolve()}")


def compare(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR DIR...", description="Results folders.")
    ],
    out: Annotated[Path, typer.Option(description="The folder for the report.")],
    apart: Annotated[
        bool,
        typer.Option("--apart", description="Pool nothing: name each method after its folder."),
    ] = False,
) -> None:
    """Make one report of several results folders. It refuses to pool what is not comparable."""
    from confoundry.experiment.store.comparison import write_comparison

    results, page = write_comparison(folders, out, apart)
    print_summary(console, results)
    console.print(f"Report: {page.resolve()}")


def ui(
    folder: Annotated[
        Path | None, typer.Argument(description="A results folder.", show_default="the latest")
    ] = None,
    port: Annotated[int, typer.Option(ge=1, le=65535, description="For MLflow.")] = 5000,
    cluster: ClusterOption = None,
    ray_port: Annotated[
        int, typer.Option(ge=1, le=65535, description="For Ray's dashboard.")
    ] = 8265,
    metrics_port: Annotated[
        int, typer.Option(ge=1, le=65535, description="For Prometheus.")
    ] = 8080,
) -> None:
    """Serve MLflow on loopback; or tunnel to a cluster's MLflow, Ray dashboard and metrics."""
    from confoundry.experiment.tracking.ports import check_port

    if folder is not None and cluster is not None:
        raise ConfoundryError("Give either a results folder or --cluster, not both.")
    check_port(port)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit())  # So that the server ends with us.
    with suppress(KeyboardInterrupt):
        if cluster is None:
            _serve(folder, port)
        else:
            _tunnel(cluster, port, ray_port, metrics_port)


def _serve(folder: Path | None, port: int) -> None:
    from confoundry.experiment.tracking import ui

    found = ui.find_folder(folder)
    with tempfile.TemporaryFile("w+") as log:
        ui.ensure_store(found)
        with ui.serving(found, port, log) as server:
            if ui.wait_until_listening(server, port):
                console.print(f"MLflow for {found}, until Ctrl-C:\n{ui.page_url(port)}")
            server.wait()
        log.seek(0)
        last_words = log.read().strip().rpartition("\n")[2]
    raise ConfoundryError(f"MLflow's server ended. Its last words: {last_words}")


def _tunnel(cluster: Path, port: int, ray_port: int, metrics_port: int) -> None:
    from confoundry.experiment.cluster.tunnel import tunnel
    from confoundry.experiment.tracking import ports
    from confoundry.experiment.tracking.ui import page_url

    ports.check_port(ray_port, "--ray-port")
    ports.check_port(metrics_port, "--metrics-port")
    remote = (ports.MLFLOW_PORT, ports.DASHBOARD_PORT, ports.METRICS_PORT)
    with tunnel(cluster, dict(zip((port, ray_port, metrics_port), remote, strict=True))) as ssh:
        here = f"http://{ports.HOST}"
        console.print(f"MLflow:         {page_url(port)}")
        console.print(f"Ray dashboard:  {here}:{ray_port}  (token: `ray get-auth-token`)")
        console.print(f"Metrics:        {here}:{metrics_port}/metrics  (Ctrl-C stops these)")
        ssh.wait()
    raise ConfoundryError("The connection to the head dropped. Run this again once it is up.")
