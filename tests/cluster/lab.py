"""A laptop, a head and two workers on one machine. It needs root, sshd, rsync and iproute2."""

import json
import os
import shutil
import site
import subprocess
import venv
from pathlib import Path

import psutil
from ruamel.yaml import YAML
from tests.experiment.runs import Project

REPOSITORY = Path(__file__).parents[2]
HEAD, WORKERS = 2, (3, 4)
PROGRAMS = ("/usr/sbin/sshd", "ssh", "rsync", "ip", "nsenter", "curl", "prometheus")
AVAILABLE = os.geteuid() == 0 and all(map(shutil.which, PROGRAMS))
TEMPORARY = {"TMPDIR": "/run/tmp", "RAY_TMPDIR": "/run/tmp"}
NODE_VARIABLES = TEMPORARY | {
    "RAY_worker_niceness": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "MPLCONFIGDIR": str(Path.home() / ".cache" / "matplotlib"),
    # There is no network, so the dependencies are borrowed. Confoundry itself is installed.
    "PIP_NO_INDEX": "1",
    "PIP_NO_DEPS": "1",
    "PIP_NO_BUILD_ISOLATION": "0",
}


class Lab(Project):
    """Commands run on the laptop."""

    def __init__(self, root: Path):
        super().__init__(root)
        self.counting["faults"] = "/run/faults"
        self.variables |= TEMPORARY
        for node in (HEAD, *WORKERS):
            self._prepare(root / f"node{node}")
        namespaces = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
        script = ["bash", Path(__file__).with_name("lab.sh"), root]
        self.holder = subprocess.Popen([*namespaces, *script], stdout=subprocess.PIPE, text=True)
        assert self.holder.stdout.readline() == "ready\n"
        first = psutil.Process(self.holder.pid).children()[0]
        self.launcher = ("nsenter", f"--target={first.pid}", "--net", "--pid", "--mount")
        self.launcher += ("env", f"--chdir={root}")
        self.cluster = ("--cluster", self._write_cluster_file())
        self.head_store = root / f"node{HEAD}" / "confoundry" / "mlflow"

    def _prepare(self, home: Path):
        environment = home / "confoundry" / "venv"
        venv.create(environment, symlinks=True, with_pip=True)
        packages = next(environment.glob("lib/*/site-packages"))
        (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
        ray = environment / "bin" / "ray"
        ray.write_text('#!/bin/sh\nexec python -m ray.scripts.scripts "$@"\n')
        ray.chmod(0o755)
        exports = [f"export {name}='{value}'\n" for name, value in NODE_VARIABLES.items()]
        (home / ".bashrc").write_text("".join(exports))

    def _write_cluster_file(self) -> Path:
        """cluster/machines.yaml, filled in, with small nodes and no trials on the head."""
        config = YAML(typ="safe").load(REPOSITORY / "cluster" / "machines.yaml")
        addresses = {"head_ip": f"10.77.0.{HEAD}", "worker_ips": [f"10.77.0.{w}" for w in WORKERS]}
        config["provider"] |= addresses
        config["auth"] = {"ssh_user": "ray", "ssh_private_key": str(self.root / "key")}
        config["file_mounts"] = {k: str(REPOSITORY / v) for k, v in config["file_mounts"].items()}
        for key, cpus in (("head_start_ray_commands", 0), ("worker_start_ray_commands", 2)):
            config[key][1] += f" --num-cpus={cpus} --object-store-memory=200000000"
        (self.root / "cluster.yaml").write_text(json.dumps(config))
        return self.root / "cluster.yaml"

    def close(self):
        self.holder.kill()
        self.holder.communicate()

    def power_off(self, node: int):
        pid = (self.root / f"node{node}.pid").read_text().strip()
        self.call("link", "set", f"wire{node}", "down", program="ip")
        self.call("-c", f"kill -9 {pid}", program="sh")

    def programs_on(self, node: int) -> set[str]:
        """What runs there, besides what the machine booted with."""
        login = ["-i", "key", "-oStrictHostKeyChecking=no", "-q", f"ray@10.77.0.{node}"]
        lines = self.call(*login, "ps -eo stat=,comm=", program="ssh").splitlines()
        names = {line.split(maxsplit=1)[1] for line in lines if not line.startswith("Z")}
        return names - {"bash", "sshd", "sshd-session", "ps"}

    def get(self, url: str, *options: str, token: bool = False) -> tuple[int, str]:
        """The status, which is 0 if nothing listens, and the body."""
        if token:
            secret = (self.root / "home" / ".ray" / "auth_token").read_text().strip()
            (self.root / "header").write_text(f"Authorization: Bearer {secret}")
            options += ("--header", "@header")
        command = ["--silent", "--max-time", "60", "--write-out", "\n%{http_code}", *options, url]
        body, _, status = self.start(*command, program="curl").communicate()[0].rpartition("\n")
        return int(status), body
