"""What a submitted job runs on the head, in the folder where Ray has unpacked its bundle."""

import sys
from pathlib import Path

from confoundry.cli.experiments import run_with_display
from confoundry.cli.main import reporting_errors
from confoundry.cli.progress import print_warnings
from confoundry.cli.terminal import console
from confoundry.experiment.cluster.bundle import read_bundle
from confoundry.experiment.cluster.head import results_path


def run_job(folder: str, storage: str | None = None) -> int:
    """Run the bundle's experiment into the head's results `folder`. Returns the exit status."""
    with reporting_errors():
        outcome = run_with_display(read_bundle(Path.cwd()), results_path(folder), None, storage)
    print_warnings(console, outcome)
    return 1 if len(outcome.results.failed) else 0


if __name__ == "__main__":
    sys.exit(run_job(*sys.argv[1:]))
