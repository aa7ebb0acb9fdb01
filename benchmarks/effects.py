"""How often a fit's 95% intervals hold the true slopes, and what effects and the report cost.

    python benchmarks/effects.py --part final --logs 200

Each log is a new random system with 6,000 steps. A true slope is the expert's mean derivative over
the logged observations. It resumes from results/effects-PART.jsonl.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from imitation_cases import PARTS, PLANT_NOISES

import confoundry
from confoundry.envs.synthetic import System
from confoundry.imitation.diagnostics.effects import effects
from confoundry.imitation.fitting import fit_with_analysis
from confoundry.report.fit_page import write_fit_report

STEPS, NUDGE, REPORT_EVERY = 6000, 1e-4, 10
KINDS = {
    "no confounding": {"confounding": "none", "noise_kind": "white", "k": 1},
    "noise through the action": {"confounding": "action"},
    "noise into the state": {"confounding": "state"},
    "noise on the sensors": {"confounding": "sensors"},
    "strong feedback": {"strong_feedback": True},
    "heavy tails": {"heavy_tails": True},
    "one long episode": {"episode_steps": STEPS},
    "many short episodes": {"episode_steps": 30},
}


def true_slopes(environment, log):
    """(A, D), in the order of `effects`."""
    system, nudges = System(environment), NUDGE * np.eye(log.observations.shape[1])
    changes = [
        [system.expert(state + nudge, 0) - system.expert(state - nudge, 0) for nudge in nudges]
        for state in log.observations[::5]
    ]
    return np.mean(changes, axis=0).T / (2 * NUDGE)


def measure(part, index):
    rng, kind = np.random.default_rng([PARTS[part], index]), list(KINDS)[index % len(KINDS)]
    drawn = {
        "system": int(rng.integers(10**6)),
        "confounding": str(rng.choice(["state", "action"])),
        "noise_kind": str(rng.choice(PLANT_NOISES[part])),
        "k": int(rng.integers(2, 13)),
    }
    environment = confoundry.get_environment("synthetic", **drawn | KINDS[kind])
    log = confoundry.record_demonstrations(environment, STEPS // environment.episode_steps, index)
    started = time.process_time()
    policy, analysis = fit_with_analysis(log, "auto", index, {})
    row = {"fit_seconds": time.process_time() - started, "kind": kind, "options": drawn}
    if index % REPORT_EVERY == 1:
        started = time.process_time()
        effects(analysis)
        row["fit_seconds"] -= time.process_time() - started
        with tempfile.TemporaryDirectory() as folder:
            write_fit_report(policy, analysis, "policy", Path(folder))
        row["report_seconds"] = time.process_time() - started
    found, truth = (
        pd.DataFrame(policy.diagnostics["effects"]),
        true_slopes(environment, log).ravel(),
    )
    return row | {
        "verdict": policy.diagnostics["verdict"],
        "covered": np.mean((found.low <= truth) & (truth <= found.high)),
        "cloning_error": np.median(abs(found.cloning_slope - truth)),
        "error": np.median(abs(found.slope - truth)),
        "width": np.median(found.high - found.low),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--part", choices=PARTS, default="development")
    parser.add_argument("--logs", type=int, default=200)
    arguments = parser.parse_args()
    out = Path(f"results/effects-{arguments.part}.jsonl")
    out.parent.mkdir(exist_ok=True)
    out.touch()
    for index in range(len(out.read_text().splitlines()), arguments.logs):
        row = measure(arguments.part, index)
        with out.open("a") as file:
            print(json.dumps(row), file=file)
    rows = pd.read_json(out, lines=True)
    measures = {"covered": "mean"} | dict.fromkeys(["width", "error", "cloning_error"], "median")
    print(rows.groupby("kind", sort=False).agg(measures).round(3).to_string())
    print(rows.groupby("verdict").covered.agg(["mean", "count"]).round(3).to_string())
    share = (rows.report_seconds / rows.fit_seconds).median()
    print(
        f"Coverage {rows.covered.mean():.1%}. Effects and report add {share:.0%} to a fit's time."
    )


if __name__ == "__main__":
    main()
