"""CPU seconds that the critic and the search take of one iteration at the paper's batch size.

python benchmarks/critic.py

The batch has 19,200 steps and the log 100 trajectories of 200, in the shape of an assistive task.
"""

import time

import gymnasium as gym
import numpy as np
import torch

from confoundry import Demonstrations
from confoundry.online.bonus import DivergenceBonus
from confoundry.online.settings import PRESETS, BonusSettings
from confoundry.online.transitions import Transitions

BATCH, TRAJECTORIES, LENGTH, OBSERVATIONS, ACTIONS = 19_200, 100, 200, 25, 7
PAPER = {key: value for key, value in PRESETS["paper"].items() if key in BonusSettings.model_fields}
CASES = {
    "defaults": {},
    "`preset: paper`": PAPER,
    "the paper's 50 epochs": PAPER | {"critic_steps": 7500, "critic_learning_rate": 1e-4},
    "defaults, one search by `nevergrad`": {"search": "nevergrad", "search_every": 1},
    "defaults, one search by `random`": {"search": "random", "search_every": 1},
}


def seconds(options: dict) -> float:
    rng = np.random.default_rng(0)
    rows = TRAJECTORIES * LENGTH
    log = Demonstrations(
        rng.normal(size=(rows, OBSERVATIONS)),
        rng.normal(size=(rows, ACTIONS)),
        np.full(TRAJECTORIES, LENGTH),
    )
    observations, following = rng.normal(0.3, size=(2, BATCH, OBSERVATIONS))
    flags = np.zeros((3, BATCH), bool)
    actions, rewards = rng.normal(size=(BATCH, ACTIONS)), rng.normal(size=BATCH)
    batch = Transitions(observations, actions, rewards, following, *flags)
    spaces = (gym.spaces.Box(-np.inf, np.inf, (size,)) for size in (OBSERVATIONS, ACTIONS))
    bonus = DivergenceBonus(log, *spaces, **options)
    started = time.process_time()
    bonus(batch)
    return time.process_time() - started


if __name__ == "__main__":
    torch.set_num_threads(1)
    seconds({"search": "nevergrad", "search_budget": 10})  # Pays for the imports.
    print("| Settings | CPU seconds |\n|---|--:|")
    for name, options in CASES.items():
        print(f"| {name} | {seconds(options):.2f} |", flush=True)
