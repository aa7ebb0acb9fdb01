"""CPU time of a deployed policy: `act` on one observation, and `predict` on 20,000 rows.

python benchmarks/acting.py
"""

import resource
import subprocess
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from confoundry import Demonstrations, Policy, PolicySpec, save_demonstrations
from confoundry.policy.graph import PolicyGraph
from confoundry.policy.network import Networks

MEMBERS, CALLS = 4, 500
# Observations, actions, history and hidden width.
SHAPES = [(3, 1, 1, 64), (3, 1, 4, 64), (17, 6, 1, 128), (17, 6, 4, 128)]


def microseconds(policy: Policy, observation: object) -> float:
    call = partial(policy.act, observation)
    return 1e6 * min(timeit.repeat(call, timer=time.process_time, number=CALLS, repeat=9)) / CALLS


def predict_seconds(policy: Policy, log: Demonstrations) -> float:
    with tempfile.TemporaryDirectory() as folder:
        policy.save(Path(folder, "policy"))
        save_demonstrations(log, Path(folder, "log.csv"))
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = ["confoundry", "predict", "policy", "log.csv", "--out", "actions.csv"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    print("| Observations | History | Width | Array, µs | Dict, µs | predict, s |")
    rng = np.random.default_rng(0)
    for states, actions, history, width in SHAPES:
        log = Demonstrations(*(rng.normal(size=(20_000, n)) for n in (states, actions)), [20_000])
        networks = Networks([states * history, width, width, actions], MEMBERS, shortcut=True)
        spec = PolicySpec.from_log(log, history=history)
        policy = Policy(spec, PolicyGraph(networks)).with_support(log)
        row = log.observations[0]
        named = dict(zip(log.observation_names, row.tolist(), strict=True))
        times = " | ".join(f"{microseconds(policy, given):.0f}" for given in (row, named))
        print(f"| {states} | {history} | {width} | {times} | {predict_seconds(policy, log):.2f} |")
