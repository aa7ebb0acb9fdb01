"""CPU seconds to clone a log to the same held-out error, beside `imitation` and d3rlpy.

    python benchmarks/cloning.py LOG --imitation PYTHON --d3rlpy PYTHON

Each peer runs under the Python of its own environment, on one thread, with its defaults and with
larger batches and a higher rate. Its clock stops while it is scored, and it stops at the first
check that is within 2% of our default fit's error. Our like of that is the shortest fit that gets
there. Imports do not count.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TOLERANCE = 1.02
EPOCHS = (1, 2, 3, 5, 8, 12, 20, 30, 45)
PEER_SECONDS = 20
STEPS_BETWEEN_CHECKS = 50
PEER_SETTINGS = {"defaults": None, "tuned": {"batch_size": 256, "rate": 3e-3}}


def imitation_learner(data, settings, seed):
    import gymnasium as gym
    import torch
    from imitation.algorithms import bc
    from imitation.data.types import Transitions
    from imitation.util import logger

    inputs, actions = data["inputs"], data["actions"]
    count = len(inputs)
    torch.manual_seed(seed)
    options = settings and {
        "batch_size": settings["batch_size"],
        "optimizer_kwargs": {"lr": settings["rate"]},
    }
    learner = bc.BC(
        observation_space=gym.spaces.Box(-np.inf, np.inf, inputs.shape[1:]),
        action_space=gym.spaces.Box(actions.min(0), actions.max(0)),
        demonstrations=Transitions(
            inputs, actions, np.full(count, {}), inputs, np.zeros(count, bool)
        ),
        rng=np.random.default_rng(seed),
        custom_logger=logger.configure(format_strs=[]),
        **options or {},
    )
    return (
        lambda: learner.train(n_batches=STEPS_BETWEEN_CHECKS, progress_bar=False),
        lambda held: learner.policy.predict(held, deterministic=True)[0],
    )


def d3rlpy_learner(data, settings, seed):
    import d3rlpy
    from d3rlpy import preprocessing

    d3rlpy.seed(seed)
    count = len(data["inputs"])
    last = np.arange(count) == count - 1
    dataset = d3rlpy.dataset.MDPDataset(data["inputs"], data["actions"], np.zeros(count), last)
    options = settings and {"batch_size": settings["batch_size"], "learning_rate": settings["rate"]}
    scalers = {
        "observation_scaler": preprocessing.StandardObservationScaler(
            mean=data["inputs"].mean(0), std=data["inputs"].std(0)
        ),
        "action_scaler": preprocessing.MinMaxActionScaler(
            minimum=data["actions"].min(0), maximum=data["actions"].max(0)
        ),
    }
    learner = d3rlpy.algos.BCConfig(**scalers, **options or {}).create()
    learner.build_with_dataset(dataset)

    def train():
        for _ in range(STEPS_BETWEEN_CHECKS):
            learner.update(dataset.sample_transition_batch(learner.batch_size))

    return train, learner.predict


def run_peer(name, path, setting, seed, target):
    data = dict(np.load(path))
    make = {"imitation": imitation_learner, "d3rlpy": d3rlpy_learner}[name]
    train, predict = make(data, PEER_SETTINGS[setting], int(seed))
    seconds, error = 0.0, np.inf
    while error > float(target) and seconds < PEER_SECONDS:
        started = time.process_time()
        train()
        seconds += time.process_time() - started
        error = float(np.mean((predict(data["held_inputs"]) - data["held_actions"]) ** 2))
    print(json.dumps({"seconds": seconds, "error": error}))


def run_ours(learn, held, seed, **options):
    from confoundry.imitation.estimators.bc import Bc

    started = time.process_time()
    policy = Bc(**options).fit(learn, seed)
    seconds = time.process_time() - started
    return seconds, np.mean((policy.predict(held) - held.actions) ** 2)


def main():
    import confoundry
    from confoundry.imitation.diagnostics.held_out import split_log

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log")
    parser.add_argument("--imitation")
    parser.add_argument("--d3rlpy")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    log = confoundry.load_demonstrations(arguments.log)
    run_ours(log, log, 0, epochs=1)  # Finishes the imports.
    print("| Seed | Learner | CPU seconds | Held-out error |\n|--:|---|--:|--:|")
    for seed in range(arguments.seeds):
        learn, held = split_log(log, 0.25, seed)
        seconds, error = run_ours(learn, held, seed)
        print(f"| {seed} | confoundry, defaults | {seconds:.2f} | {error:.4g} |", flush=True)
        target = error * TOLERANCE
        for epochs in EPOCHS:
            seconds, error = run_ours(learn, held, seed, epochs=epochs)
            if error <= target:
                print(f"| {seed} | confoundry, {epochs} epochs | {seconds:.2f} | {error:.4g} |")
                break
        arrays = {"inputs": learn.observations, "actions": learn.actions}
        arrays |= {"held_inputs": held.observations, "held_actions": held.actions}
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "split.npz"))
            np.savez(path, **{name: values.astype("f") for name, values in arrays.items()})
            for name in ("imitation", "d3rlpy"):
                for setting in PEER_SETTINGS if getattr(arguments, name) else ():
                    script = [getattr(arguments, name), Path(__file__).resolve(), "--peer", name]
                    command = [*script, path, setting, str(seed), str(target)]
                    variables = os.environ | {"OMP_NUM_THREADS": "1"}
                    printed = subprocess.check_output(command, env=variables, cwd=folder, text=True)
                    found = json.loads(printed.splitlines()[-1])
                    row = f"{name}, {setting} | {found['seconds']:.2f} | {found['error']:.4g}"
                    print(f"| {seed} | {row} |", flush=True)


if __name__ == "__main__":
    run_peer(*sys.argv[2:]) if sys.argv[1:2] == ["--peer"] else main()
