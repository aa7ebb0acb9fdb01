"""What a submitted job runs on the head, in the folder where Ray has unpacked its bundle."""

from pathlib import Path
from typing import Annotated

import typer

from confoundry.cli.experiments import run_with_display
from confoundry.cli.main import reporting_errors
from confoundry.cli.progress import print_warnings
from confoundry.cli.terminal import console
from confoundry.experiment.cluster.bundle import read_bundle
from confoundry.experiment.cluster.head import results_path


def run_job(folder: Annotated[str, typer.Option()], storage: str | None = None) -> None:
    """Run the bundle's experiment into the head's results `folder`."""
    with reporting_errors():
        outcome = run_with_display(read_bundle(Path.cwd()), results_path(folder), None, storage)
    print_warnings(console, outcome)
    raise typer.Exit(1 if len(outcome.results.failed) else 0)


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(run_job)
    app()
