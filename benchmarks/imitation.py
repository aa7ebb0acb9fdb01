"""The default fit, with no `k`, beside cloning, on the logs of imitation_cases.py.

    python benchmarks/imitation.py robots paper plants unconfounded --part final --seeds 3

It resumes from results/imitation-PART.jsonl, and prints the manual's tables. With no suite it only
prints. A score is 0 for a random policy and 1 for the expert under the same noise. An error is
against the expert's noise-free actions on fresh episodes, as a share of their variance.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
from imitation_cases import PARTS, ROBOTS, SUITES

import confoundry
from confoundry.envs.rollout import expert_actor
from confoundry.imitation.estimators.bc import Bc, BcSeq
from confoundry.imitation.fitting import fit_with_analysis

EVALUATION_EPISODES = {"ticket": 50} | dict.fromkeys(ROBOTS, 20)
CLEARLY_WORSE = {"score": 0.05, "ratio": 1.2, "error": 0.005}


def recorded(case, seed, steps, clean=False):
    environment = confoundry.get_environment(case.environment, **case.options)
    episodes = max(1, steps // getattr(environment, "episode_steps", 500))
    log = confoundry.record_demonstrations(environment, episodes, seed, noise_free_labels=clean)
    return environment, log


def played(case, environment, policies):
    def play(policy):
        episodes = EVALUATION_EPISODES[case.environment]
        return confoundry.evaluate(policy, environment, episodes, case.seed)

    expert, row = play(expert_actor(environment))["score"], {}
    for name, policy in policies.items():
        found = play(policy)
        row |= {f"{name}_score": found["score"] / expert, f"{name}_mse": found["mse"]}
    return row


def errors(case, log, policies):
    test = recorded(case, case.seed + 500, case.steps // 4, clean=True)[1]
    if case.options["confounding"] != "none":
        clean = replace(log, actions=recorded(case, case.seed, case.steps, clean=True)[1].actions)
        oracle = BcSeq() if case.options.get("context") else Bc()
        policies = policies | {"oracle": oracle.fit(clean, case.seed)}
    scale = log.actions.var(axis=0)  # So that every action counts, whatever its units.
    variance = (test.actions.var(axis=0) / scale).sum()
    return {
        f"{name}_error": (((one.predict(test) - test.actions) ** 2).mean(0) / scale).sum()
        / variance
        for name, one in policies.items()
    }


def measure(case):
    environment, log = recorded(case, case.seed, case.steps)
    started = time.process_time()
    policy, analysis = fit_with_analysis(log, "auto", case.seed, {})
    row = {"cpu_seconds": time.process_time() - started}
    shown = ("estimator", "verdict", "cloning_is_biased", "action_shift")
    row |= {name: policy.diagnostics.get(name) for name in shown}
    policies = {"auto": policy, "bc": Bc().fit_analysed(analysis)}
    if case.environment == "synthetic":
        return row | errors(case, log, policies)
    return row | played(case, environment, policies)


def show(table):
    table = table.reset_index().map(lambda x: f"{x:.3g}" if isinstance(x, float) else str(x))
    for line in (table.columns, ["---"] * table.shape[1], *table.to_numpy()):
        print(f"| {' | '.join(line)} |")
    print()


def side_by_side(rows, metric):
    means = rows.groupby(["kind", "environment"], sort=False)[[f"auto_{metric}", f"bc_{metric}"]]
    cells = means.mean().apply(lambda pair: "{:.2f} ({:.2f})".format(*pair), axis=1)
    show(cells.unstack(sort=False).rename_axis(f"{metric}: auto (bc)"))


def robots(rows):
    side_by_side(rows, "score")
    cells = rows.groupby(["kind", "environment"])[["auto_score", "bc_score"]].mean()
    print(
        f"Mean {cells.auto_score.mean():.3f} (bc {cells.bc_score.mean():.3f}), worst cell "
        f"{cells.auto_score.min():.3f}, least lead {(cells.auto_score - cells.bc_score).min():.3f}."
    )
    print("CPU seconds:", rows.groupby("environment").cpu_seconds.median().round(1).to_dict())


def paper(rows):
    side_by_side(rows[rows.environment == "ticket"], "mse")
    side_by_side(rows[rows.environment != "ticket"], "score")


def plants(rows):
    rows = rows.assign(gap=(rows.bc_error - rows.auto_error) / (rows.bc_error - rows.oracle_error))
    columns = ["bc_error", "auto_error", "oracle_error", "gap"]
    show(rows.groupby("kind", sort=False)[columns].median())
    print(f"The median of {len(rows)} logs has {rows.gap.median():.1%} of the gap removed.")


def unconfounded(rows):
    ratios = rows.auto_error / rows.bc_error
    print(
        f"Of {len(rows)} logs, {rows.cloning_is_biased.sum()} are told that cloning would mislead. "
        f"The error over cloning's has the median {ratios.median():.2f}, "
        f"and is at most {ratios.max():.2f}."
    )
    print("CPU seconds:", rows.groupby("kind", sort=False).cpu_seconds.max().round(1).to_dict())


def warnings(rows):
    rows = rows.reindex(columns={*rows, "auto_score", "bc_score", "auto_error", "bc_error"})
    is_bad = (
        (rows.auto_score < 0.5)
        | (rows.auto_score < rows.bc_score - CLEARLY_WORSE["score"])
        | (rows.auto_error > CLEARLY_WORSE["ratio"] * rows.bc_error + CLEARLY_WORSE["error"])
    )
    is_good = (rows.auto_score > 0.9) | (rows.auto_error < 0.02)
    outcome = pd.Series("middling", rows.index).mask(is_good, "good").mask(is_bad, "bad")
    show(pd.crosstab(rows.suite + ", " + outcome, rows.verdict).rename_axis("fits"))
    print(f"{(rows.action_shift != 0).sum()} of {len(rows)} logs are wrongly called shifted.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("suites", nargs="*", choices=SUITES)
    parser.add_argument("--part", choices=PARTS, default="development")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    out = Path(f"results/imitation-{arguments.part}.jsonl")
    out.parent.mkdir(exist_ok=True)
    out.touch()
    done = {(row["suite"], row["case"]) for row in map(json.loads, out.read_text().splitlines())}
    for suite in arguments.suites:
        for index, case in enumerate(SUITES[suite](arguments.part, arguments.seeds)):
            if (suite, index) not in done:
                row = {"suite": suite, "case": index, "kind": case.kind}
                row |= {"environment": case.environment} | measure(case)
                with out.open("a") as file:
                    print(json.dumps(row), file=file)
    rows = pd.read_json(out, lines=True)
    for summarise in (robots, paper, plants, unconfounded):
        if len(own := rows[rows.suite == summarise.__name__]):
            print(f"\n## {summarise.__name__}\n")
            summarise(own)
    print()
    warnings(rows)


if __name__ == "__main__":
    main()
