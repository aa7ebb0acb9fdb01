"""Which code made a result, under the names that MLflow shows."""

import os
import platform
import subprocess
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from confoundry import __version__

LIBRARIES = ("torch", "ray", "gymnasium", "numpy", "mujoco", "mlflow")
COMMIT_VARIABLE = "CONFOUNDRY_COMMIT"
"""Set for a submitted job, whose files have left their repository."""


def provenance_of(source_folder: Path) -> dict[str, str]:
    """MLflow tags: the versions, and the commit of the experiment's own repository."""
    versions = {"confoundry": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in LIBRARIES}
    tags = {f"version.{name}": number for name, number in versions.items()}
    commit = git_commit(source_folder)
    return tags | ({"mlflow.source.git.commit": commit} if commit else {})


def git_commit(folder: Path) -> str:
    """The commit of the repository that holds `folder`; empty if none does."""
    if COMMIT_VARIABLE in os.environ:
        return os.environ[COMMIT_VARIABLE]
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "-C", str(folder), "rev-parse", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return ""
