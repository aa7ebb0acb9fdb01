"""PPO at the paper's settings on HalfCheetah-v5, beside Stable-Baselines3 and stock RLlib.

python benchmarks/ppo.py --peer PYTHON_WITH_STABLE_BASELINES3 [--iterations 5] [--seeds 3]

Each run is a fresh process on one thread, timed in CPU seconds. The peer's Python needs
stable-baselines3 and gymnasium[mujoco], and runs this same file.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from itertools import pairwise

ENV, COPIES, BATCH, EPISODES = "HalfCheetah-v5", 16, 19_200, 10


def mean_return(act) -> float:
    import gymnasium as gym

    env, total = gym.make(ENV), 0.0
    for episode in range(EPISODES):
        observation, _ = env.reset(seed=10_000 + episode)
        for _ in range(env.spec.max_episode_steps):
            observation, reward, *_ = env.step(act(observation))
            total += float(reward)
    return total / EPISODES


def confoundry_ppo(iterations: int, seed: int, mark, **options):
    from confoundry import Task, get_environment
    from confoundry.online.methods import Ppo

    method = Ppo(preset="paper", steps=iterations * BATCH, copies=COPIES, **options)
    return method.learn(Task(get_environment(ENV), None, seed, log=mark)).policy.act


def stable_baselines3(iterations: int, seed: int, mark):
    """With VecNormalize, its counterpart of our scaling. It has no KL penalty."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    envs = VecNormalize(make_vec_env(ENV, COPIES, seed), gamma=0.95)
    model = PPO(
        "MlpPolicy",
        envs,
        learning_rate=5e-5,
        n_steps=BATCH // COPIES,
        batch_size=128,
        n_epochs=50,
        gamma=0.95,
        gae_lambda=1.0,
        clip_range=0.3,
        vf_coef=1.0,
        max_grad_norm=float("inf"),
        policy_kwargs={"net_arch": [100, 100]},
        seed=seed,
        device="cpu",
    )
    for _ in range(iterations):
        model.learn(BATCH, reset_num_timesteps=False)
        mark()
    return lambda observation: model.predict(envs.normalize_obs(observation), deterministic=True)[0]


def stock_rllib(iterations: int, seed: int, mark) -> None:
    from ray.rllib.algorithms.ppo import PPOConfig

    from confoundry.experiment.run.ray_session import ray_session

    config = (
        PPOConfig()
        .environment(ENV)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=COPIES)
        .training(train_batch_size_per_learner=BATCH, num_epochs=50, gamma=0.95)
        .rl_module(model_config={"fcnet_hiddens": [100, 100]})
        .debugging(seed=seed)
    )
    with ray_session([], cpus=1):
        algorithm = config.build_algo()
        for _ in range(iterations):
            algorithm.train()
            mark()


RUNS = {
    "confoundry": confoundry_ppo,
    "confoundry-no-kl": lambda *arguments: confoundry_ppo(*arguments, kl_coefficient=0.0),
    "stable-baselines3": stable_baselines3,
    "confoundry-eager": lambda *arguments: confoundry_ppo(*arguments, compile=False),
    "stock-rllib": stock_rllib,
}
TIMED_ONLY = ("confoundry-eager", "stock-rllib")
"""These run two iterations of one seed."""


def run_here(name: str, iterations: int, seed: int) -> dict:
    marks: list[float] = []
    act = RUNS[name](iterations, seed, lambda *_: marks.append(sum(os.times()[:4])))
    return {
        "iteration": statistics.median(later - earlier for earlier, later in pairwise(marks)),
        "whole": marks[-1],
        "return": None if name in TIMED_ONLY else round(mean_return(act)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=sys.executable)
    parser.add_argument("--iterations", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(run_here(*options.child)))
        return
    print("| Run | Seed | CPU s an iteration | Steps a CPU s | CPU s in all | Return |")
    print("|---|--:|--:|--:|--:|--:|")
    for seed in range(options.seeds):
        for name in (name for name in options.only if not (seed and name in TIMED_ONLY)):
            python = options.peer if name == "stable-baselines3" else sys.executable
            job = json.dumps([name, 2 if name in TIMED_ONLY else options.iterations, seed])
            output = subprocess.check_output(
                [python, __file__, "--child", job], env=os.environ | {"OMP_NUM_THREADS": "1"}
            )
            run = json.loads(output.splitlines()[-1])
            speed = f"{run['iteration']:.2f} | {BATCH / run['iteration']:.0f} | {run['whole']:.1f}"
            print(f"| {name} | {seed} | {speed} | {run['return']} |", flush=True)


if __name__ == "__main__":
    main()
