"""`auto` on random systems with known experts, with k not given; and its diagnostics' error rates.

    python benchmarks/synthetic.py --systems 4 --out results/synthetic.jsonl

It resumes from --out. Errors are on fresh episodes, against the expert's noise-free actions, as
a share of their variance.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import confoundry
from confoundry.imitation.diagnostics import Choice, diagnose
from confoundry.imitation.methods import Bc, BcSeq
from confoundry.imitation.survey import survey

STEPS = 20_000
KINDS = {
    "noise into the state": {"confounding": "state"},
    "noise through the action": {"confounding": "action"},
    "hidden context": {"context": True},
    "heavy tails": {"heavy_tails": True},
    "raw units": {"raw_units": True},
    "one long episode": {"episode_steps": STEPS},
    "many short episodes": {"episode_steps": 25},
    "no confounding": {"confounding": "none", "k": 1},
    "correlated noise in the log only": {"confounding": "none"},
}


def given_k_alarms(log, true_k):
    """Whether `iv` calls k too small, when given the true one and when given half of it."""
    first_look = survey(log, seed=0)
    alarms = {}
    for name, k in {"alarm_at_true_k": true_k, "alarm_at_half_k": true_k // 2}.items():
        candidates = {"bc": first_look.cloned, "iv": first_look.corrector.with_noise_model(k)}
        choice = Choice("iv", "", candidates, k, horizon=first_look.horizon)
        alarms[name] = diagnose(first_look.problem, choice, True)["k_too_small"]
    return alarms


def measure(kind, system, with_alarms):
    rng = np.random.default_rng([system, 1])
    drawn = {"confounding": str(rng.choice(["state", "action"])), "k": int(rng.integers(2, 11))}
    options = drawn | KINDS[kind]
    environment = confoundry.get_environment("synthetic", system=system, **options)
    episodes = STEPS // environment.episode_steps
    log = confoundry.record_demonstrations(environment, episodes, seed=system)
    clean = confoundry.record_demonstrations(environment, episodes, system, noise_free_labels=True)
    test = confoundry.record_demonstrations(
        environment, max(1, episodes // 4), system + 1, noise_free_labels=True
    )
    scale = log.actions.var(axis=0)  # So that every column counts, whatever its units.

    def error(policy):
        squared = ((policy.predict(test) - test.actions) ** 2).mean(axis=0)
        return (squared / scale).sum() / (test.actions.var(axis=0) / scale).sum()

    started = time.process_time()
    policy = confoundry.fit(log)
    found = policy.diagnostics
    row = {"kind": kind, "system": system, "true_k": options["k"], "auto": error(policy)}
    row["cpu_seconds"] = time.process_time() - started
    row["bc"] = error(Bc().fit(log, seed=0))
    row["oracle"] = error(BcSeq().fit(replace(log, actions=clean.actions), seed=0))
    shown = ("estimator", "k", "cloning_is_biased", "passes_moment_test", "k_too_small")
    row |= {name: found[name] for name in shown}
    row["confounded"] = options["confounding"] != "none"
    row["weak"] = found["instrument_strength"] < 0.05
    return row | (given_k_alarms(log, options["k"]) if with_alarms and options["k"] > 1 else {})


def summarise(rows):
    rows["gap_removed"] = ((rows.bc - rows.auto) / (rows.bc - rows.oracle)).where(rows.confounded)
    columns = ["bc", "auto", "oracle", "gap_removed", "cpu_seconds"]
    print(rows.groupby("kind", sort=False)[columns].median().round(4).to_string())
    confounded, sound = rows[rows.confounded], rows[~rows.confounded]
    print(f"\nmedian gap removed: {confounded.gap_removed.median():.3f} of {len(confounded)}")
    print(f"worst auto / bc: {(rows.auto / rows.bc).max():.2f}")
    print(f"worst error without confounding:\n{sound.groupby('kind').auto.max().to_string()}")
    right_model = rows[rows.kind != "hidden context"]
    rates = {
        "cloning called biased, when it is": confounded.cloning_is_biased,
        "cloning called biased, when it is not": sound.cloning_is_biased,
        "k called too small, at half the true k": rows.alarm_at_half_k.dropna(),
        "k called too small, at the true k": rows.alarm_at_true_k.dropna(),
        "chosen policy fails the moment test, with a context": ~rows.passes_moment_test[
            rows.kind == "hidden context"
        ],
        "chosen policy fails the moment test, without": ~right_model.passes_moment_test,
        "estimated k below the true one": rows.k < rows.true_k,
        "estimated k above twice the true one": rows.k > 2 * rows.true_k,
        "instrument called weak": rows.weak,
    }
    for name, flags in rates.items():
        print(f"{name}: {int(flags.sum())} of {len(flags)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", type=int, default=4, help="for each kind")
    parser.add_argument("--first", type=int, default=2000, help="the first system's number")
    parser.add_argument("--out", type=Path, default=Path("results/synthetic.jsonl"))
    arguments = parser.parse_args()
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    arguments.out.touch()
    done = {json.loads(line)["system"] for line in arguments.out.read_text().splitlines()}
    for index, kind in enumerate(list(KINDS) * arguments.systems):
        if arguments.first + index not in done:
            row = measure(kind, arguments.first + index, with_alarms=index % 2 == 0)
            with arguments.out.open("a") as file:
                print(json.dumps(row), file=file)
    summarise(pd.read_json(arguments.out, lines=True))


if __name__ == "__main__":
    main()
