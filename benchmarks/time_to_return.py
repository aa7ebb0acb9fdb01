"""PPO's CPU time to a fixed return, beside Stable-Baselines3 and SBX.

python benchmarks/time_to_return.py --peer PYTHON_WITH_BOTH [--tasks Hopper-v5] [--seeds 0 1 2]

Each run is a fresh process on one core, and its start-up and compiling count. A return is the mean
of the last 20 training episodes. A peer runs with its defaults, and with RL Zoo's settings for the
task. The peer's Python needs sbx-rl and gymnasium[mujoco], and runs this same file.
"""

import argparse
import json
import os
import subprocess
import sys
from typing import NamedTuple


class Goal(NamedTuple):
    target: float
    equal_steps: int
    """Where the returns are compared."""
    zoo: dict
    """From hyperparams/ppo.yml of RL Baselines3 Zoo, which also normalises all three tasks."""


def zoo(**options) -> dict:
    wide = {"log_std_init": -2, "ortho_init": False, "net_arch": [256, 256]}
    return {"n_envs": 1, "n_steps": 512, "policy_kwargs": wide} | options


# fmt: off
GOALS = {
    "Hopper-v5": Goal(1000, 50_000, zoo(
        batch_size=32, gamma=0.999, learning_rate=9.80828e-5, ent_coef=0.00229519, n_epochs=5,
        gae_lambda=0.99, max_grad_norm=0.7, vf_coef=0.835671,
    )),
    "HalfCheetah-v5": Goal(300, 50_000, zoo(
        batch_size=64, gamma=0.98, learning_rate=2.0633e-5, ent_coef=0.000401762, n_epochs=20,
        gae_lambda=0.92, max_grad_norm=0.8, vf_coef=0.58096, clip_range=0.1,
    )),
    "Acrobot-v1": Goal(-100, 30_000, {
        "n_envs": 16, "n_steps": 256, "gae_lambda": 0.94, "n_epochs": 4,
    }),
}
# fmt: on
RUNS = ["confoundry", "sb3", "sb3-zoo", "sbx", "sbx-zoo"]
MOST_STEPS, EPISODES = 500_000, 20


class Stopwatch:
    """Ends the process once both figures are known. It gives the target up at `most_seconds`."""

    def __init__(self, goal: Goal, most_seconds: float) -> None:
        self.goal, self.most_seconds, self.found = goal, most_seconds, {}

    def __call__(self, steps: int, mean_return: float) -> None:
        seconds = sum(os.times()[:4])
        if mean_return >= self.goal.target and "seconds" not in self.found:
            self.found |= {"seconds": round(seconds, 1), "steps": steps}
        if steps >= self.goal.equal_steps:
            self.found.setdefault("return", round(mean_return))
        if "return" in self.found and ("seconds" in self.found or seconds > self.most_seconds):
            raise SystemExit


def confoundry_ppo(task: str, seed: int, watch: Stopwatch) -> None:
    from confoundry import Task, get_environment
    from confoundry.online.methods import Ppo

    def log(steps, curves):
        watch(steps, curves.get("return", -1e9))

    Ppo(steps=MOST_STEPS).learn(Task(get_environment(task), None, seed, log=log))


def peer_ppo(name: str, task: str, seed: int, watch: Stopwatch) -> None:
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    if name.startswith("sbx"):
        from flax.linen import relu
        from sbx import PPO
    else:
        from stable_baselines3 import PPO
        from torch.nn import ReLU as relu

    class Watch(BaseCallback):
        def _on_step(self) -> bool:
            return True

        def _on_rollout_end(self) -> None:
            if returns := [episode["r"] for episode in self.model.ep_info_buffer]:
                watch(self.num_timesteps, sum(returns) / len(returns))

    options = dict(GOALS[task].zoo) if name.endswith("zoo") else {}
    envs = make_vec_env(task, options.pop("n_envs", 1), seed)
    if options:
        envs = VecNormalize(envs, gamma=options.get("gamma", 0.99))
    if "policy_kwargs" in options:
        options["policy_kwargs"]["activation_fn"] = relu
    model = PPO("MlpPolicy", envs, seed=seed, device="cpu", **options)
    model._stats_window_size = EPISODES  # SBX has no argument for it.
    model.learn(MOST_STEPS, Watch())


def run_here(name: str, task: str, seed: int, most_seconds: float) -> None:
    # JAX has no setting that holds it to one thread.
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    watch = Stopwatch(GOALS[task], most_seconds)
    try:
        if name == "confoundry":
            confoundry_ppo(task, seed, watch)
        else:
            peer_ppo(name, task, seed, watch)
    finally:
        print(json.dumps(watch.found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=sys.executable)
    parser.add_argument("--tasks", nargs="+", choices=GOALS, default=list(GOALS))
    parser.add_argument("--only", nargs="+", choices=RUNS, default=RUNS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--most-seconds", type=float, default=150)
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        run_here(*options.child)
        return
    print("| Task | Run | Seed | CPU s to the target | Steps to it | Return at equal steps |")
    print("|---|---|--:|--:|--:|--:|")
    for task in options.tasks:
        for seed in options.seeds:
            for name in options.only:
                python = sys.executable if name == "confoundry" else options.peer
                job = json.dumps([name, task, seed, options.most_seconds])
                output = subprocess.check_output(
                    [python, __file__, "--child", job], env=os.environ | {"OMP_NUM_THREADS": "1"}
                )
                found = json.loads(output.splitlines()[-1])
                cells = (found.get(key, "-") for key in ("seconds", "steps", "return"))
                print(f"| {task} | {name} | {seed} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
