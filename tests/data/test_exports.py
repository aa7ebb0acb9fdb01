"""Tables as pandas, historians and RL libraries export them, and logs saved carelessly."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from confoundry import ConfoundryError, load_demonstrations

OBS = ["obs_0", "obs_2", "obs_10"]


def assert_is(demos, log):
    np.testing.assert_array_equal(demos.observations, log[OBS])
    np.testing.assert_array_equal(demos.actions, log[["action"]])
    assert demos.lengths.tolist() == [5] * 12


def advised(text):
    return shlex.split(re.search(r"pass --episode (.*?)[.,]( |$)", text)[1])[0]


@pytest.mark.parametrize("orient", ["records", "columns"])
def test_json_may_be_one_value(orient, log, tmp_path):
    log.to_json(tmp_path / "log.json", orient=orient, indent=1)
    assert_is(load_demonstrations(tmp_path / "log.json"), log)


@pytest.mark.parametrize("spell", [lambda row: row.tolist(), list, np.array, tuple, repr])
def test_a_cell_may_hold_a_printed_list(spell, log, read_text):
    printed = [str(spell(row)) for row in log[OBS].to_numpy()]
    assert_is(read_text(log.drop(columns=OBS).assign(obs=printed)), log)


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("is_first", [1, 0, 0, 0, 0]),
        ("not_done", [True, True, True, True, False]),
        ("step_type", ["FIRST", "MID", "MID", "MID", "LAST"]),
    ],
)
def test_the_episode_column_may_hold_flags(name, marks, log, read_text):
    table = log.drop(columns=["episode", "step"]).assign(**{name: marks * 12})
    assert_is(read_text(table, episode=name), log)


def test_a_machine_that_reports_less_often_is_no_flag(log, read_text):
    table = log.drop(columns=["episode", "step"]).assign(machine=[1, 1, 2] * 20)
    assert read_text(table, episode="machine").lengths.tolist() == [40, 20]


def test_the_advised_episode_columns_give_the_log(log, read_text, refusal):
    batches = log.drop(columns="step").rename(columns={"episode": "Batch No"})
    assert_is(read_text(batches, episode=advised(read_text(batches).notices[0])), log)
    lines = log.assign(line=log.episode // 6, episode=log.episode % 6)
    lines = lines.sort_values(["episode", "step"])
    assert_is(read_text(lines, episode=advised(refusal(lines))), log)


def test_a_date_beside_a_time_or_an_index_of_dates_is_the_step(log, read_text):
    times = pd.date_range("2024-01-31 23:58", periods=60, freq="min")
    table = log.drop(columns="step")
    apart = table.assign(Date=times.strftime("%Y-%m-%d"), Time=times.strftime("%H:%M"))
    assert_is(read_text(apart[::-1]), log)
    assert_is(read_text(table.set_index(times)[::-1].to_csv()), log)


def test_copies_padding_and_flags_inside_episodes_get_a_notice(log, read_text):
    long = log.assign(episode=log.episode // 4, step=np.arange(60))
    twice = read_text(pd.concat([long, long.assign(episode=long.episode + 3)]))
    assert "3 of 6 episodes repeat" in twice.notices[-1]
    long.loc[48:, [*OBS, "action"]] = 0
    assert "last 12 steps hold only zeros" in read_text(long).notices[-1]
    assert "'done' is set on 9 steps" in read_text(long.assign(done=log.step == 4)).notices[0]


def test_actions_in_files_of_their_own_are_refused(log, tmp_path):
    log[OBS].to_csv(tmp_path / "sensors.csv", index=False)
    log[["action"]].to_csv(tmp_path / "commands.csv", index=False)
    with pytest.raises(ConfoundryError, match="files of their own, such as commands"):
        load_demonstrations(tmp_path)
