"""How soon `tune:` reaches the best score of random search, on PPO's default space.

python benchmarks/tuning.py [--env Reacher-v5] [--first-seed 1000001] [--repeats 3] [--out results]

Both sides of a repeat share a seed, so the candidates that TPE draws at random, before it has a
model, are random search's first ones too.
"""

import json
import tempfile
from pathlib import Path

import typer

from confoundry import run_experiment
from confoundry.experiment.run.ray_session import ray_session

PPO = {"name": "ppo", "steps": 16_384, "batch_size": 512, "minibatch_size": 128, "copies": 8}
SEARCHES = {"random": {"trials": 20, "sampler": "random", "asha": False}, "ours": {"trials": 30}}


def main(
    env: str = "Reacher-v5",
    first_seed: int = 1_000_001,
    repeats: int = 3,
    out: Path = Path("results"),
) -> None:
    seeds = range(first_seed, first_seed + repeats)
    methods = [
        PPO | {"label": f"{side}-{seed}", "tune": tune | {"seed": seed, "try_defaults": False}}
        for seed in seeds
        for side, tune in SEARCHES.items()
    ]
    with tempfile.TemporaryDirectory() as folder, ray_session([], cpus=1):
        file = Path(folder, "tuning.yaml")
        file.write_text(json.dumps({"env": env, "methods": methods}))
        candidates = run_experiment(file, out / f"tuning-{env}").results.candidates
    candidates["spent"] = candidates.groupby("method").cpu_seconds.cumsum()
    for seed in seeds:
        random, ours = (candidates[candidates.method == f"{side}-{seed}"] for side in SEARCHES)
        best, budget = random.value.max(), random.spent.max()
        reached = ours.spent[ours.value >= best].min()
        halfway = ours.value[ours.spent <= budget / 2].max()
        print(
            f"Seed {seed}: random search's best is {best:.4g} in {budget:.1f} CPU s, found after "
            f"{random.spent[random.value.idxmax()]:.1f}. Ours reaches it after {reached:.1f} "
            f"({reached / budget:.0%}); has {halfway:.4g} at half "
            f"the time; and ends with {ours.value.max():.4g} in {ours.spent.max():.1f}."
        )


if __name__ == "__main__":
    typer.run(main)
