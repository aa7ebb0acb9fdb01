"""The `confoundry` command."""

import io
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from confoundry.cli import cluster, data, experiments, fit, policies, reports
from confoundry.cli.terminal import errors
from confoundry.errors import ConfoundryError

app = typer.Typer(
    description="Learn policies from demonstrations with hidden confounders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
PANELS: dict[str, list[Any]] = {
    "Experiments": [
        experiments.run,
        reports.report,
        reports.compare,
        reports.ui,
        experiments.schema,
    ],
    "Cluster": [cluster.submit, cluster.fetch, cluster.doctor],
    "Your own log": [data.inspect, fit.fit, data.predict, data.export, data.convert],
    "Environments": [policies.evaluate, policies.demos],
}
for panel, commands in PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(cluster.jobs_app, name="jobs", rich_help_panel="Cluster")
app.command("list", rich_help_panel="Environments")(experiments.list_names)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """A user's mistake gets one message and status 2."""
    try:
        yield
    except ConfoundryError as error:
        errors.print(f"Error: {error}", style="red")
        sys.exit(2)
    except OSError as error:
        errors.print(f"Error: {error}.", style="red")
        sys.exit(2)


def main() -> None:
    """The entry point."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not stop a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    # So that `module:name` finds the user's own files, as `python -m` would.
    sys.path.append(str(Path.cwd()))
    with reporting_errors():
        if (system := platform.system()) not in ("Linux", "Darwin"):
            hint = "; use WSL 2" * (system == "Windows")
            raise ConfoundryError(f"Confoundry runs on Linux and macOS, not on {system}{hint}.")
        app()
