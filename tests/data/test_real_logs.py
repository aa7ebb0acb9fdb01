"""Tables as plants, vehicles and people really log them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from confoundry import ConfoundryError, load_demonstrations, save_demonstrations
from confoundry.data.formats import delimited, hdf5
from confoundry.data.summary import describe, summarize
from confoundry.data.tables import log as table_log

OBS = ["obs_0", "obs_2", "obs_10"]


def assert_is(demos, log, lengths=(5,) * 12):
    np.testing.assert_array_equal(demos.observations, log[OBS])
    np.testing.assert_array_equal(demos.actions, log[["action"]])
    assert demos.lengths.tolist() == list(lengths)
    return " ".join(demos.notices)


@pytest.mark.parametrize("clock", ["counter", "jittery", "none"])
def test_two_sessions_with_the_same_ids_stay_apart(clock, log, read_text):
    jitter = np.random.default_rng(0).uniform(0, 0.2, 60)
    steps = {"counter": {"step": log.step}, "jittery": {"timestamp": log.step + jitter}, "none": {}}
    sessions = log.drop(columns="step").assign(episode=log.episode % 6, **steps[clock])
    notices = assert_is(read_text(sessions), log)
    assert "Episode '0' comes back" in notices
    assert "line 32" in notices


def test_rows_that_are_late_or_sorted_by_something_else_are_no_new_session(log, read_text, refusal):
    one = log.assign(episode=0, step=np.arange(60))
    for rows in (np.r_[30:60, 0:30], np.r_[0:10, 11, 10, 12:60], np.r_[0:60:2, 1:60:2]):
        assert_is(read_text(one.iloc[rows]), log, [60])
    assert "duplicate" in refusal(pd.concat([log, log]))


def test_wildcards_leave_out_bookkeeping_unless_it_is_named(log, read_text):
    extras = ["obs_next_0", "obs_2_next", "actionLogProb", "action_mask_1", "action_is_pad"]
    extras.append("action_value")
    log = log.assign(**dict.fromkeys(extras, 0.5))
    notices = assert_is(read_text(log), log)
    assert all(name in notices for name in extras)
    assert read_text(log, obs="obs_next_0", action="action_mask*").action_names == (extras[3],)
    demos = read_text(log.assign(obs_next_waypoint=1.5, action_probe=0.5))
    assert (demos.observation_names[-1], demos.action_names[-1]) == (
        "obs_next_waypoint",
        "action_probe",
    )


def test_names_keep_their_spelling_and_a_new_order_is_noted(read_text, tmp_path):
    demos = read_text("Obs Wet (%),Obs Feed,Action-Heat\n1,2,0.5\n")
    assert demos.file_order == ("Obs Wet (%)", "Obs Feed")
    assert "order is Obs Feed, Obs Wet (%), and not the file's" in demos.notices[0]
    save_demonstrations(demos, tmp_path / "out.csv")
    assert (
        (tmp_path / "out.csv")
        .read_text()
        .startswith("episode,step,Obs Feed,Obs Wet (%),Action-Heat")
    )


@pytest.mark.parametrize("period", [0.4, 0.95, 1.0, 1.04, 1.1, 1.3, 1.5, 1.9, 2.5])
@pytest.mark.parametrize("jitter", [0, 0.05])
def test_a_rounded_clock_has_gaps_only_at_pauses(period, jitter):
    rows = np.arange(2000)
    noise = np.random.default_rng(0).normal(0, jitter, 2000)
    seconds = np.floor(rows * period + noise + 600 * (rows >= 1000)).astype(int)
    for times in (1_700_000_000 + seconds, pd.to_datetime(seconds, unit="s"), seconds / 100):
        demos = load_demonstrations(pd.DataFrame({"timestamp": times, "obs": rows, "action": 0.5}))
        assert demos.lengths.tolist() == [1000, 1000]
        assert demos.observations[:, 0].tolist() == rows.tolist()


def test_events_on_a_coarse_clock_have_no_gaps():
    times = np.sort(np.random.default_rng(0).integers(0, 200, 300))
    demos = load_demonstrations(
        pd.DataFrame({"timestamp": times, "obs": range(300), "action": 0.5})
    )
    assert demos.lengths.tolist() == [300]


def test_samples_that_are_lost_at_random_are_gaps():
    kept = np.flatnonzero(np.random.default_rng(0).random(2000) > 0.1)
    demos = load_demonstrations(pd.DataFrame({"time": kept, "obs": kept, "action": 0.5}))
    assert len(demos.lengths) == 1 + np.count_nonzero(np.diff(kept) > 1)


def test_rows_that_share_a_timestamp_keep_their_order_unless_a_column_parts_them(
    log, read_text, refusal
):
    log = log.drop(columns=["episode", "step"]).assign(timestamp=np.arange(60) // 3)
    assert "40 rows have the same 'timestamp'" in assert_is(read_text(log), log, [60])
    assert "--episode 'machine'" in refusal(log.assign(machine=list("abc") * 20))
    assert "--step ''" in refusal(log[::-1].sample(frac=1, random_state=0))


@pytest.mark.parametrize("spelling", ["%y-%m-%d", "%y/%m/%d %H:%M", "%d.%m.%y", "%m/%d/%y"])
def test_two_digit_years_come_first_or_last(spelling, log, read_text):
    dates = pd.date_range("2024-01-01", periods=60).strftime(spelling)
    assert_is(read_text(log.assign(episode=0, step=dates)), log, [60])


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "jsonl", "npz"])
@pytest.mark.parametrize("keys", [["step"], [], ["episode", "step"]])
def test_a_folder_or_a_glob_has_a_file_for_each_episode(suffix, keys, log, tmp_path):
    (tmp_path / "README.md").write_text("Twelve runs.")
    for number, run in log.groupby("episode"):
        run, path = (
            run.assign(episode=0)[[*keys, "action", *OBS]],
            tmp_path / f"run {number}.{suffix}",
        )
        if number % 2:
            run = run[run.columns[::-1]]
        if suffix == "npz":
            save_demonstrations(load_demonstrations(run), path)
        elif suffix == "jsonl":
            run.to_json(path, orient="records", lines=True)
        else:
            (run.to_parquet if suffix == "parquet" else run.to_csv)(path, index=False)
    assert "README.md" in assert_is(load_demonstrations(tmp_path), log)
    assert_is(demos := load_demonstrations(tmp_path / f"run*.{suffix}"), log)
    assert "episode" in keys or demos.episode_ids[10] == "run 10"


def test_files_may_be_shards_and_one_that_lacks_a_column_is_named(log, tmp_path):
    log[:22].to_csv(tmp_path / "a.csv")
    log[22:].to_csv(tmp_path / "b.csv", sep=";")
    (tmp_path / "staff.csv").write_text("name,shift\nx,1\n")
    assert "not read: staff" in assert_is(load_demonstrations(tmp_path), log)
    log[22:].drop(columns="obs_2").to_csv(tmp_path / "b.csv")
    with pytest.raises(ConfoundryError, match=r"b\.csv lacks the column 'obs_2'"):
        load_demonstrations(tmp_path)
    with pytest.raises(ConfoundryError, match="matches no file"):
        load_demonstrations(tmp_path / "*.tsv")


@pytest.mark.parametrize("cell", ["", "NaN", "n/a"])
def test_blank_cells_are_gaps_and_blank_last_actions_end_an_episode(cell, log, read_text):
    holed = log.astype(object)
    holed.loc[[2, 10], "obs_2"] = holed.loc[[8, 9], "action"] = cell
    notices = assert_is(read_text(holed), log.drop([2, 8, 9, 10]), [2, 2, 3, 4, *[5] * 9])
    assert "2 rows at the ends of episodes have no action" in notices
    assert (
        "'obs_2' (2) are left out, and their episodes are split there: line 4, line 12" in notices
    )


def test_a_column_that_is_mostly_blank_is_refused(log, refusal):
    assert "48 of 60 rows" in refusal(log.assign(obs_2=log.obs_2.where(log.step == 0)))
    assert "'obs_2' has no values" in refusal(log.assign(obs_2=None))


def test_a_file_with_no_header_is_read_by_position(log, read_text, refusal):
    text = log.assign(note="fine").to_csv(index=False, header=False)
    assert "line 1 holds numbers, so the file has no header" in refusal(text)
    options = {"episode": "column_1", "obs": "column_3,column_4,column_5", "action": "column_6"}
    assert_is(read_text(text, **options), log)


@pytest.mark.parametrize("units", ["-,-,m,m/s,1/s,N", ",,[°C],1,%,kW\n,,Avg,Avg,Avg,Smp"])
def test_rows_of_units_are_skipped(units, log, read_text):
    text = log.to_csv(index=False).replace("\n", f"\n{units}\n", 1)
    assert "line 2 is skipped as units" in assert_is(read_text(text), log)


def test_words_are_a_category_and_prose_is_left_out(log, read_text, refusal, tmp_path):
    log = pd.concat([log, log.assign(episode=log.episode + 12)], ignore_index=True)
    roads = np.array(["wet", "dry", "icy"])[log.step % 3]
    demos = read_text(log.assign(obs_road=roads, observer=[f"no {n}" for n in log.index]))
    assert demos.observation_names[3:] == ("obs_road=dry", "obs_road=icy", "obs_road=wet")
    np.testing.assert_array_equal(demos.observations[:, 5], roads == "wet")
    assert "free text: observer" in demos.notices[0]
    for name in ("a.npz", "a.csv", "a.parquet", "a-v0"):
        save_demonstrations(demos, tmp_path / name)
        again = load_demonstrations(tmp_path / name, obs="obs_road")
        np.testing.assert_array_equal(again.logged_observations["obs_road"], roads)
    assert read_text(log.assign(obs_gear=log.step * 5.0), categorical="obs_gear").categories == {
        "obs_gear": ("0", "5", "10", "15", "20")
    }
    assert "has 'Wet', and 'wet' elsewhere" in refusal(log.assign(obs_road=["Wet", *roads[1:]]))
    assert "--categorical" in refusal(log.assign(obs_dose="5 mg"))
    oils = ("5W-30", "bio", "mineral")
    assert read_text(log.assign(obs_oil=np.resize(oils, len(log)))).categories == {"obs_oil": oils}
    for cells in (["5 mg", "6 mg", "none"], ["5", "off", "none"]):
        assert "number" in refusal(log.assign(obs_dose=np.resize(cells, len(log))))


@pytest.mark.parametrize("second", [[0, 1, 1, 0], ["on", "off", "off", "on"]])
def test_several_discrete_columns_are_one_label(second, read_text, tmp_path):
    frame = pd.DataFrame({"obs": [0.5] * 4, "action_a": [2, -1, 2, 2], "action_b": second})
    demos = read_text(frame)
    assert (len(demos.action_labels), demos.actions[0] == demos.actions[3]) == (3, True)
    assert summarize(demos)["actions"][0]["counts"] == {"-1": 1, "2": 3}
    for name in ("a.npz", "a.csv", "a-v0"):
        save_demonstrations(demos, tmp_path / name)
        logged = load_demonstrations(tmp_path / name).logged_actions
        assert logged.tolist() == frame[["action_a", "action_b"]].to_numpy().tolist()


def test_json_may_quote_its_numbers_or_leave_them_out(log, tmp_path):
    rows = (
        log[["episode", "step", "action"]]
        .assign(obs=log[OBS].to_numpy().tolist())
        .to_dict("records")
    )
    for row in rows[::2]:
        row["obs"] = list(map(str, row["obs"]))
    rows[4]["obs"][1] = rows[9]["obs"] = None
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert_is(load_demonstrations(tmp_path / "log.jsonl"), log.drop([4, 9]), [4, 4, *[5] * 10])


def test_images_in_a_table_are_skipped_and_never_read(log, tmp_path, monkeypatch):
    images = {
        "obs_top": [{"bytes": b"png", "path": "a.png"}] * 60,
        "obs_side": np.zeros((60, 8, 8, 3), int).tolist(),
    }
    pq.write_table(pa.table(log.to_dict("list") | images), tmp_path / "log.parquet")
    read, loaded = pq.ParquetFile.read, []
    monkeypatch.setattr(pq.ParquetFile, "read", lambda *a: loaded.append(read(*a)) or loaded[-1])
    for data in (tmp_path / "log.parquet", log.assign(obs_side=list(np.zeros((60, 8, 8, 3))))):
        assert "Images are skipped: obs_side" in assert_is(load_demonstrations(data), log)
    assert loaded[0].column_names == list(log.columns)
    with pytest.raises(ConfoundryError, match=r"no observations that can be read\. Images are"):
        load_demonstrations(tmp_path / "log.parquet", obs="obs_top")


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.hdf5", "log.npz", "log.jsonl"])
def test_a_git_lfs_pointer_is_named(name, tmp_path):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 48213\n"
    (tmp_path / name).write_text(pointer)
    for path in (tmp_path / name, tmp_path):
        with pytest.raises(ConfoundryError, match=r"pointer to 48,213 bytes.*git lfs pull"):
            load_demonstrations(path)


def test_inspect_shows_enough_digits_to_tell_large_values_apart():
    frame = pd.DataFrame({"obs": [9_998_998.2, 9_999_001.4], "action": 0.5})
    assert "9998998.2    9999001.4    9998999.8" in describe(summarize(load_demonstrations(frame)))


@pytest.mark.parametrize("error", [ValueError, KeyError, TypeError, AssertionError])
@pytest.mark.parametrize(
    ("module", "function", "name"),
    [
        (delimited, "_sniff", "log.csv"),
        (table_log, "arrange", "log.parquet"),
        (table_log, "_actions", "log-v0"),
        (hdf5, "leaves_of", "log-v0"),
    ],
)
def test_our_own_bug_is_not_called_a_damaged_file(
    error, module, function, name, log, tmp_path, monkeypatch
):
    def broken(*_):
        raise error("ours")

    save_demonstrations(load_demonstrations(log[:5]), tmp_path / name)
    monkeypatch.setattr(module, function, broken)
    with pytest.raises(error) as caught:
        load_demonstrations(tmp_path / name)
    assert caught.type is error


def test_a_users_reader_is_named_as_a_function(log, tmp_path):
    log.to_csv(tmp_path / "log.own", index=False)
    with pytest.raises(ConfoundryError, match="--reader"):
        load_demonstrations(tmp_path / "log.own")
    for reader in ("csv", "pandas:read_csv"):
        assert_is(load_demonstrations(tmp_path / "log.own", reader=reader), log)
