"""The commands that work on logs and saved policies."""

import json
from pathlib import Path
from typing import Annotated

import typer

from confoundry.cli.log_options import Reading, reads_log
from confoundry.cli.policies import ForceOption, JsonOption
from confoundry.files import check_not_input

DataArgument = Annotated[
    Path,
    typer.Argument(
        description="A log: CSV, Parquet, npz, HDF5, JSON Lines, a folder, or a quoted glob."
    ),
]
PolicyArgument = Annotated[Path, typer.Argument(description="The folder of a saved policy.")]


@reads_log()
def inspect(
    data: DataArgument,
    as_json: JsonOption = False,
    *,
    reading: Reading,
) -> None:
    """Show how a log is understood: episodes, columns, ranges and problems."""
    from confoundry.data.load import load_demonstrations
    from confoundry.data.summary import describe, summarize

    summary = summarize(load_demonstrations(data, **reading))
    typer.echo(json.dumps(summary, indent=2) if as_json else describe(summary))


@reads_log("obs", "action", "discrete", "categorical")
def predict(
    policy: PolicyArgument,
    data: DataArgument,
    out: Annotated[Path, typer.Option(description="The .csv, .tsv or .parquet file to write.")],
    obs: Annotated[
        str | None,
        typer.Option(
            description="The log's names for the policy's observations, in the policy's order.",
            show_default="the policy's own",
        ),
    ] = None,
    force: ForceOption = False,
    *,
    reading: Reading,
) -> None:
    """Write the policy's action for each step of a log, and mark those outside its support."""
    from confoundry.policy.prediction import predict_to_file

    log = predict_to_file(policy, data, out, obs=obs, overwrite=force, **reading)
    _print_notices(log.notices)
    typer.echo(f"Wrote {len(log):,} actions to {out}")


@reads_log()
def convert(
    data: DataArgument,
    out: Annotated[
        Path,
        typer.Option(
            description="A .npz, .csv, .tsv or .parquet file. With no suffix, a Minari dataset."
        ),
    ],
    force: ForceOption = False,
    *,
    reading: Reading,
) -> None:
    """Save a log in another format."""
    from confoundry.data.load import load_demonstrations
    from confoundry.data.save import save_demonstrations
    from confoundry.data.sources import files_under

    check_not_input(out, data, *files_under(data))
    demos = load_demonstrations(data, **reading)
    save_demonstrations(demos, out, overwrite=force)
    _print_notices(demos.notices)
    typer.echo(f"Wrote {len(demos.lengths):,} episodes, {len(demos):,} steps, to {out}")


def export(
    policy: PolicyArgument,
    onnx: Annotated[Path | None, typer.Option(description="Write an ONNX file.")] = None,
    mlflow: Annotated[
        Path | None, typer.Option(description="Write an MLflow model's folder.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Export a policy to ONNX, or as an MLflow model."""
    if onnx is None and mlflow is None:
        raise typer.BadParameter("Pass --onnx FILE, --mlflow DIR or both.")
    from confoundry.experiment.tracking.mlflow_export import export_mlflow
    from confoundry.policy.onnx_export import export_onnx
    from confoundry.policy.policy import load_policy

    loaded = load_policy(policy)
    for out, write in ((onnx, export_onnx), (mlflow, export_mlflow)):
        if out is not None:
            check_not_input(out, policy)
            write(loaded, out, overwrite=force)
            typer.echo(f"Wrote {out}")


def _print_notices(notices: tuple[str, ...]) -> None:
    for notice in notices:
        typer.echo(f"Note: {notice}", err=True)
