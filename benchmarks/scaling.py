"""`ppo-cts` on feeding with 2 and with 40 env runners, and what 40 real cores should give.

python benchmarks/scaling.py [--runners 2 --runners 40] [--options '{overlap: false}']
    [--backend assistive-gym]

The runners are real processes that share one of this machine's CPUs, and 40 need about 19 GB.
So the wall clock says nothing of a cluster, and the projection is made from CPU seconds: an
iteration takes the trial's own process plus its slowest runner. With `overlap`, that runner and the
thread that deals with the runners work beside the learner. The speed-up is over the first row's
work on one core, since many runners with few copies each do the same steps less efficiently.
"""

import json
import os
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import psutil
import typer
from ruamel.yaml import YAML

from confoundry import Learned, Task, run_experiment
from confoundry.online.methods import PpoCts
from confoundry.online.transitions import RewardCallback, Transitions

AT_SCALE = {"batch_size": 19_200, "overlap": True, "epochs": 2, "minibatch_size": 800}
# As in the middle of a long run: the gradient is compiled, and no iteration holds a validation.
EVEN_ITERATIONS = {"compile": True, "validation_share": 0.0, "probe_episodes": 0}


class Stopwatch(RewardCallback):
    """Reads every clock once an iteration, and passes the batch on."""

    def __init__(self, bonus: RewardCallback, runners: int) -> None:
        self.bonus, self.runners = bonus, runners
        self.clocks: list[list[float]] = []
        self.batch_sizes: set[int] = set()
        self.streams = 0
        self.processes: list[psutil.Process] = []

    def __call__(self, batch: Transitions) -> np.ndarray:
        if not self.processes:  # Once, since the search would count as the trial's own work.
            siblings = psutil.Process().parent().children()
            self.processes = [p for p in siblings if "FastEnvRunner" in " ".join(p.cmdline())]
            assert len(self.processes) == self.runners, f"{len(self.processes)} runners are alive."
        own = time.thread_time(), time.process_time()
        self.clocks.append([*own, *(sum(p.cpu_times()[:2]) for p in self.processes)])
        self.batch_sizes.add(len(batch))
        if len(self.clocks) == 1:
            # Each runner's share of the first batch opens with its first patient and action.
            firsts = range(0, len(batch), len(batch) // self.runners)
            self.streams = min(
                len({column[row].tobytes() for row in firsts})
                for column in (batch.observations, batch.actions)
            )
        return self.bonus(batch)


class Timed(PpoCts):
    def reward_callback(self, task: Task) -> Stopwatch:
        return Stopwatch(super().reward_callback(task), self.env_runners)

    def outputs(self, trained) -> Learned:
        watch = trained.callback
        # The first interval holds one-off costs, such as compiling.
        spent = np.diff(watch.clocks, axis=0)[1:]
        (batch_size,) = watch.batch_sizes
        metrics = {
            "batch": batch_size,
            "streams": watch.streams,
            "serial": spent[:, 1].mean(),
            "dealing": (spent[:, 1] - spent[:, 0]).mean(),
            "sampling": spent[:, 2:].sum(axis=1).mean(),
            "slowest": spent[:, 2:].max(axis=1).mean(),
        }
        return Learned(None, metrics)


def main(
    runners: Annotated[list[int], typer.Option()] = [2, 40],  # noqa: B006
    iterations: Annotated[int, typer.Option(min=4)] = 6,
    options: str = "{}",
    backend: str = "mujoco",
) -> None:
    os.chdir(Path(__file__).parent)
    print("| Runners | Batch | Distinct streams | Serial | Of it, dealing | All runners ", end="")
    print("| Slowest runner | Projected iteration | Projected speed-up |\n" + "|---" * 9 + "|")
    one_core = None
    for count in runners:
        method = {"name": "scaling:Timed", **EVEN_ITERATIONS, **AT_SCALE}
        method |= YAML(typ="safe").load(options)
        method |= {"steps": iterations * method["batch_size"]}
        method |= {"env_runners": count, "cpus_per_runner": 1 / count, "checkpoint_seconds": 1e6}
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "scaling.yaml")
            experiment = {"env": {"name": "feeding", "backend": backend}, "methods": [method]}
            experiment |= {"demos": {"episodes": 20}, "evaluation": {"episodes": 1}}
            file.write_text(json.dumps(experiment))
            (row,) = run_experiment(file, Path(folder, "out"), cpus=2).results.table.itertuples()
        if row.status != "ok":
            raise SystemExit(row.error)
        total, projected = row.serial + row.sampling, row.serial + row.slowest
        if method["overlap"]:
            projected = max(row.serial, row.dealing + row.slowest)
        one_core = one_core or total
        print(
            f"| {count} | {row.batch:,.0f} | {row.streams:.0f} | {row.serial:.2f} s "
            f"| {row.dealing:.2f} s | {row.sampling:.2f} s | {row.slowest:.2f} s "
            f"| {projected:.2f} s | {one_core / projected:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
