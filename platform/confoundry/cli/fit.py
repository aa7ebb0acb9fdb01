"""The command that fits a policy to a log."""

import json
from pathlib import Path
from typing import Annotated

import typer

from confoundry.cli.log_options import Reading, reads_log
from confoundry.cli.policies import ForceOption, JsonOption, SeedOption, parse_settings
from confoundry.cli.terminal import console, errors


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
    """Fit a policy to a log, and say whether plain cloning would have misled you."""
    from confoundry.data.load import load_demonstrations
    from confoundry.files import check_folder, check_not_input, writing_folder
    from confoundry.imitation.account import describe
    from confoundry.imitation.fitting import fit
    from confoundry.imitation.methods import offline_method
    from confoundry.policy.storage import POLICY_FOLDER
    from confoundry.report.fit_page import write_fit_report

    check_not_input(out, log)
    check_folder(out, POLICY_FOLDER, force)
    options = {"k": k} | parse_settings(settings, "method.")
    offline_method(method, options)
    demonstrations = load_demonstrations(log, **reading)
    with errors.status(f"Fitting {method}"):
        policy = fit(demonstrations, method, seed=seed, **options)
    found = policy.diagnostics
    with writing_folder(out, POLICY_FOLDER, force) as draft:
        policy.save(draft)
        page = found and out / write_fit_report(found, describe(found), draft).name
    if as_json:
        print(json.dumps(found, indent=2))
        return
    if found:
        for warning in found["warnings"]:
            console.print(f"WARNING: {warning}", style="bold red")
        console.print(*describe(found), f"Report: {page}", sep="\n")
    console.print(f"Policy: {out}")
