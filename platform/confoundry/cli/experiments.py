"""Commands for experiments. Each imports what it needs, so that `--help` stays quick."""

import json
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from confoundry.cli.progress import ProgressDisplay, print_summary, print_warnings
from confoundry.cli.terminal import console, errors

if TYPE_CHECKING:
    from confoundry.experiment.run.runner import Outcome
    from confoundry.experiment.spec.plan import Experiment

ExperimentArgument = Annotated[
    str,
    typer.Argument(description="A YAML file, or a shipped experiment's name.", show_default=False),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", description="Override a dotted key. Repeatable."),
]
OutOption = Annotated[
    Path | None, typer.Option(description="The results folder.", show_default="results/NAME")
]
StorageOption = Annotated[
    str | None,
    typer.Option(metavar="s3://BUCKET/FOLDER", description="Keep a copy here, and resume from it."),
]
ClusterOption = Annotated[
    Path | None, typer.Option(metavar="FILE", description="The file that `ray up` was given.")
]


def run(
    experiment: ExperimentArgument,
    out: OutOption = None,
    overrides: SetOption = None,
    storage: StorageOption = None,
    cpus: Annotated[
        int | None, typer.Option(ge=1, description="CPUs for a local Ray.", show_default="all")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", description="Validate the file, and stop.")
    ] = False,
    dashboard: Annotated[
        bool,
        typer.Option("--dashboard", description="Serve Ray's dashboard and the gauges meanwhile."),
    ] = False,
) -> None:
    """Run an experiment on Ray Tune. The same command again resumes it."""
    from confoundry.experiment.spec.plan import load_experiment

    planned = load_experiment(experiment, overrides or ())
    if check:
        console.print(f"{planned.path} is valid: {len(planned.trials)} trials.")
        return
    conclude(run_with_display(planned, out, cpus, storage, dashboard))


def run_with_display(
    planned: Experiment,
    out: Path | None,
    cpus: int | None,
    storage: str | None,
    dashboard: bool = False,
) -> Outcome:
    """`run_experiment` with a progress display, and a summary at the end."""
    from confoundry.experiment.run.runner import run_experiment

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # It stops us as Ctrl-C does.
    display = ProgressDisplay(console)
    try:
        with display.bar:
            outcome = run_experiment(
                planned, out, cpus=cpus, listener=display, storage=storage, dashboard=dashboard
            )
    except KeyboardInterrupt:
        errors.print("Stopped. Finished trials are kept; the same command resumes.")
        sys.exit(130)
    print_summary(console, outcome.results)
    return outcome


def conclude(outcome: Outcome) -> None:
    """Say where the results are, and exit with status 1 if a trial failed."""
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


def list_names() -> None:
    """List the environments, the methods and the shipped experiments."""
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
