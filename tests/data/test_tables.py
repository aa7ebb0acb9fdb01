import csv
import gzip

import numpy as np
import pandas as pd
import pytest

from confoundry import ConfoundryError, load_demonstrations
from confoundry.data import limits
from confoundry.data.columns import name_key


def text(frame, **options):
    return frame.to_csv(index=False, **options)


def assert_is(demos, log):
    assert [*map(name_key, demos.observation_names)] == ["obs_0", "obs_2", "obs_10"]
    assert [*map(name_key, demos.action_names)] == ["action"]
    np.testing.assert_array_equal(demos.observations, log[["obs_0", "obs_2", "obs_10"]])
    np.testing.assert_array_equal(demos.actions, log[["action"]])
    assert demos.lengths.tolist() == [5] * 12


def grouped(log, thousands, mark):
    spelling = str.maketrans({",": thousands, ".": mark})
    numbers = {
        name: log[name].map(lambda x: f"{x:,.5f}".translate(spelling)) for name in log.columns[2:]
    }
    return log.assign(**numbers)


SAVED_AS = {
    "clean": text,
    "semicolons and decimal commas": lambda log: text(log, sep=";", decimal=","),
    "quoted decimal commas": lambda log: text(log, decimal=","),
    "tabs": lambda log: text(log, sep="\t"),
    "pipes": lambda log: text(log, sep="|"),
    "aligned with spaces": lambda log: log.to_string(index=False) + "\n",
    "spaces and quotes": lambda log: text(log, sep=" ", quoting=csv.QUOTE_ALL),
    "spaces under a title": lambda log: "Date:,2024\n" + text(log, sep=" ", decimal=","),
    "separators in a name": lambda log: text(log.assign(**{"a, b, c|d": "x"}), sep=";"),
    "byte-order mark": lambda log: "\ufeff" + text(log),
    "windows line ends": lambda log: text(log, lineterminator="\r\n"),
    "no final line break": lambda log: text(log).rstrip(),
    "all quoted": lambda log: text(log, quoting=csv.QUOTE_ALL),
    "upper case": lambda log: text(log.rename(columns=str.upper)),
    "spaces in names": lambda log: text(log.rename(columns=lambda name: name.replace("_", " "))),
    "stray spaces": lambda log: text(log).replace(",", " , "),
    "empty rows": lambda log: text(log).replace("\n3,", "\n\n,,,,,\n  \n3,"),
    "trailing separators": lambda log: text(log).replace("\n", ",\n"),
    "title": lambda log: "Observations and actions, by episode\nsep=,\n\n" + text(log),
    "comments": lambda log: "# " + text(log).replace("\n4,0", "\n# restarted\n4,0"),
    "totals": lambda log: text(log) + "Total,,1,2,3,4\n",
    "two files joined": lambda log: text(log[:22]) + text(log[22:]),
    "pandas index": lambda log: log.to_csv(),
    "shuffled": lambda log: text(log.sample(frac=1, random_state=0)),
    "columns reversed": lambda log: text(log[log.columns[::-1]]),
    "text ids": lambda log: text(log.assign(episode="run " + log.episode.astype(str))[::-1]),
    "float keys": lambda log: text(log.astype(float)[::-1]),
    "no step column": lambda log: text(log.sort_values(["step", "episode"]).drop(columns="step")),
    "notes": lambda log: text(log.assign(note='a, "b"\nc')),
    "typographic minus": lambda log: text(log).replace(",-", ",\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("spelling", SAVED_AS)
def test_a_table_gives_the_same_arrays_however_it_was_saved(spelling, log, read_text):
    assert_is(read_text(SAVED_AS[spelling](log)), log)


@pytest.mark.parametrize(("thousands", "mark"), [(",", "."), (".", ","), (" ", ","), ("'", ".")])
def test_thousands_separators(thousands, mark, log, read_text):
    log["obs_2"] = (log.obs_2 * 1000).round(2)
    assert_is(read_text(text(grouped(log, thousands, mark), sep=";")), log)


def test_typed_and_compressed_tables_match_the_text(log, tmp_path):
    shuffled = log.sample(frac=1, random_state=1)
    shuffled.to_parquet(tmp_path / "log.parquet")
    shuffled.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(text(shuffled).encode()))
    frames = [
        shuffled,
        shuffled.set_index(["episode", "step"]),
        shuffled.astype({"episode": "category"}),
    ]
    for data in [*tmp_path.iterdir(), *frames]:
        assert_is(load_demonstrations(data), log)


@pytest.mark.parametrize("seed", range(10))
def test_random_tables_match_pandas_to_the_last_bit(seed, read_text):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 9, size=rng.integers(2, 15))
    values = rng.normal(size=(lengths.sum(), 3)) * 10.0 ** rng.integers(-30, 30, size=3)
    frame = pd.DataFrame(values, columns=["obs_a", "obs_b", "action"])
    frame["episode"] = np.repeat(np.arange(len(lengths)) - 3, lengths)
    frame["step"] = frame.groupby("episode").cumcount() + rng.integers(-5, 5)
    options = {"sep": str(rng.choice(list(",;\t|"))), "decimal": str(rng.choice([".", ","]))}
    demos = read_text(text(frame.sample(frac=1, random_state=seed), **options))
    np.testing.assert_array_equal(np.hstack([demos.observations, demos.actions]), values)
    np.testing.assert_array_equal(demos.lengths, lengths)


@pytest.mark.parametrize("cell", ["inf", "-1e999", "broken", "#DIV/0!", "3 kg", "0,5"])
@pytest.mark.parametrize("column", ["obs_2", "action"])
def test_a_bad_cell_is_named_by_the_line_an_editor_shows(cell, column, log, refusal):
    log = log.astype({column: object}).assign(note="two\nlines")[::-1]
    log.loc[57, column] = cell
    # A title, an empty line and the header, then two rows of two lines each.
    assert f"line 8: column '{column}'" in refusal("Title\n\n" + text(log))


def test_a_bad_cell_in_a_typed_table_is_named(log, tmp_path):
    log.loc[7, "obs_2"] = np.inf
    log.to_parquet(tmp_path / "log.parquet")
    with pytest.raises(ConfoundryError, match=r"log\.parquet, row 8: column 'obs_2' is inf"):
        load_demonstrations(tmp_path / "log.parquet")
    log = log.astype(object)
    log.loc[7, "obs_2"] = "high"
    with pytest.raises(ConfoundryError, match="index 7: column 'obs_2' has 'high'"):
        load_demonstrations(log[::-1])


def test_duplicate_steps_name_both_lines(log, refusal):
    message = refusal(pd.concat([log, log[7:8]]))
    assert "line 62: column 'step'" in message
    assert "step '2' of episode '1' is also on line 9" in message


def test_steps_that_restart_with_no_episode_column_start_episodes(log, read_text, refusal):
    log = log.rename(columns={"episode": "batch"})
    assert_is(read_text(log), log)
    assert "pass --episode 'batch'" in refusal(log.sort_values("step"))


def test_with_no_episode_column_the_log_is_one_episode_or_follows_its_flags(log, read_text):
    bare = log.drop(columns=["episode", "step"])
    demos = read_text(bare)
    assert demos.lengths.tolist() == [60]
    assert "one long episode" in demos.notices[0]
    assert_is(read_text(bare.assign(done=log.step == 4)), log)


def test_a_file_cut_anywhere_in_its_last_row_is_refused(log, refusal):
    whole = text(log, float_format="%.5f")
    for end in range(whole.rindex("\n", 0, -1) + 2, len(whole) - 1):
        assert "line 61" in refusal(whole[:end])


def test_an_open_quotation_mark_does_not_swallow_the_rest(log, refusal):
    lines = text(log.assign(note="fine")).splitlines()
    lines[9] = lines[9].replace("fine", '"oops')
    assert "line 10" in refusal("\n".join(lines))


def test_a_row_with_too_many_cells_is_refused(log, refusal):
    assert "line 62: the row goes on" in refusal(text(log) + "12,0,1,5,2,3,4\n")


def test_a_number_that_could_be_thousands_follows_its_neighbours_or_is_refused(read_text, refusal):
    assert read_text("obs;action\n1.250;0,5\n").observations[0, 0] == 1250
    assert read_text("obs;action\n1,250;0,5\n").observations[0, 0] == 1.25
    assert read_text("obs,action\n1.250,7\n").observations[0, 0] == 1.25
    assert "line 2: column 'obs' has '1,250', which could be" in refusal("obs;action\n1,250;7\n")


def test_named_columns_keep_the_order_and_spelling_given(read_text):
    content = "Run,Tick,Speed [m/s],T,Gas,Who\n1,1,4,9,.5,x\n1,0,3,8,.25,y\n"
    demos = read_text(
        content, episode="run", step="tick", obs="T, speed [m/s],tick", action=["Gas"]
    )
    assert demos.observation_names == ("T", "speed [m/s]", "tick")
    assert demos.observations.tolist() == [[8, 3, 0], [9, 4, 1]]
    assert (demos.episode_column, demos.step_column) == ("Run", "Tick")
    assert demos.notices == ("Not used: Who.",)


def test_a_star_takes_every_other_column(read_text):
    demos = read_text("step,b,action,a\n0,1,.5,2\n", obs="*")
    assert demos.observation_names == ("a", "b")


def test_column_faults_name_the_fix(log, refusal):
    assert "Did you mean 'obs_10'?" in refusal(log, obs="obs10")
    assert "Its columns are: speed, gas. Name the right one with --obs" in refusal(
        "speed,gas\n1,2\n"
    )
    assert "both called" in refusal("obs,OBS,action\n1,2,3\n")
    assert "named twice" in refusal(log, obs="action", action="action")


@pytest.mark.parametrize(
    ("actions", "discrete", "labels"),
    [
        ([0, 2, 1], None, (0, 1, 2)),
        ([-1.0, 1.0, 1.0], None, (-1, 1)),
        ([0, 37, 100], None, None),
        ([0, 37, 100], True, (0, 37, 100)),
        ([0, 2, 1], False, None),
        (["up", "none", "down"], None, ("down", "none", "up")),
        (["10 mg", "5 mg", "5 mg"], True, ("10 mg", "5 mg")),
        ([True, False, True], None, (0, 1)),
    ],
)
def test_actions_are_discrete_or_continuous(actions, discrete, labels, read_text):
    demos = read_text(pd.DataFrame({"obs": [1, 2, 3], "action": actions}), discrete=discrete)
    assert demos.action_labels == labels
    assert demos.logged_actions[:, 0].tolist() == actions
    guessed = discrete is None and not isinstance(actions[0], str)
    assert any("whole numbers" in notice for notice in demos.notices) == guessed


def test_labels_that_look_alike_are_merged_or_refused(read_text, refusal):
    demos = read_text("obs,action\n1,café noir\n2,cafe\u0301\xa0noir\n3,tea\n")
    assert demos.action_labels == ("café noir", "tea")
    assert "line 3: column 'action' has 'UP'" in refusal("obs,action\n1,up\n2,UP\n3,up\n")


def test_an_impossible_kind_of_action_is_refused(refusal):
    assert "fractions" in refusal("obs,action\n1,0.5\n", discrete=True)
    assert "line 2: column 'action' has 'up'" in refusal("obs,action\n1,up\n", discrete=False)


def test_limits_are_stated(log, refusal, monkeypatch):
    assert "line 2 is longer than the limit" in refusal("obs,action\n" + "1" * 2_000_000)
    assert "limit is 10,000" in refusal(",".join(f"obs{i}" for i in range(10_001)) + "\n")
    assert "limit is 10,000" in refusal(("a," * 100_000 + "\n") * 50)
    monkeypatch.setattr(limits, "MAX_VALUES", 100)
    assert "more than 100 values" in refusal(log)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", b"", "is empty"),
        ("log.csv", b"\n\n", "no header"),
        ("log.csv", b"obs,action\n", "no rows"),
        ("log.csv", "obs,action\n1,2\n".encode("utf-16"), "not UTF-8"),
        ("log.pkl", b"x", "pickle"),
        ("log.xlsx", b"x", r"Save it as \.csv"),
        ("log.jsonl", b'{"obs": 1, "action": 2}\n\n{"obs": 1, "ac', "line 3 is cut short"),
        ("log.jsonl", b'{"obs": [1], "action": 2}\n{"obs": ["x"], "action": 2}', "line 2: col"),
        (
            "log.jsonl",
            b'{"obs": [1, 2], "action": 2}\n' * 2 + b'{"obs": [1], "action": 2}',
            "line 3",
        ),
        ("log.jsonl", b'{"action": 1, "obs": ' + b"[" * 30 + b"1" + b"]" * 30 + b"}", "16 levels"),
        ("log.jsonl", b'{"obs":' * 5000, "line 1"),
        ("log.json", b'[\n{"obs": 1},\n{"obs": 2,}\n]', "line 3 .*trailing comma"),
        ("log.json", b'[{"obs": 1}, 2]', "record 2 is not a JSON object"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unreadable_files_get_a_message(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ConfoundryError, match=message):
        load_demonstrations(tmp_path / name)
