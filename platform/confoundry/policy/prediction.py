"""Running a saved policy over a log."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from confoundry.data.columns import Columns, Names, split_names
from confoundry.data.demonstrations import Demonstrations
from confoundry.data.load import read
from confoundry.data.table_writer import SUFFIXES, write_steps
from confoundry.data.windows import window_rows
from confoundry.errors import ConfoundryError
from confoundry.files import check_not_input, writing
from confoundry.policy.policy import Policy, load_policy


def read_log(
    policy: Policy,
    data: Path | pd.DataFrame,
    *,
    episode: str | None = None,
    step: str | None = None,
    obs: Names = None,
) -> Demonstrations:
    """The policy's columns of a log. `obs` gives the log's names for them, if those differ."""
    names = tuple(policy.spec.observation_names)
    usual = {role: policy.spec.about.get(f"{role}_column") for role in ("episode", "step")}
    columns = Columns(
        episode,
        step,
        split_names(obs) or names,
        with_actions=False,
        usual_episode=usual["episode"],
        usual_step=usual["step"],
    )
    log = read(data, columns)
    if len(log.observation_names) != len(names):
        raise ConfoundryError(
            f"The policy takes {len(names)} observations ({', '.join(names)}), but "
            f"{log.source} gives {len(log.observation_names)}. "
            "Name one column for each with --obs, in that order."
        )
    return replace(log, observation_names=names)


def predict_to_file(
    policy_folder: Path,
    data: Path,
    out: Path,
    *,
    episode: str | None = None,
    step: str | None = None,
    obs: Names = None,
    overwrite: bool = False,
) -> Demonstrations:
    """Write each step's episode, step and action to `out`. Returns the log as it was read."""
    if out.suffix.lower() not in SUFFIXES:
        raise ConfoundryError(f"Cannot write {out}. End its name with {' or '.join(SUFFIXES)}.")
    check_not_input(out, data)
    with writing(out, overwrite) as draft:
        policy = load_policy(policy_folder)
        log = read_log(policy, data, episode=episode, step=step, obs=obs)
        actions = policy.predict(log).reshape(len(log), -1)
        write_steps(log, policy.spec.action_names, list(actions.T), draft)
    return log


def predict_frame(policy: Policy, frame: pd.DataFrame) -> pd.DataFrame:
    """The action for each row of a log, in the frame's own order and with its index."""
    log = read_log(policy, frame)
    actions = policy.predict(log).reshape(len(log), -1)
    if log.table_rows is not None:
        actions = actions[np.argsort(log.table_rows)]
    return pd.DataFrame(actions, index=frame.index, columns=policy.spec.action_names)


def predict_array(policy: Policy, observations: np.ndarray) -> np.ndarray:
    """Actions for one episode's (N, D) observations, or for (B, history, D) windows."""
    history, width = policy.spec.history, len(policy.spec.observation_names)
    if observations.shape[1:] not in ((width,), (history, width)) or not len(observations):
        raise ConfoundryError(
            f"The observations have the shape {observations.shape}. Pass (steps, {width}) for one "
            f"episode, or (batch, {history}, {width}) for windows."
        )
    if not np.isfinite(observations).all():
        row = np.argwhere(~np.isfinite(observations))[0, 0]
        raise ConfoundryError(f"Row {row} holds a missing or infinite value. Fill it in.")
    if observations.ndim == 2:
        observations = observations[window_rows(np.arange(len(observations)), history)]
    return policy.act_on_windows(observations)
