"""The general reader of HDF5 and npz: the same log, however its arrays are laid out."""

import shlex

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from confoundry import ConfoundryError, Policy, load_demonstrations
from confoundry.policy.prediction import read_log
from confoundry.policy.storage import PolicySpec

LENGTHS = [12, 7, 12, 9]
_rng = np.random.default_rng(0)
STATES = [10 * _rng.normal(size=3) + _rng.normal(size=(n + 1, 3)) for n in LENGTHS]
MOVES = [_rng.normal(size=(n, 2)) for n in LENGTHS]
OBS, ACTIONS = np.vstack([s[:-1] for s in STATES]), np.vstack(MOVES)
EPISODE = np.repeat(range(4), LENGTHS)
TIME = np.concat([np.arange(n) for n in LENGTHS])
LAST = np.roll(TIME == 0, -1)
FLAT = {"observations": OBS, "actions": ACTIONS}
IMAGES = np.zeros((40, 32, 32, 3), np.uint8)


def each(arrays):
    """The arrays of every episode, from a function of its number, states and actions."""
    parts = map(arrays, range(4), STATES, MOVES, strict=True)
    return {path: values for part in parts for path, values in part.items()}


def stacked(parts, fill=0.0):
    longest = max(map(len, parts))
    padding = [[(0, longest - len(part))] + [(0, 0)] * (part.ndim - 1) for part in parts]
    return np.stack(
        [np.pad(p, pad, constant_values=fill) for p, pad in zip(parts, padding, strict=True)]
    )


PADDED = {"obs": stacked([s[:-1] for s in STATES], 5.0), "actions": stacked(MOVES, 5.0)}
VALID = stacked([np.ones(n) for n in LENGTHS])
SIDE_BY_SIDE = np.argsort(TIME, kind="stable")
LAYOUTS = {
    "d3rlpy 1": FLAT | {"terminals": LAST & (EPISODE == 1), "episode_terminals": LAST * 1.0},
    "d3rlpy 2": each(lambda e, s, a: {f"observations_{e}": s[:-1], f"actions_{e}": a}),
    "d3rlpy 2, tuples": each(
        lambda e, s, a: {
            f"observations_{e}_0": s[:, :2],
            f"observations_{e}_1": s[:, 2:],
            f"actions_{e}": a,
        }
    ),
    "robomimic": each(
        lambda e, s, a: {
            f"data/demo_{e * 4}/obs/arm": s[:-1, :2],
            f"data/demo_{e * 4}/obs/camera": IMAGES[: len(a)],
            f"data/demo_{e * 4}/obs/grip": s[:-1, 2],
            f"data/demo_{e * 4}/actions": a,
            f"data/demo_{e * 4}/dones": np.arange(len(a)) % 5 > 2,
        }
    ),
    "named groups": each(lambda e, s, a: {f"{'abcd'[e]}/state": s, f"{'abcd'[e]}/action": a}),
    "groups by role": each(lambda e, s, a: {f"obs/run{e}": s, f"actions/run{e}": a}),
    "ends in another group": {
        "data/state": OBS,
        "data/action": ACTIONS,
        "meta/episode_ends": np.cumsum(LENGTHS),
    },
    "lengths": FLAT | {"episode_lengths": LENGTHS},
    "first rows": FLAT | {"episode_starts": np.flatnonzero(TIME == 0)},
    "text ids": FLAT | {"episode": np.array(list("zbxa"), "S")[EPISODE]},
    "ids side by side": {k: v[SIDE_BY_SIDE] for k, v in (FLAT | {"episode": EPISODE}).items()},
    "an array for each column": {f"obs_{n}": OBS[:, n] for n in range(3)}
    | {f"action_{n}": ACTIONS[:, n] for n in range(2)}
    | {"done": LAST, "obs_mean": np.zeros(3), "action_prob": np.ones(40)},
    "big-endian": {"obs": OBS.astype(">f8"), "actions": ACTIONS, "done": LAST.astype(">i4")},
    "records": {
        "log": np.rec.fromarrays(
            [OBS, ACTIONS, LAST], [("obs", "f8", 3), ("action", "f8", 2), ("done", "?")]
        )
    },
    "axis with lengths": PADDED | {"lengths": LENGTHS},
    "axis with a mask": PADDED | {"mask": VALID},
    "axis with flags that stay set": PADDED
    | {"dones": np.roll(VALID, -1, 1) * (np.arange(12) < 11) == 0},
    "axis with zeros": {"obs": stacked(STATES), "actions": stacked(MOVES)},
    "axis with NaN": {"obs": stacked(STATES, np.nan), "actions": stacked(MOVES, np.nan)},
    "time first": {name: v.swapaxes(0, 1) for name, v in (PADDED | {"valid": VALID}).items()},
}
OWN_NAMES = {"plant/x": OBS, "plant/ctrl": ACTIONS, "clock/time": TIME * 0.1}
NEEDING_OPTIONS = {
    "ids": OWN_NAMES | {"run": EPISODE + 5},
    "lengths": OWN_NAMES | {"traj_len": LENGTHS},
    "last steps": OWN_NAMES | {"run_over": LAST},
    "first steps": OWN_NAMES | {"reset": (TIME == 0) * 1.0},
    "offsets": OWN_NAMES | {"run_offsets": np.cumsum([0, *LENGTHS])},
    "last rows": OWN_NAMES | {"run_ends": np.cumsum(LENGTHS) - 1},
    "step types": OWN_NAMES | {"step_type": (TIME > 0) * 1 + LAST},
    "counter": OWN_NAMES | {"run_step": TIME},
    "groups": each(lambda e, s, a: {f"trial{e}/in/x": s, f"trial{e}/out/command": a}),
    "numbered": each(lambda e, s, a: {f"x_{e}": s, f"u_{e}": a}),
    "axis": {"x": PADDED["obs"], "u": PADDED["actions"], "traj_len": LENGTHS},
}


def write(path, arrays):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


def assert_is_the_log(demos):
    np.testing.assert_array_equal(demos.observations, OBS)
    np.testing.assert_array_equal(demos.actions, ACTIONS)
    assert demos.lengths.tolist() == LENGTHS


def assert_predicts(demos, path):
    """A policy that was fitted to the file finds its columns and episodes there again."""
    spec = PolicySpec.from_log(demos, about={"episode_column": demos.episode_column})
    again = read_log(Policy.from_layers(spec, [(np.zeros((2, 3)), np.zeros(2))]), path)
    np.testing.assert_array_equal(again.observations, OBS)
    assert again.lengths.tolist() == LENGTHS


@pytest.mark.parametrize("name", ["log.h5", "log.npz"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_usual_names_need_no_options(layout, name, tmp_path):
    path = write(tmp_path / name, LAYOUTS[layout])
    assert_is_the_log(demos := load_demonstrations(path))
    assert_predicts(demos, path)


@pytest.mark.parametrize("layout", NEEDING_OPTIONS)
def test_the_proposed_options_read_other_names(layout, tmp_path):
    path = write(tmp_path / "log.h5", NEEDING_OPTIONS[layout])
    with pytest.raises(ConfoundryError, match=r"(?s)It holds:.*x.* float64") as caught:
        load_demonstrations(path)
    words = shlex.split(str(caught.value).partition("try: ")[2])
    options = {flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)}
    assert_is_the_log(demos := load_demonstrations(path, **options))
    assert_predicts(demos, path)


@pytest.mark.parametrize(
    "options",
    [
        {"obs": "obs/arm,grip"},
        {"obs": "obs_arm*,obs_grip_0", "action": "action_0,action_1"},
        {"obs": "data/*/obs", "action": "data/demo_*/actions"},
        {"episode": "data"},
        {"episode": "data/demo_*"},
    ],
    ids=str,
)
def test_options_name_arrays_groups_or_columns(options, tmp_path):
    assert_is_the_log(
        load_demonstrations(write(tmp_path / "a.h5", LAYOUTS["robomimic"]), **options)
    )


def test_a_mask_is_named_and_picks_episodes(tmp_path):
    mask = {"mask/valid": np.array(["demo_12", "demo_4"], "S")}
    path = write(tmp_path / "log.h5", LAYOUTS["robomimic"] | mask)
    assert "mask/valid (2 episodes, 16 steps)" in load_demonstrations(path).notices[0]
    assert load_demonstrations(path, episode="mask/valid").lengths.tolist() == [7, 9]


def test_d3rlpys_flags_keep_terminated_and_truncated_apart(tmp_path):
    flags = each(lambda e, s, a: {f"terminated_{e}": e == 1})
    for arrays in (LAYOUTS["d3rlpy 2"] | flags, LAYOUTS["d3rlpy 1"]):
        demos = load_demonstrations(write(tmp_path / "log.h5", arrays))
        assert demos.terminated.tolist() == [False, True, False, False]
    assert demos.truncated.tolist() == [True, False, True, True]


@pytest.mark.parametrize("suffix", [".h5", ".npz", "/{}.npy"])
def test_a_folder_or_a_glob_has_a_file_for_each_episode(suffix, tmp_path):
    for number, (states, moves) in enumerate(zip(STATES, MOVES, strict=True)):
        arrays = {"obs": states, "actions": moves, "dones": np.arange(len(moves)) > 4}
        if suffix.endswith("npy"):
            (tmp_path / f"run_{number * 4}").mkdir()
            for name, values in arrays.items():
                np.save(tmp_path / f"run_{number * 4}" / name, values)
        else:
            write(tmp_path / f"run_{number * 4}{suffix}", arrays)
    for path in (tmp_path, tmp_path / "run_*"):
        assert_is_the_log(demos := load_demonstrations(path))
        assert demos.episode_ids.tolist() == ["run_0", "run_4", "run_8", "run_12"]


def test_images_are_never_loaded_and_every_array_left_out_is_named(tmp_path):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file.update({"obs/state": OBS, "obs/task": ["push"] * 40, "actions": ACTIONS, "done": LAST})
        file["infos/qpos"] = OBS
        # Larger than any machine's memory, and never written.
        file.create_dataset("obs/top", (40, 10**5, 10**5, 3), "u1", chunks=(1, 8, 8, 3))
    assert_is_the_log(demos := load_demonstrations(tmp_path / "log.h5"))
    for name in ("Images are skipped: obs/top", "skipped: obs/task", "Not used: infos/qpos"):
        assert name in " ".join(demos.notices)
    with pytest.raises(ConfoundryError, match="only images"):
        load_demonstrations(tmp_path / "log.h5", obs="top")
    demos = load_demonstrations(tmp_path / "log.h5", categorical="obs/task")
    assert demos.categories == {"obs_task": ("push",)}


def test_a_small_matrix_for_each_step_is_neither_an_image_nor_episodes():
    states = np.arange(40 * 12.0).reshape(40, 3, 4)
    demos = load_demonstrations({"obs": states, "actions": ACTIONS})
    np.testing.assert_array_equal(demos.observations, states.reshape(40, 12))


def test_time_along_the_last_axis_is_not_read_as_a_few_wide_steps():
    with pytest.raises(ConfoundryError, match="Transpose them"):
        load_demonstrations({"obs": OBS.T, "actions": ACTIONS.T})
    rows = {"obs": OBS[:, :2].T, "actions": ACTIONS.T}
    demos = load_demonstrations(rows, episode="axis0")
    np.testing.assert_array_equal(demos.actions[:, 0], ACTIONS.T.ravel())
    assert demos.lengths.tolist() == [40, 40]


def test_d3rlpy_may_save_a_single_episode():
    arrays = {"observations_0": OBS, "actions_0": ACTIONS, "terminated_0": True, "version": "2.1"}
    assert load_demonstrations(arrays).terminated.tolist() == [True]


def test_nan_in_arrays_is_a_gap():
    states = np.where(np.arange(40)[:, None] == 3, np.nan, OBS)
    demos = load_demonstrations(FLAT | {"observations": states, "dones": LAST})
    assert demos.lengths.tolist() == [3, 8, 7, 12, 9]
    assert "episode 0, step 3" in demos.notices[-1]


def test_a_broken_episode_is_named(tmp_path):
    arrays = LAYOUTS["named groups"] | {"c/state": STATES[2][:, :2]}
    with pytest.raises(ConfoundryError, match=r"episode c has it as \(13, 2\)"):
        load_demonstrations(write(tmp_path / "log.h5", arrays))


@pytest.mark.parametrize("names", [("obs", "acts", "rews"), ("observations", "actions", "rewards")])
def test_a_table_may_have_a_row_for_each_episode(names, tmp_path):
    values = (
        [s.tolist() for s in STATES],
        [a.tolist() for a in MOVES],
        [[1.0] * n for n in LENGTHS],
    )
    table = pa.table(dict(zip(names, values, strict=True)) | {"terminal": [True] * 4})
    pq.write_table(table, tmp_path / "log.parquet")
    table.to_pandas().to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    assert_is_the_log(demos := load_demonstrations(tmp_path / "log.parquet"))
    assert_predicts(demos, tmp_path / "log.parquet")
    np.testing.assert_array_equal(demos.final_observations, [s[-1] for s in STATES])
    assert (demos.rewards.sum(), demos.terminated) == (40, None)
    assert load_demonstrations(tmp_path / "log.jsonl").lengths.tolist() == LENGTHS
