"""A user's own environment and method, as they would lie beside an experiment file."""

import json
import os
import re
import signal
import time
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np

from confoundry import Environment, Learned, Method, Task


class AimEnv(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, steps):
        self.steps = steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.steps
        return self._next_target(), {}

    def step(self, action):
        self.left -= 1
        reward = -float(np.sum((action - self.target) ** 2))
        return self._next_target(), reward, False, self.left == 0, {}

    def expert_action(self):
        return self.target

    def _next_target(self):
        self.target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.target


class Aim(Environment):
    """Play the number that you see."""

    has_expert: ClassVar[bool] = True
    demonstration_options: ClassVar[frozenset[str]] = frozenset({"beta"})
    steps: int = 5
    beta: float = 0.0

    def make(self, render_mode=None):
        return AimEnv(self.steps)


class Counting(Method):
    """Sums random numbers, with a checkpoint at each step.

    A file `FAULT-SEED-STEP` in the folder `faults` makes it fail, die or hang at that step. The
    file is renamed to end in `.struck`, so the fault strikes once unless it ends in `.always`.
    """

    uses_demonstrations: ClassVar[bool] = False
    extendable: ClassVar[str] = "steps"
    faults: str = "/nonexistent"
    cpus: float = 1.0
    steps: int = 6
    checkpoint_bytes: int = 0

    def resources(self):
        return [{"CPU": self.cpus}]

    def learn(self, task: Task) -> Learned:
        from own_helper import draw

        self._suffer(task.seed, 0)
        first, total = json.loads(task.checkpoint) if task.checkpoint else (0, 0.0)
        for step in range(first + 1, self.steps + 1):
            total += draw(task.seed, step)
            task.log(step, {"total": total, "divergence": 1 / step})
            task.save_checkpoint(json.dumps([step, total]).ljust(self.checkpoint_bytes).encode())
            self._suffer(task.seed, step)
        state = json.dumps([self.steps, total]).encode()
        return Learned(None, {"total": total, "resumed_from": first}, checkpoint=state)

    def _suffer(self, seed, step):
        for flag in Path(self.faults).glob(f"*-{seed}-{step}*"):
            if flag.suffix == ".struck" or not flag.stem.endswith(f"-{step}"):
                continue
            struck = flag.with_suffix(".struck")
            if flag.suffix != ".always":
                flag.write_text(os.uname().nodename)
                flag.rename(struck)
            match flag.name.partition("-")[0]:
                case "fail":
                    raise RuntimeError("told to fail")
                case "die":
                    os.kill(os.getpid(), signal.SIGKILL)
                case "spin":  # In C, holding the GIL, as a simulator may.
                    re.match("(a*)*b", "a" * 100)
                case "hang":
                    while struck.exists():
                        time.sleep(0.2)


class Climbing(Counting):
    """Its return climbs to a height that is greatest at rate=0.01 and width=[4]."""

    search_space: ClassVar = {
        "rate": {"loguniform": [1e-4, 1.0]},
        "width": {"choice": [[2], [4]]},
    }
    steps: int = 16
    rate: float = 1.0
    width: list[int] | None = None

    def total_steps(self):
        return self.steps

    def learn(self, task: Task) -> Learned:
        height = 10 - abs(np.log10(self.rate) + 2) - (self.width != [4])
        if Path(self.faults).is_dir():
            with Path(self.faults, "begun").open("a") as file:
                print(task.seed, self.rate, file=file)
            self._suffer("begun", len(Path(self.faults, "begun").read_text().splitlines()))
        for step in range(1, self.steps + 1):
            task.log(step, {"return": height * step / self.steps})
        return Learned(None, {"score": height, "held_out_criterion": -height})
