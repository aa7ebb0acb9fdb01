"""Time and peak memory of each command and offline method, through each interface.

    python benchmarks/interfaces.py [--steps 20000 200000] [--methods bc auto] [--only fit]

Every figure is of a fresh process and its children, so start-up counts.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from confoundry.imitation.catalog import OFFLINE_METHODS

CLI = str(Path(sys.executable).with_name("confoundry"))
SYSTEM = ["--set", "system=3"]
PYTHON_FIT = "import confoundry as c; c.fit(c.load_demonstrations('log.npz'), {!r}, k=5)"


def measure(label, command, folder, status=0):
    def child_seconds():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    started, cpu_before, peak, cpu_seen = time.monotonic(), child_seconds(), 0, {}
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(command, cwd=folder, stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                # Ray's workers are not waited for, so the system's own total misses them.
                cpu_seen |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            time.sleep(0.05)
        output.seek(0)
        assert process.returncode == status, output.read()
    cpu = max(child_seconds() - cpu_before, sum(cpu_seen.values()))
    print(
        f"| {label} | {time.monotonic() - started:.1f} | {cpu:.1f} | {peak / 1e6:.0f} |", flush=True
    )


def commands(steps, methods):
    """Each measurement's group, label and command. Later ones use what earlier ones wrote."""
    episodes = str(steps // 500)
    yield (
        "",
        "demos",
        [CLI, "demos", "synthetic", *SYSTEM, "--episodes", episodes, "--out", "log.npz"],
    )
    yield "", "convert to CSV", [CLI, "convert", "log.npz", "--out", "log.csv"]
    yield "commands", "inspect", [CLI, "inspect", "log.csv"]
    for method in methods:
        fit = [CLI, "fit", "log.csv", "--method", method, "--k", "5", "--out", "policy", "--force"]
        yield "fit", f"fit {method}", fit
        yield "python", f"Python: fit {method}", [sys.executable, "-c", PYTHON_FIT.format(method)]
    yield "commands", "fit, k unknown", [CLI, "fit", "log.csv", "--out", "policy", "--force"]
    yield "commands", "predict", [CLI, "predict", "policy", "log.csv", "--out", "actions.csv"]
    evaluate = [CLI, "evaluate", "policy", "--env", "synthetic", *SYSTEM, "--episodes", episodes]
    yield "commands", "evaluate", evaluate
    yield "commands", "export to ONNX", [CLI, "export", "policy", "--onnx", "policy.onnx"]
    yield "sweep", f"run, {len(methods)} methods", [CLI, "run", "sweep.yaml"]
    yield "sweep", "report", [CLI, "report", "results/sweep"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--methods", nargs="+", default=list(OFFLINE_METHODS.built_in))
    groups = ["start", "commands", "fit", "python", "sweep"]
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    arguments = parser.parse_args()
    print("| Command | Seconds | CPU seconds | Peak MB |\n|---|--:|--:|--:|")
    if "start" in arguments.only:
        measure("--help", [CLI, "--help"], None)
        measure("a mistake in the YAML", [CLI, "run", "quickstart", "--set", "env.kk=1"], None, 2)
    for steps in arguments.steps:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "sweep.yaml").write_text(
                f"env: {{name: synthetic, system: 3}}\ndemos: {{episodes: {steps // 500}}}\n"
                f"methods: {arguments.methods}\n"
            )
            for group, label, command in commands(steps, arguments.methods):
                if not group or group in arguments.only:
                    measure(f"{label}, {steps:,} steps", command, folder)


if __name__ == "__main__":
    main()
