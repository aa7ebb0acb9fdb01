"""How well each shipped MuJoCo expert tracks its target, and how fast a policy is evaluated.

python benchmarks/experts.py [TASK ...]
"""

import sys
import time

import numpy as np

import confoundry
from confoundry.envs.locomotion.coaching import BODIES, TiltLimit
from confoundry.envs.rollout import expert_actor, roll_out

EPISODES = 100
MAX_TILT = 1.0
"""HalfCheetah's own task never ends, even when it lies on its back."""


def with_tilt_limit(task, k):
    class Limited(BODIES[task]):
        def body(self, render_mode=None):
            return TiltLimit(super().body(render_mode), MAX_TILT)

    return Limited(k=k)


def play(environment, told=None, episodes=EPISODES):
    """Roll the expert out; with `told`, it believes that the target is always that speed."""
    errors = []

    def actor(envs, seed):
        expert = expert_actor(environment)(envs, seed)

        def act(observations):
            errors.append(envs.get_attr("speed_error"))
            if told is None:
                return expert(observations)
            believed = np.c_[np.full(len(observations), told), observations[:, 1:]]
            return environment.expert().act_on_windows(believed[:, None])

        return act

    started = time.process_time()
    played = roll_out(environment, actor, episodes, seed=0)
    rate = len(played.rewards) / (time.process_time() - started)
    squared = np.square(errors[1:])
    during_episode = np.arange(1, len(errors))[:, None] < played.lengths
    return {
        "rms_error": np.sqrt(squared[during_episode].mean()),
        "return": played.rewards.sum() / episodes,
        "upright": played.successes.mean(),
        "steps_per_cpu_second": rate,
    }


def main():
    for task in sys.argv[1:] or ["hopper", "half-cheetah", "ant"]:
        clean = confoundry.get_environment(task, noise=0)
        clean.expert()
        rows = {
            "no noise": play(clean, episodes=50),
            "no noise, held at 1 m/s": play(clean, told=1.0, episodes=50),
            "k=1": play(with_tilt_limit(task, k=1)),
            "k=20": play(with_tilt_limit(task, k=20)),
        }
        for name, row in rows.items():
            print(f"{task:<13}{name:<25}", *(f"{key} {value:<8.4g}" for key, value in row.items()))


if __name__ == "__main__":
    main()
