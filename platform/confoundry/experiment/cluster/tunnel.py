"""Reaching a head node's loopback ports over SSH, as its cluster file says to."""

import io
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from confoundry.errors import ConfoundryError
from confoundry.experiment.spec.document import read_document
from confoundry.experiment.tracking.ports import HOST

READY = "confoundry-tunnel-ready"


@contextmanager
def tunnel(cluster_file: Path, ports: Mapping[int, int]) -> Iterator[subprocess.Popen]:
    """Forward each local port to the head's. Yields ssh, which ends if the connection drops."""
    forwards = [f"-L{HOST}:{local}:{HOST}:{remote}" for local, remote in ports.items()]
    # `cat` ends when we do, however we do, and takes ssh with it.
    command = ["ssh", *forwards, *ssh_arguments(cluster_file), f"echo {READY}; cat"]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryFile("w+") as complaints,
        subprocess.Popen(command, stderr=complaints, **pipes) as ssh,
    ):
        try:
            if not any(READY in line for line in ssh.stdout or ()):
                complaints.seek(0)
                raise ConfoundryError(
                    f"Cannot reach the head of {cluster_file}: {complaints.read().strip()} "
                    f"Start it with `ray up {cluster_file}`, and check the file's 'auth'."
                )
            yield ssh
        finally:
            ssh.terminate()


def ssh_arguments(cluster_file: Path) -> list[str]:
    """ssh's options and destination for the head of a `ray up` file."""
    config = read_document(cluster_file).values
    provider, auth = config.get("provider"), config.get("auth")
    if not (isinstance(provider, dict) and isinstance(auth, dict) and "ssh_user" in auth):
        raise ConfoundryError(
            f"{cluster_file} is not a cluster file: it needs 'provider' and 'auth.ssh_user'. "
            "Name the file that you gave to `ray up`."
        )
    options = {
        "ExitOnForwardFailure": "yes",
        "ConnectTimeout": "20",
        "ServerAliveInterval": "15",
        "ControlPath": "none",
        "StrictHostKeyChecking": "accept-new",
    }
    if "head_ip" in provider:
        host = provider.get("external_head_ip") or provider["head_ip"]
    else:
        host, auth = _ask_the_cloud(cluster_file, config)
        # A cloud hands the same address to one new machine after another.
        options["UserKnownHostsFile"] = os.devnull
    if "ssh_proxy_command" in auth:
        options["ProxyCommand"] = auth["ssh_proxy_command"]
    arguments = [f"-o{name}={value}" for name, value in options.items()]
    if "ssh_private_key" in auth:
        arguments += ["-oIdentitiesOnly=yes", "-i", str(Path(auth["ssh_private_key"]).expanduser())]
    return [*arguments, "-T", "-l", str(auth["ssh_user"]), "--", str(host)]


def _ask_the_cloud(cluster_file: Path, config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The head's address, and `auth` with the key that `ray up` made."""
    from ray.autoscaler import sdk

    try:
        with redirect_stdout(io.StringIO()):
            # In this order, since the second call creates what a cluster that is not up lacks.
            return sdk.get_head_node_ip(str(cluster_file)), sdk.bootstrap_config(config)["auth"]
    except Exception as error:
        raise ConfoundryError(
            f"Cannot find the head of {cluster_file}: {error}. Check your cloud credentials, and "
            f"start it with `ray up {cluster_file}`."
        ) from error
