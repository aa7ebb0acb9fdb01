"""Time and peak memory of reading a log, in a fresh process for each format and size.

python benchmarks/readers.py [STEPS]...
"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from confoundry import Demonstrations, save_demonstrations

EPISODE_STEPS = FILES = 1000
# VmHWM, since ru_maxrss would start from this process's own peak.
READ = """
import re, sys, time, confoundry
confoundry.load_demonstrations(sys.argv[1])
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(f"{time.process_time():.1f} | {peak / 1024:.0f}")
"""
ARROW_ALONE = READ.replace(
    "confoundry.load_demonstrations(sys.argv[1])",
    "import glob, pyarrow.csv\n"
    "pyarrow.concat_tables(map(pyarrow.csv.read_csv, glob.glob(sys.argv[1] + '/*')))",
)


def measure(steps: int, folder: Path) -> None:
    rng = np.random.default_rng(0)
    lengths = np.full(steps // EPISODE_STEPS, EPISODE_STEPS)
    demos = Demonstrations(rng.normal(size=(steps, 6)), rng.normal(size=(steps, 2)), lengths)
    times = np.datetime64("2024-01-01T00:00:00") + np.arange(steps).astype("timedelta64[s]")
    logs = dict.fromkeys(("log.npz", "log.parquet", "minari-v0", "log.csv"), demos)
    for name, log in (logs | {"timestamps.csv": replace(demos, steps=times)}).items():
        save_demonstrations(log, folder / name)
        figures = subprocess.check_output([sys.executable, "-c", READ, folder / name], text=True)
        print(f"| {name} | {steps:,} | {figures.strip()} |", flush=True)
    (folder / "runs").mkdir()
    for index, episodes in enumerate(np.array_split(range(len(lengths)), min(FILES, len(lengths)))):
        save_demonstrations(demos.select(episodes), folder / "runs" / f"run_{index}.csv")
    for name, script in (("folder of CSVs", READ), ("the same by pyarrow alone", ARROW_ALONE)):
        figures = subprocess.check_output(
            [sys.executable, "-c", script, folder / "runs"], text=True
        )
        print(f"| {name} | {steps:,} | {figures.strip()} |", flush=True)


if __name__ == "__main__":
    print("| File | Steps | CPU seconds | Peak MB |\n|---|--:|--:|--:|")
    for count in map(int, sys.argv[1:] or (200_000, 2_000_000)):
        with tempfile.TemporaryDirectory() as scratch:
            measure(count, Path(scratch))
