"""The `confoundry` command."""

import sys
from pathlib import Path

import typer

from confoundry.cli import data, experiments, policies
from confoundry.cli.terminal import errors
from confoundry.errors import ConfoundryError

app = typer.Typer(
    help="Learn policies from demonstrations with hidden confounders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
PANELS = {
    "Experiments": [experiments.run, experiments.report, experiments.ui, experiments.schema],
    "Your own log": [data.inspect, policies.fit, data.predict, data.export, data.convert],
    "Environments": [policies.evaluate, policies.demos],
}
for panel, commands in PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.command("list", rich_help_panel="Environments")(experiments.list_names)


def main() -> None:
    # So that `module:name` finds the user's own files, as `python -m` would.
    sys.path.append(str(Path.cwd()))
    try:
        app()
    except ConfoundryError as error:
        errors.print(f"Error: {error}", style="red")
        sys.exit(2)
    except OSError as error:
        errors.print(f"Error: {error}. Nothing that was saved is lost.", style="red")
        sys.exit(2)
