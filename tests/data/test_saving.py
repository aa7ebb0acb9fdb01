import csv
import json
from dataclasses import fields, replace
from pathlib import Path

import minari
import numpy as np
import pytest

from confoundry import ConfoundryError, Demonstrations, load_demonstrations, save_demonstrations
from confoundry.data.summary import summarize

NAMES = ["log.npz", "log.csv", "log.tsv", "log.parquet", "log-v0"]


def random_demonstrations(seed, labels=None):
    rng = np.random.default_rng(seed)
    lengths = np.append(rng.integers(2, 9, size=4), 1)  # The last has a single step.
    steps, terminated = lengths.sum(), rng.random(5) < 0.5
    return Demonstrations(
        observations=rng.normal(size=(steps, 3)) * [1e-12, 1, 1e15],
        actions=np.arange(steps) % len(labels) if labels else rng.uniform(size=(steps, 2)),
        lengths=lengths,
        action_labels=labels,
        action_bounds=None if labels else np.array([[0.0, 0], [1, 1]]),
        rewards=rng.normal(size=steps),
        terminated=terminated,
        truncated=~terminated,
        final_observations=rng.normal(size=(5, 3)),
    )


@pytest.mark.parametrize("labels", [None, (-1, 0, 3), ("=a", "b, c", "é")])
@pytest.mark.parametrize("name", NAMES)
def test_a_round_trip_keeps_every_bit(name, labels, tmp_path):
    demos = random_demonstrations(NAMES.index(name), labels)
    save_demonstrations(demos, tmp_path / name)
    loaded = load_demonstrations(tmp_path / name)
    ignored = {"source", "layout"}
    if name not in ("log.npz", "log-v0"):
        ignored |= {"final_observations", "action_bounds", "notices", "table_rows"}
        ignored |= {"episode_ids", "steps", "episode_column", "step_column"}
    for field in {field.name for field in fields(demos)} - ignored:
        np.testing.assert_equal(getattr(loaded, field), getattr(demos, field), err_msg=field)


def test_minari_opens_what_we_write_and_padding_does_not_come_back(tmp_path):
    demos = replace(random_demonstrations(0), final_observations=None, rewards=None)
    save_demonstrations(demos, tmp_path / "my log")
    dataset = minari.MinariDataset(tmp_path / "my log" / "data")
    assert dataset.spec.total_steps == len(demos)
    episodes = list(dataset.iterate_episodes())
    np.testing.assert_array_equal(
        np.vstack([e.observations[:-1] for e in episodes]), demos.observations
    )
    assert [e.terminations[-1] for e in episodes] == demos.terminated.tolist()
    loaded = load_demonstrations(tmp_path / "my log")
    assert loaded.final_observations is None
    assert loaded.rewards is None


def test_pieces_of_one_episode_stay_apart_in_a_table(tmp_path):
    demos = replace(random_demonstrations(0), episode_ids=np.array([1, 1, 1, 2, 2]))
    save_demonstrations(demos, tmp_path / "log.csv")
    np.testing.assert_array_equal(load_demonstrations(tmp_path / "log.csv").lengths, demos.lengths)


def test_text_stays_text_in_a_spreadsheet_and_reads_back(tmp_path):
    ids = ["'=quoted", "+1+1", "-a", "=1+1", "@SUM(A1)"]
    demos = replace(random_demonstrations(0), episode_ids=np.array(ids), action_names=("=x", "y"))
    save_demonstrations(demos, tmp_path / "log.csv")
    header, *rows = csv.reader((tmp_path / "log.csv").read_text().splitlines())
    assert "'=x" in header
    assert {row[0] for row in rows} == {f"'{name}" for name in ids}
    assert load_demonstrations(tmp_path / "log.csv", action="=x,y").episode_ids.tolist() == ids


@pytest.mark.parametrize("name", NAMES)
def test_nothing_is_replaced_unasked(name, tmp_path):
    first, second = random_demonstrations(1), random_demonstrations(2)
    save_demonstrations(first, tmp_path / name)
    with pytest.raises(ConfoundryError, match="--force"):
        save_demonstrations(second, tmp_path / name)
    np.testing.assert_array_equal(load_demonstrations(tmp_path / name).actions, first.actions)
    save_demonstrations(second, tmp_path / name, overwrite=True)
    np.testing.assert_array_equal(load_demonstrations(tmp_path / name).actions, second.actions)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(ConfoundryError, match="holds something else"):
        save_demonstrations(random_demonstrations(0), tmp_path, overwrite=True)
    assert (tmp_path / "thesis.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["log.npz", "log.parquet", "log-v0/data/main_data.hdf5"])
def test_a_truncated_file_is_refused(name, tmp_path):
    target, file = tmp_path / Path(name).parts[0], tmp_path / name
    save_demonstrations(random_demonstrations(0), target)
    whole = file.read_bytes()
    for share in (0.001, 0.3, 0.6, 0.99):
        file.write_bytes(whole[: int(len(whole) * share)])
        with pytest.raises(ConfoundryError, match=f"{target.name}.*cut short"):
            load_demonstrations(target)


def test_version_1_of_the_format_still_opens():
    demos = load_demonstrations(Path(__file__).parent / "fixtures" / "version-1.npz")
    assert demos.observations.tolist() == [[0.5, 1], [1.5, 2], [2.5, 3]]
    assert demos.logged_actions.ravel().tolist() == ["low", "high", "low"]
    assert (demos.episode_ids.tolist(), demos.steps.tolist()) == (["a", "b"], [5, 6, 0])
    assert (demos.observation_names, demos.step_column) == (("speed", "gap"), "clock")


def test_a_later_version_asks_for_an_upgrade(tmp_path):
    np.savez(tmp_path / "log.npz", confoundry=json.dumps({"version": 3}))
    with pytest.raises(ConfoundryError, match="Upgrade"):
        load_demonstrations(tmp_path / "log.npz")


def test_the_summary_matches_pandas_and_lists_problems(log):
    log = log.assign(obs_0=7.0, obs_3=log.action)[:-3]
    summary = summarize(load_demonstrations(log))
    assert (summary["episodes"], summary["steps"], summary["lengths"]["min"]) == (12, 57, 2)
    for column in summary["observations"]:
        values = log[column.pop("name")]
        expected = [values.min(), values.max(), values.mean(), values.std(ddof=0)]
        assert list(column.values()) == pytest.approx(expected)
    problems = " ".join(summary["problems"])
    for problem in ("'obs_0' is constant", "'action' is a copy of 'obs_3'", "1 of 12 episodes"):
        assert problem in problems
