"""Whether this machine, or each node of a cluster, can run experiments; and if not, the fix."""

import inspect
import json
import shlex
from importlib.metadata import metadata, requires
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from confoundry import __version__
from confoundry.errors import ConfoundryError
from confoundry.experiment.cluster import node_checks
from confoundry.experiment.cluster.connection import Connection
from confoundry.experiment.cluster.jobs import job_id, wait_for_end
from confoundry.experiment.tracking.mirror import without_password

OK, WARNING, PROBLEM = "ok", "warning", "problem"
REINSTALL = "Install again from this checkout: `make install`, or on a cluster `ray up`."


class Finding(NamedTuple):
    """One check on one node. A `problem` stops experiments; a `warning` limits some."""

    node: str
    check: str
    status: str
    detail: str
    fix: str = ""


class Check(NamedTuple):
    """A `program` that prints a line if all is well, and how bad its failure is."""

    program: str
    severity: str
    fix: str


VERSIONS = """
import json, platform, re
from importlib.metadata import distributions
found = [(one.metadata["Name"] or "", one.version) for one in distributions()]
versions = {re.sub("[-_.]+", "-", name).lower(): number for name, number in reversed(found)}
print(json.dumps(versions | {"python": platform.python_version()}))
"""
QUICK = {
    "compiler": Check(
        """
import os, subprocess, sys, sysconfig
compiler = os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
command = [compiler, "-E", "-xc++", "-I" + sysconfig.get_path("include"), "-"]
try:
    subprocess.run(command, input=b"#include <Python.h>", capture_output=True, check=True)
except OSError:
    sys.exit("there is no " + compiler)
except subprocess.CalledProcessError:
    sys.exit(compiler + " cannot read Python.h")
print(compiler)
""",
        WARNING,
        "Install g++ and Python's headers. Without them, PPO runs at half its speed.",
    )
}
THOROUGH = {
    "MuJoCo": Check(
        """
import mujoco
model = mujoco.MjModel.from_xml_string("<mujoco/>")
mujoco.mj_step(model, mujoco.MjData(model))
print(mujoco.__version__)
""",
        PROBLEM,
        REINSTALL,
    ),
    "RecSim": Check(
        "import gin; from importlib.metadata import version; print(version('recsim'))",
        WARNING,
        "Only for Google's RecSim: pip install '.[recsim]', then pip install --no-deps recsim.",
    ),
    "PyBullet": Check(
        "import pybullet; print('installed')",
        WARNING,
        "Only for Assistive Gym itself: pip install '.[assistive-gym]'.",
    ),
    "GPU": Check(
        """
import shutil
if shutil.which("nvidia-smi"):
    import torch
    torch.ones(1, device="cuda").sum().item()
    print(torch.cuda.get_device_name())
else:
    print("none, and only `device: cuda` needs one")
""",
        WARNING,
        "Install torch's CUDA build, and a driver new enough for it.",
    ),
}
ON_THE_HEAD = {
    "MLflow": Check(
        """
import os, requests, sys
server = os.environ.get("MLFLOW_TRACKING_URI", "")
if server.startswith("http"):
    try:
        requests.get(server.rstrip("/") + "/health", timeout=20).raise_for_status()
    except requests.RequestException as error:
        sys.exit(f"{server} gives {getattr(error.response, 'status_code', 'no answer')}")
print(server or "a store in each results folder")
""",
        WARNING,
        "Start that server, or unset MLFLOW_TRACKING_URI. Results are kept either way.",
    ),
}
DISK = """
import os, shutil, sys, tempfile
folder = os.path.expanduser({folder!r})
tempfile.TemporaryFile(dir=folder).close()
free = shutil.disk_usage(folder).free / 1e9
(print if free > 1 else sys.exit)(f"{{free:.1f}} GB free in {{os.path.abspath(folder)}}")
"""
BUCKET = """
import secrets, sys
from confoundry import ConfoundryError
from confoundry.experiment.store.bucket import Bucket
try:
    bucket = Bucket({url!r})
    bucket.listing()
    with bucket.explaining():
        probe = bucket[".doctor-" + secrets.token_hex(4)]
        probe.put(Body=b"", IfNoneMatch="*")
        probe.delete()
except ConfoundryError as error:
    sys.exit(str(error))
print(bucket.url)
"""


def examine(cluster: Connection | None, storage: str | None = None) -> list[Finding]:
    """Every check, on this machine or on each node that is up. `storage` is an s3:// URL."""
    disk = DISK.format(folder="." if cluster is None else "~")
    on_the_head = ON_THE_HEAD | {"disk": Check(disk, PROBLEM, "Make room, or run elsewhere.")}
    if storage is not None:
        fix = "On AWS, also name the bucket when you deploy cluster/aws-role.yaml."
        on_the_head["storage"] = Check(BUCKET.format(url=storage), PROBLEM, fix)
    return _run(cluster, QUICK | THOROUGH, on_the_head)


def check_before_submitting(cluster: Connection) -> list[Finding]:
    """The versions and the compiler, on each node. Raises on a problem, and returns warnings."""
    findings = _run(cluster, QUICK, {})
    for finding in findings:
        if finding.status == PROBLEM:
            raise ConfoundryError(f"{finding.node}: {finding.detail}. {finding.fix}")
    # A job brings its own Confoundry.
    return [one for one in findings if one.status == WARNING and one.check != "Confoundry"]


def judge_versions(node: str, found: dict[str, str]) -> list[Finding]:
    """Hold a node's `found` versions, by package, to what this Confoundry requires."""
    python, own = metadata("confoundry")["Requires-Python"], found.get("confoundry", "none")
    needed = [one for one in map(Requirement, requires("confoundry") or ()) if not one.marker]
    wanted = {"python": SpecifierSet(python)}
    wanted |= {one.name.replace(".", "-").lower(): one.specifier for one in needed}
    faults = {
        name: f"{name} is {found.get(name, 'missing')}, and we need {allowed}"
        for name, allowed in wanted.items()
        if name not in found or not allowed.contains(found[name], prereleases=True)
    }

    def finding(check: str, fault: str | None, detail: str) -> Finding:
        if fault:
            return Finding(node, check, PROBLEM, fault, REINSTALL)
        return Finding(node, check, OK, detail)

    findings = [
        finding("Python", faults.pop("python", None), found["python"]),
        finding("Ray", faults.pop("ray", None), found.get("ray", "")),
        finding(
            "libraries", "; ".join(faults.values()), f"torch {found.get('torch')} and the rest"
        ),
    ]
    if own == __version__:
        return [*findings, Finding(node, "Confoundry", OK, own)]
    fix = f"`submit` ships {__version__} from here. For `run` on that node, install it there."
    return [*findings, Finding(node, "Confoundry", WARNING, own, fix)]


def _run(
    cluster: Connection | None, everywhere: dict[str, Check], on_the_head: dict[str, Check]
) -> list[Finding]:
    common = {"versions": VERSIONS} | {name: one.program for name, one in everywhere.items()}
    extra = {name: one.program for name, one in on_the_head.items()}
    if cluster is None:
        answers = {"this machine": node_checks.run_checks(common | extra)}
    else:
        answers = _ask_the_nodes(cluster, common, extra)
    findings, checks = [], everywhere | on_the_head
    for node, said in answers.items():
        if said is None or not said["versions"][0]:
            findings.append(Finding(node, "node", WARNING, "gave no answer", "See `ray status`."))
            continue
        findings += judge_versions(node, json.loads(said.pop("versions")[1]))
        for name, (passed, line) in said.items():
            status, fix = (OK, "") if passed else (checks[name].severity, checks[name].fix)
            findings.append(Finding(node, name, status, without_password(line), fix))
    return findings


def _ask_the_nodes(cluster: Connection, *programs: dict[str, str]) -> dict:
    command = ["exec", "python", "-c", inspect.getsource(node_checks), json.dumps(programs)]
    job = cluster.client.submit_job(entrypoint=shlex.join(command), submission_id=job_id("doctor"))
    wait_for_end(cluster, job)
    lines = cluster.client.get_job_logs(job).splitlines() or [""]
    cluster.client.delete_job(job)
    for line in lines:
        if line.startswith(node_checks.MARK):
            return json.loads(line.removeprefix(node_checks.MARK))
    raise ConfoundryError(f"The head could not run a job: {lines[-1]}")
