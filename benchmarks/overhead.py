"""What a sweep costs beyond its trials: `confoundry run` on trials that do nothing.

python benchmarks/overhead.py [--trials 1000]
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import ClassVar

import psutil
import typer

from confoundry import Learned, Method, Task


class Nothing(Method):
    uses_demonstrations: ClassVar[bool] = False

    def learn(self, task: Task) -> Learned:
        return Learned(None, {"score": task.seed % 7})


class Meter:
    """The CPU seconds of a process and of all that it starts, as last seen."""

    def __init__(self, pid: int) -> None:
        self.driver = psutil.Process(pid)
        self.seconds: dict[tuple[str, int], float] = {}

    def watch(self) -> None:
        with suppress(psutil.NoSuchProcess):
            while True:
                for process in [self.driver, *self.driver.children(recursive=True)]:
                    with suppress(psutil.Error):
                        self._note(process)
                time.sleep(0.25)

    def _note(self, process: psutil.Process) -> None:
        if command := " ".join(process.cmdline()):
            part = "MLflow" if "tracking.mirror" in command else "Ray and the trials"
            key = ("driver" if process == self.driver else part, process.pid)
            self.seconds[key] = sum(process.cpu_times()[:2])

    def by_part(self) -> Counter[str]:
        parts = Counter[str]()
        for (part, _), seconds in list(self.seconds.items()):
            parts[part] += seconds  # type: ignore[assignment]
        return parts


def main(trials: int = typer.Option(1000, ge=10)) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "overhead.yaml"), Path(folder, "out")
        file.write_text(f"{{env: ticket, methods: ['overhead:Nothing'], seeds: {trials}}}")
        command = [Path(sys.executable).with_name("confoundry"), "run", file, "--out", out]
        started, load = time.monotonic(), os.getloadavg()[0]
        run = subprocess.Popen(
            command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True
        )
        meter, memory = Meter(run.pid), {}
        threading.Thread(target=meter.watch, daemon=True).start()
        for line in run.stdout or ():
            if (ended := line.partition(f"/{trials} ")[0]).isdigit():
                if int(ended) == 1:
                    first_result, start_up = time.monotonic(), meter.by_part().total()
                if int(ended) in (trials // 10, trials // 2, trials):
                    memory[int(ended)] = meter.driver.memory_info().rss / 1e6
        if run.wait():
            raise SystemExit("The sweep failed.")
        finished, cpu = time.monotonic(), meter.by_part()
        with closing(sqlite3.connect(out / "mlflow.db")) as store:
            runs = store.execute("SELECT status, COUNT(*) FROM runs GROUP BY status").fetchall()
    print(f"{trials} trials; MLflow runs: {runs}; load {load:.1f}, then {os.getloadavg()[0]:.1f}")
    print(f"To the first result: {first_result - started:.1f} s, {start_up:.1f} CPU s")
    print(f"A trial, start-up and report included: {(finished - started) / trials:.3f} s,", end=" ")
    print(f"{cpu.total() / trials:.3f} CPU s")
    for part, seconds in cpu.most_common():
        print(f"  {part}: {seconds / trials:.3f} CPU s")
    print(
        "The driver's memory:", ", ".join(f"{mb:.0f} MB at trial {n}" for n, mb in memory.items())
    )


if __name__ == "__main__":
    typer.run(main)
