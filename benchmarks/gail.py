"""`ppo-imitation` beside the `imitation` package's GAIL, on a log of Pendulum-v1.

python benchmarks/gail.py --peer PYTHON_WITH_IMITATION --sample imitation_pendulum.npz [--seeds 3]

The sample is the expert roll-outs in `imitation`'s test data. Each run is a fresh process on one
thread that stops when its last 20 training episodes average the target. CPU time includes imports.
"""

import argparse
import json
import os
import subprocess
import sys
import time

ENV, TARGET, MOST_STEPS = "Pendulum-v1", -300, 400_000
# What both sides share: Stable-Baselines3's tuned discount and rate for Pendulum.
GAMMA, RATE, BATCH, COPIES = 0.9, 1e-3, 2048, 8


def confoundry_imitation(sample: str, seed: int, report, **options) -> None:
    from confoundry import Task, get_environment, load_demonstrations
    from confoundry.online.methods import PpoImitation

    shared = {"gamma": GAMMA, "learning_rate": RATE, "batch_size": BATCH, "copies": COPIES}
    method = PpoImitation(steps=MOST_STEPS, decay=False, compile=False, **shared | options)
    task = Task(
        get_environment(ENV),
        load_demonstrations(sample),
        seed,
        log=lambda steps, curves: report(steps, curves["return"]),
    )
    method.learn(task)


def imitation_gail(sample: str, seed: int, report) -> None:
    """With the discriminator of the package's own GAIL example."""
    import numpy as np
    from imitation.algorithms.adversarial.gail import GAIL
    from imitation.data.types import Trajectory
    from imitation.rewards.reward_nets import BasicRewardNet
    from imitation.util.logger import configure
    from imitation.util.networks import RunningNorm
    from imitation.util.util import make_vec_env
    from stable_baselines3 import PPO

    with np.load(sample) as log:  # Not the package's loader, which unpickles.
        splits = log["indices"]
        observations = np.split(log["obs"], splits + np.arange(1, len(splits) + 1))
        episodes = zip(observations, np.split(log["acts"], splits), strict=True)
    envs = make_vec_env(ENV, rng=np.random.default_rng(seed), n_envs=COPIES)
    learner = PPO("MlpPolicy", envs, RATE, BATCH // COPIES, 128, gamma=GAMMA, seed=seed)
    trainer = GAIL(
        demonstrations=[Trajectory(*episode, None, True) for episode in episodes],
        demo_batch_size=1024,
        gen_replay_buffer_capacity=512,
        n_disc_updates_per_round=8,
        venv=envs,
        gen_algo=learner,
        reward_net=BasicRewardNet(
            envs.observation_space, envs.action_space, normalize_input_layer=RunningNorm
        ),
        custom_logger=configure(format_strs=[]),
    )

    def after_round(_: int) -> None:
        returns = [episode["r"] for episode in learner.ep_info_buffer][-20:]
        report(learner.num_timesteps, float(np.mean(returns)))

    trainer.train(MOST_STEPS, after_round)


RUNS = {
    "confoundry": confoundry_imitation,
    "confoundry-gail": lambda *arguments: confoundry_imitation(*arguments, divergence="gail"),
    "imitation": imitation_gail,
}


def run_here(name: str, sample: str, seed: int) -> None:
    def report(steps: int, mean_return: float) -> None:
        print(f"{steps:,} | {time.process_time():.1f} | {mean_return:.0f}")
        if mean_return >= TARGET:
            sys.exit()

    RUNS[name](sample, seed, report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=sys.executable)
    parser.add_argument("--sample", required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        run_here(options.child[0], options.sample, options.child[1])
        return
    print("| Run | Seed | Steps | CPU seconds | Return |\n|---|--:|--:|--:|--:|")
    for seed in range(options.seeds):
        for name in options.only:
            python = options.peer if name == "imitation" else sys.executable
            job = [
                python,
                __file__,
                "--sample",
                options.sample,
                "--child",
                json.dumps([name, seed]),
            ]
            quiet = os.environ | {"OMP_NUM_THREADS": "1", "TQDM_DISABLE": "1"}
            last = subprocess.check_output(job, env=quiet, text=True).splitlines()[-1]
            print(f"| {name} | {seed} | {last} |", flush=True)


if __name__ == "__main__":
    main()
