"""The command that fits a policy to a log."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from confoundry.cli.log_options import Reading, reads_log
from confoundry.cli.policies import ForceOption, JsonOption, SeedOption, parse_settings
from confoundry.cli.terminal import console, errors

VERDICT_COLOURS = {"sound": "green", "doubtful": "yellow", "unsound": "red"}
SHOWN_EFFECTS = 12


@reads_log()
def fit(
    log: Annotated[Path, typer.Argument(metavar="DATA", description="A log of demonstrations.")],
    out: Annotated[Path, typer.Option(description="The folder to save the policy in.")],
    method: Annotated[str, typer.Option(description="See `confoundry list`.")] = "auto",
    k: Annotated[
        int | None, typer.Option("--k", description="The noise horizon.", show_default="estimated")
    ] = None,
    seed: SeedOption = 0,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", description="An option of the method. Repeatable."
        ),
    ] = None,
    as_json: JsonOption = False,
    force: ForceOption = False,
    *,
    reading: Reading,
) -> None:
    """Fit a policy to a log, and say what rule it follows and whether to trust it."""
    from confoundry.data.load import load_demonstrations
    from confoundry.files import check_folder, check_not_input, writing_folder
    from confoundry.imitation.catalog import offline_method
    from confoundry.policy.storage import POLICY_FOLDER

    check_not_input(out, log)
    check_folder(out, POLICY_FOLDER, force)
    options = {"k": k} | parse_settings(settings, "method.")
    offline_method(method, options)
    demonstrations = load_demonstrations(log, **reading)
    # torch takes a second to import, so every mistake above is answered first.
    from confoundry.imitation.fitting import fit_with_analysis
    from confoundry.report.fit_page import write_fit_report

    with errors.status(f"Fitting {method}"):
        policy, analysis = fit_with_analysis(demonstrations, method, seed, options)
    with writing_folder(out, POLICY_FOLDER, force) as draft:
        policy.save(draft)
        page = out / write_fit_report(policy, analysis, out.resolve().name, draft).name
    found = policy.spec.about["diagnostics"]
    if as_json:
        print(json.dumps(found, indent=2))
        return
    _show(found)
    console.print(f"Report: {page}\nPolicy: {out}")


def _show(found: dict[str, Any]) -> None:
    from rich.table import Table

    from confoundry.imitation.diagnostics import account

    verdict = found["verdict"]
    console.print(f"Verdict: {verdict}", style=f"bold {VERDICT_COLOURS[verdict]}")
    for reason in found["reasons"]:
        console.print(f"  {reason}" if verdict == "sound" else f"  WARNING: {reason}")
    console.print(*(f"  Next: {step}" for step in found["next_steps"]), sep="\n")
    if shown := account.strongest_effects(found, SHOWN_EFFECTS):
        table = Table(*account.EFFECT_COLUMNS, box=None)
        for effect in shown:
            table.add_row(*account.effect_row(effect))
        console.print("", table)
    if hidden := len(found["effects"]) - len(shown):
        console.print(f" {hidden:,} weaker effects are in diagnostics.json.")
    sentences = [
        account.about_cloning(found),
        account.about_inputs(found),
        *account.statistics(found),
    ]
    console.print("", *sentences, *(f"Note: {notice}" for notice in found["notices"]), sep="\n")
