"""The assistive tasks' speed, and their experts' success.

python benchmarks/assistive.py speed      with ASSISTIVE_GYM_PATH set, beside Assistive Gym
python benchmarks/assistive.py experts [--backend assistive-gym --robot pr2 --episodes 10]
python benchmarks/assistive.py pictures   redraws docs/images/assistive-TASK.jpg
"""

import os
import time
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import typer

from confoundry.envs.catalog import get_environment
from confoundry.envs.environment import Environment
from confoundry.envs.rollout import Actor, expert_actor, random_actor, roll_out

TASKS = ("feeding", "drinking", "bathing", "dressing")
PICTURE_STEPS = {"feeding": 38, "drinking": 82, "bathing": 55, "dressing": 70}
app = typer.Typer(help=__doc__)


def steps_per_second(environment: Environment, episodes: int) -> float:
    """Random actions, resets included, in CPU time."""
    rng = np.random.default_rng(0)
    with environment.make() as env:
        started, steps = time.process_time(), 0
        for seed in range(episodes):
            env.reset(seed=seed)
            truncated = False
            while not truncated:
                truncated = env.step(rng.uniform(-1, 1, 7))[3]
                steps += 1
        return steps / (time.process_time() - started)


@app.command()
def speed(episodes: int = 10, upstream_episodes: int = 3) -> None:
    print("| Task | Built in | Assistive Gym, Jaco | Ratio |\n|---|---|---|---|")
    for task in TASKS:
        ours, beside = steps_per_second(get_environment(task), episodes), "- | -"
        if task != "dressing" and os.environ.get("ASSISTIVE_GYM_PATH"):
            upstream = get_environment(task, backend="assistive-gym")
            theirs = steps_per_second(upstream, upstream_episodes)
            beside = f"{theirs:,.0f} | {ours / theirs:.0f}"
        print(f"| {task} | {ours:,.0f} | {beside} |", flush=True)


def outcome(environment: Environment, actor: Actor, episodes: int) -> str:
    played = roll_out(environment, actor, episodes, seed=1000)
    return f"{played.successes.sum():.0f}/{episodes} ({played.rewards.sum() / episodes:.0f})"


@app.command()
def experts(episodes: int = 50, backend: str = "mujoco", robot: str | None = None) -> None:
    """Successes, and in brackets the mean sparse return."""
    print("| Task | Expert, Table 4 | Expert, Table 5 | Random, Table 4 |\n|---|---|---|---|")
    for task in TASKS if backend == "mujoco" else TASKS[:2]:
        usual, shifted = (
            get_environment(task, backend=backend, robot=robot, beta=beta, shift="learner")
            for beta in (0, 1)
        )
        cells = [outcome(each, expert_actor(each), episodes) for each in (usual, shifted)]
        cells.append(outcome(usual, random_actor, episodes) if backend == "mujoco" else "-")
        print(f"| {task} | {' | '.join(cells)} |", flush=True)


@app.command()
def pictures(folder: Path = Path("docs/images")) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for task, steps in PICTURE_STEPS.items():
        with get_environment(task).make("rgb_array") as env:
            env.reset(seed=0)
            for _ in range(steps):
                env.step(env.get_wrapper_attr("expert_action")())
            imageio.imwrite(folder / f"assistive-{task}.jpg", env.render(), quality=85)


if __name__ == "__main__":
    app()
