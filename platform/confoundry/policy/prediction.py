"""Running a saved policy over a log."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from confoundry.data.columns import Columns, Names, listing, split_names
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.load import read
from confoundry.data.shift import shift_actions
from confoundry.data.sources import files_under
from confoundry.data.table_writer import SUFFIXES, write_steps
from confoundry.errors import ConfoundryError
from confoundry.files import check_not_input, writing
from confoundry.policy.inputs import from_names
from confoundry.policy.policy import Policy, load_policy

if TYPE_CHECKING:
    import pandas as pd

OUTSIDE_COLUMN = "outside_support"


def read_log(
    policy: Policy,
    data: Path | pd.DataFrame,
    obs: Names = None,
    reader: str | None = None,
    **options: Any,
) -> Demonstrations:
    """The policy's columns of a log.

    Args:
        policy: whose observations to read.
        data: a log in any format. A table needs no actions.
        obs: the log's names for the policy's observations, if those differ.
        reader: as in `load_demonstrations`.
        options: `episode` and `step`, as in `load_demonstrations`.
    """
    spec = policy.spec
    names = spec.columns
    given = split_names(obs) or tuple(names)
    columns = Columns(
        obs=given,
        action=tuple(spec.action_names),
        categorical=tuple(
            own for own, name in zip(given, names, strict=False) if name in spec.categories
        ),
        with_actions=False,
        usual_episode=spec.about.get("episode_column"),
        usual_step=spec.about.get("step_column"),
        **options,
    )
    log = read(data, columns, reader)
    found = log.logged_observations
    if len(found) != len(names):
        raise ConfoundryError(
            f"The policy takes {len(names)} observations ({listing(names)}), but {log.source} "
            f"gives {len(found)}. Name one column for each with --obs, in that order."
        )
    renamed = dict(zip(names, found.values(), strict=True))
    return replace(
        log,
        observations=from_names(spec, renamed, log.source, new_levels=True),
        observation_names=tuple(spec.observation_names),
        categories={},
        final_observations=None,
    )


def predict_to_file(
    policy_folder: Path,
    data: Path,
    out: Path,
    *,
    overwrite: bool = False,
    action_shift: int = 0,
    **options: Any,
) -> Demonstrations:
    """Write each step's episode, step and action, and whether it lies outside the support.

    Args:
        policy_folder: a saved policy.
        data: the log.
        out: the table to write, which `overwrite` allows to exist.
        action_shift: write each action this many rows late, as such a log holds its own.
        options: those of `read_log`.

    Returns:
        The steps that were written, with the notices.
    """
    if out.suffix.lower() not in SUFFIXES:
        raise ConfoundryError(f"Cannot write {out}. End its name with {' or '.join(SUFFIXES)}.")
    check_not_input(out, data, *files_under(data))
    with writing(out, overwrite) as draft:
        policy = load_policy(policy_folder)
        log = read_log(policy, data, **options)
        names, columns = policy.spec.action_names, list(policy.predict(log).reshape(len(log), -1).T)
        if policy.support is not None:
            outside = policy.outside_support(log)
            names, columns = [*names, OUTSIDE_COLUMN], [*columns, outside]
            log = replace(log, notices=(*log.notices, *_describe_outside(policy, log, outside)))
        numbered = replace(log, actions=np.arange(len(log)), action_names=(), action_labels=None)
        log = shift_actions(numbered, -action_shift)
        rows = log.actions[:, 0].astype(int)
        write_steps(log, names, [column[rows] for column in columns], draft)
    return log


def _describe_outside(policy: Policy, log: Demonstrations, outside: np.ndarray) -> list[str]:
    if policy.support is None or not outside.any():
        return []
    cause = "Each value is in its logged range, but not in this combination, or a level is new."
    if (counts := policy.support.out_of_range(log.observations).sum(axis=0)).any():
        worst = int(counts.argmax())
        values = log.observations[:, worst]
        cause = (
            f"'{log.observation_names[worst]}' runs from {values.min():g} to {values.max():g} "
            f"here, and from {policy.support.low[worst]:g} to {policy.support.high[worst]:g} "
            "there. Check its units."
        )
    return [
        f"{outside.sum():,} of {len(log):,} steps lie outside what the policy's log covered, so "
        f"their actions are guesses; '{OUTSIDE_COLUMN}' marks them. {cause}"
    ]
