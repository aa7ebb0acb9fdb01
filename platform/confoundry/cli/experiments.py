"""Commands for experiments. Each imports what it needs, so that `--help` stays quick."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from confoundry.cli.terminal import console, errors
from confoundry.errors import ConfoundryError

if TYPE_CHECKING:
    from confoundry.experiment.run.runner import Outcome
    from confoundry.experiment.spec.plan import Experiment

ExperimentArgument = Annotated[
    str, typer.Argument(help="A YAML file, or a shipped experiment's name.", show_default=False)
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a dotted key. Repeatable."),
]
OutOption = Annotated[
    Path | None, typer.Option(help="The results folder.", show_default="results/NAME")
]
StorageOption = Annotated[
    str | None,
    typer.Option(metavar="s3://BUCKET/FOLDER", help="Keep a copy here, and resume from it."),
]
ClusterOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The file that `ray up` was given.")
]


def run(
    experiment: ExperimentArgument,
    out: OutOption = None,
    overrides: SetOption = None,
    storage: StorageOption = None,
    cpus: Annotated[
        int | None, typer.Option(min=1, help="CPUs for a local Ray.", show_default="all")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Validate the file, and stop.")] = False,
) -> None:
    """Run an experiment on Ray Tune. The same command again resumes it."""
    from confoundry.experiment.spec.plan import load_experiment

    planned = load_experiment(experiment, overrides or ())
    if check:
        console.print(f"{planned.path} is valid: {len(planned.trials)} trials.")
        return
    conclude(run_with_display(planned, out, cpus, storage))


def run_with_display(
    planned: Experiment, out: Path | None, cpus: int | None, storage: str | None
) -> Outcome:
    from confoundry.cli.progress import ProgressDisplay, print_summary
    from confoundry.experiment.run.runner import run_experiment

    display = ProgressDisplay(console)
    try:
        with display.bar:
            outcome = run_experiment(planned, out, cpus=cpus, listener=display, storage=storage)
    except KeyboardInterrupt:
        errors.print("Stopped. Finished trials are kept; the same command resumes.")
        raise typer.Exit(130) from None
    print_summary(console, outcome.results)
    return outcome


def conclude(outcome: Outcome) -> None:
    from confoundry.cli.progress import print_warnings

    print_warnings(errors, outcome)
    console.print(f"Results: {outcome.folder.resolve() / 'results.csv'}")
    console.print(f"Report:  {outcome.report.resolve()}")
    if failed := len(outcome.results.failed):
        errors.print(
            f"{failed} of {outcome.results.planned} trials failed; each has an error.txt under "
            f"{outcome.folder / 'trials'}. Running the experiment again retries them.",
            style="red",
        )
        raise typer.Exit(1)


def report(folder: Annotated[Path, typer.Argument(help="A results folder.")]) -> None:
    """Rebuild results.csv and report.html, also while a sweep runs."""
    from confoundry.cli.progress import print_summary
    from confoundry.experiment.run.runner import build_report

    results, page = build_report(folder)
    print_summary(console, results)
    console.print(f"Report: {page.resolve()}")


def ui(
    folder: Annotated[
        Path | None, typer.Argument(help="A results folder.", show_default="the latest")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="For MLflow.")] = 5000,
    cluster: ClusterOption = None,
    ray_port: Annotated[int, typer.Option(min=1, max=65535, help="For Ray's dashboard.")] = 8265,
    metrics_port: Annotated[int, typer.Option(min=1, max=65535, help="For Prometheus.")] = 8080,
) -> None:
    """Serve MLflow on loopback; or tunnel to a cluster's MLflow, Ray dashboard and metrics."""
    from confoundry.experiment.tracking.ui import (
        HOST,
        MLFLOW_PORT,
        check_port,
        find_folder,
        page_url,
        serve,
    )

    check_port(port)
    if cluster is None:
        found = find_folder(folder)
        serve(found, port, lambda url: console.print(f"MLflow for {found}, until Ctrl-C:\n{url}"))
    if folder is not None:
        raise ConfoundryError("Give either a results folder or --cluster, not both.")
    from confoundry.experiment.cluster.tunnel import DASHBOARD_PORT, METRICS_PORT, tunnel

    check_port(ray_port, "--ray-port")
    check_port(metrics_port, "--metrics-port")
    ports = {port: MLFLOW_PORT, ray_port: DASHBOARD_PORT, metrics_port: METRICS_PORT}
    with tunnel(cluster, ports) as ssh:
        console.print(f"MLflow:         {page_url(port)}")
        console.print(
            f"Ray dashboard:  http://{HOST}:{ray_port}  (its token: `ray get-auth-token`)"
        )
        console.print(f"Metrics:        http://{HOST}:{metrics_port}/metrics  (Ctrl-C stops these)")
        ssh.wait()
    raise ConfoundryError("The connection to the head dropped. Run this again once it is up.")


def list_names() -> None:
    """List the environments, the methods and the shipped experiments."""
    from rich.table import Table

    from confoundry.envs.catalog import ENVIRONMENTS
    from confoundry.experiment.spec.catalog import METHODS
    from confoundry.experiment.spec.plan import shipped_experiments

    for registry in (ENVIRONMENTS, METHODS):
        table = Table(f"{registry.kind.title()}s", "", box=None)
        table.columns[0].no_wrap = True
        for name in registry.targets():
            summary = (registry.load(name).__doc__ or "").partition("\n\n")[0]
            table.add_row(name, " ".join(summary.split()))
        console.print(table, "", soft_wrap=False)
    console.print(f"Experiments: {', '.join(shipped_experiments())}", soft_wrap=False)


def schema() -> None:
    """Print the experiment file's JSON Schema, for editors."""
    from confoundry.experiment.spec.schema import experiment_schema

    print(json.dumps(experiment_schema(), indent=1))
