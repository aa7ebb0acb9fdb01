"""Commands for experiments. Each imports what it needs, so that `--help` stays quick."""

import json
from pathlib import Path
from typing import Annotated

import typer

from confoundry.cli.terminal import console, errors

ExperimentArgument = Annotated[
    str, typer.Argument(help="A YAML file, or a shipped experiment's name.", show_default=False)
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a dotted key. Repeatable."),
]


def run(
    experiment: ExperimentArgument,
    out: Annotated[
        Path | None, typer.Option(help="The results folder.", show_default="results/NAME")
    ] = None,
    overrides: SetOption = None,
    cpus: Annotated[
        int | None, typer.Option(min=1, help="CPUs for a local Ray.", show_default="all")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Validate the file, and stop.")] = False,
) -> None:
    """Run an experiment on Ray Tune. The same command again resumes it."""
    from confoundry.experiment.plan import load_experiment

    planned = load_experiment(experiment, overrides or ())
    if check:
        console.print(f"{planned.path} is valid: {len(planned.trials)} trials.")
        return
    from confoundry.cli.progress import ProgressDisplay, print_summary
    from confoundry.experiment.runner import run_experiment

    display = ProgressDisplay(console)
    try:
        with display.bar:
            outcome = run_experiment(planned, out, cpus=cpus, listener=display)
    except KeyboardInterrupt:
        errors.print("Stopped. Finished trials are kept; the same command resumes.")
        raise typer.Exit(130) from None
    print_summary(console, outcome.results)
    if outcome.tracking_error is not None:
        errors.print(
            f"MLflow is not up to date: {outcome.tracking_error}\n"
            "The results are safe, and the same command sends them later.",
            style="yellow",
        )
    console.print(f"Results: {outcome.folder.resolve() / 'results.csv'}")
    console.print(f"Report:  {outcome.report.resolve()}")
    if failed := len(outcome.results.failed):
        errors.print(f"{failed} trials failed. The same command tries them again.", style="red")
        raise typer.Exit(1)


def report(folder: Annotated[Path, typer.Argument(help="A results folder.")]) -> None:
    """Rebuild results.csv and report.html, also while a sweep runs."""
    from confoundry.cli.progress import print_summary
    from confoundry.experiment.runner import build_report

    results, page = build_report(folder)
    print_summary(console, results)
    console.print(f"Report: {page.resolve()}")


def ui(
    folder: Annotated[
        Path | None, typer.Argument(help="A results folder.", show_default="the latest")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
) -> None:
    """Serve MLflow on loopback."""
    from confoundry.experiment.ui import HOST, check_port, find_store, serve

    store = find_store(folder)
    check_port(port)
    console.print(f"MLflow for {store}: http://{HOST}:{port}  (Ctrl-C stops it)")
    serve(store, port)


def list_names() -> None:
    """List the environments, the methods and the shipped experiments."""
    from rich.table import Table

    from confoundry.envs.catalog import ENVIRONMENTS
    from confoundry.experiment.catalog import METHODS
    from confoundry.experiment.plan import shipped_experiments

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
    from confoundry.experiment.schema import experiment_schema

    print(json.dumps(experiment_schema(), indent=1))
