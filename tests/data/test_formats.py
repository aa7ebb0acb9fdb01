"""Other libraries' formats. Minari's and RLlib's files come from their own writers."""

import json
from pathlib import Path

import h5py
import minari
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from confoundry import ConfoundryError, load_demonstrations
from confoundry.data.windows import window_rows

SAMPLES = Path(__file__).parents[3] / "shared" / "samples"
LENGTHS = [4, 1, 3]
_rng = np.random.default_rng(0)
STATES = [_rng.normal(size=(n + 1, 3)).astype(np.float32) for n in LENGTHS]
MOVES = [_rng.uniform(-1, 1, size=(n, 2)).astype(np.float32) for n in LENGTHS]
OBS, NEXT = np.vstack([s[:-1] for s in STATES]), np.vstack([s[1:] for s in STATES])
ACTIONS = np.vstack(MOVES)
EPISODE = np.repeat([0, 1, 2], LENGTHS)
TIME = np.concatenate([np.arange(n) for n in LENGTHS])
TERMINALS, TIMEOUTS = np.arange(8) == 3, np.arange(8) == 4

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")


def assert_read(path, finals=False):
    demos = load_demonstrations(path)
    np.testing.assert_array_equal(demos.observations, OBS)
    np.testing.assert_array_equal(demos.actions, ACTIONS)
    assert demos.lengths.tolist() == LENGTHS
    assert demos.observation_names == ("obs_0", "obs_1", "obs_2")
    assert demos.action_names == ("action_0", "action_1")
    if finals:
        np.testing.assert_array_equal(demos.final_observations, [s[-1] for s in STATES])
    return demos


def npz(tmp_path, **arrays):
    np.savez(tmp_path / "log.npz", **arrays)
    return tmp_path / "log.npz"


@pytest.mark.parametrize(
    "boundaries",
    [
        {"terminals": TERMINALS, "timeouts": TIMEOUTS},
        {"dones": (TERMINALS | TIMEOUTS)[:, None].astype(float)},
        {"episode_starts": TIME == 0},
        {"episode_ids": EPISODE},
        {"terminals": TERMINALS, "next_observations": NEXT},
    ],
    ids=lambda boundaries: "+".join(boundaries),
)
def test_flat_arrays_find_every_episode_though_the_last_is_unflagged(boundaries, tmp_path):
    assert_read(npz(tmp_path, obs=OBS, actions=ACTIONS, **boundaries))
    with h5py.File(tmp_path / "log.hdf5", "w") as file:
        file.update({"observations": OBS, "actions": ACTIONS, "infos/qpos": OBS} | boundaries)
    assert_read(tmp_path / "log.hdf5")


def test_terminated_and_truncated_stay_apart_and_windows_cross_neither(tmp_path):
    demos = assert_read(
        npz(tmp_path, obs=OBS, actions=ACTIONS, terminals=TERMINALS, timeouts=TIMEOUTS)
    )
    assert demos.terminated.tolist() == [True, False, False]
    assert demos.truncated.tolist() == [False, True, False]
    assert (EPISODE[window_rows(demos.time, 3)] == EPISODE[:, None]).all()


def test_absent_timeouts_get_a_notice(tmp_path):
    demos = load_demonstrations(npz(tmp_path, obs=OBS, actions=ACTIONS, terminals=TERMINALS))
    assert demos.lengths.tolist() == [4, 4]
    assert "No 'timeouts'" in demos.notices[0]


@pytest.mark.parametrize("finals", [False, True])
def test_t_and_t_plus_one_observations_both_load(finals, tmp_path):
    obs = np.vstack(STATES) if finals else OBS
    infos = np.array([{}] * 8)
    assert_read(npz(tmp_path, obs=obs, acts=ACTIONS, indices=[4, 5], infos=infos), finals)
    assert_read(npz(tmp_path, obs=obs, actions=ACTIONS, episode_starts=TIME == 0), finals)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"obs": OBS[:7], "actions": ACTIONS}, "7 observations for 8 actions"),
        ({"obs": OBS, "acts": ACTIONS, "indices": [4, 4]}, "episode 1 with no steps"),
        ({"obs": OBS, "actions": ACTIONS, "dones": [1]}, "'dones' should hold one value"),
        ({"obs": OBS}, "no array 'actions'"),
        ({"obs": np.array([{}] * 8), "actions": ACTIONS}, "pickled"),
        ({"obs": np.where(OBS[5, 1] == OBS, np.inf, OBS), "actions": ACTIONS}, "step 5.*'obs_1'"),
    ],
)
def test_broken_arrays_are_named(arrays, message, tmp_path):
    with pytest.raises(ConfoundryError, match=message):
        load_demonstrations(npz(tmp_path, **arrays))


def test_an_array_beyond_the_limit_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        for name in ("observations", "actions"):
            file.create_dataset(name, (10**11, 4), "f4", chunks=(10, 4))
    with pytest.raises(ConfoundryError, match="limit"):
        load_demonstrations(tmp_path / "log.h5")


def test_options_apply_to_arrays_too(tmp_path):
    path = npz(tmp_path, obs=OBS, actions=EPISODE * 40)
    assert load_demonstrations(path).action_labels == (0, 40, 80)
    demos = load_demonstrations(path, obs="obs_2,obs_0", discrete=False)
    np.testing.assert_array_equal(demos.observations, OBS[:, [2, 0]])
    np.testing.assert_array_equal(demos.actions[:, 0], EPISODE * 40)
    with pytest.raises(ConfoundryError, match="no array 'run'"):
        load_demonstrations(path, episode="run")


@pytest.mark.skipif(not SAMPLES.exists(), reason="the samples are not in this checkout")
@pytest.mark.parametrize(("name", "labels"), [("cartpole", (0, 1)), ("pendulum", None)])
def test_imitations_own_files(name, labels):
    path = SAMPLES / f"imitation_{name}.npz"
    demos = load_demonstrations(path)
    with np.load(path) as raw:
        episodes = np.split(raw["obs"], raw["indices"] + np.arange(len(raw["indices"])) + 1)
        np.testing.assert_array_equal(demos.logged_actions.ravel(), raw["acts"].ravel())
    np.testing.assert_array_equal(demos.observations, np.vstack([obs[:-1] for obs in episodes]))
    assert demos.action_labels == labels
    assert demos.terminated is None


def imitation_folder(folder, states):
    """The layout of `datasets.save_to_disk`, which imitation's `serialize.save` calls."""
    table = pa.table({"obs": [s.tolist() for s in states], "acts": [a.tolist() for a in MOVES]})
    shards = {"data-00000-of-00002.arrow": table[:2], "data-00001-of-00002.arrow": table[2:]}
    for name, shard in shards.items():
        with pa.ipc.new_stream(folder / name, table.schema) as stream:
            stream.write_table(shard)
    state = {"_data_files": [{"filename": name} for name in shards]}
    (folder / "state.json").write_text(json.dumps(state))
    return folder


def test_imitations_folder_loads_and_a_broken_episode_is_named(tmp_path):
    assert_read(imitation_folder(tmp_path, STATES), finals=True)
    with pytest.raises(ConfoundryError, match="episode 2 has 2 observations for 3 actions"):
        load_demonstrations(imitation_folder(tmp_path, [*STATES[:2], STATES[2][:2]]))


def test_lerobot_reads_the_state_from_many_files_and_misses_none(tmp_path):
    vectors = {"observation.state": OBS, "action": ACTIONS}
    table = pa.table(
        {
            name: pa.FixedSizeListArray.from_arrays(v.ravel(), v.shape[1])
            for name, v in vectors.items()
        }
        | {"observation.images.top": [{"bytes": b"png", "path": "a.png"}] * 8}
        | {"timestamp": TIME / 30, "frame_index": TIME, "episode_index": EPISODE}
    )
    (tmp_path / "data" / "chunk-000").mkdir(parents=True)
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta" / "info.json").write_text('{"total_frames": 8}')
    pq.write_table(pa.table({"task": ["push"]}), tmp_path / "meta" / "tasks.parquet")
    for index, part in enumerate((table[:5], table[5:])):
        pq.write_table(part, tmp_path / "data" / "chunk-000" / f"file-00{index}.parquet")
    assert_read(tmp_path)
    (tmp_path / "data" / "chunk-000" / "file-001.parquet").unlink()
    with pytest.raises(ConfoundryError, match="counts 8 frames, but the files hold 5"):
        load_demonstrations(tmp_path)


@pytest.fixture
def write_minari(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def write(name, observations, actions, observation_space, action_space, data_format="hdf5"):
        last = [np.arange(n) == n - 1 for n in LENGTHS]
        episodes = [
            EpisodeBuffer(
                observations=observations[i],
                actions=actions[i],
                rewards=np.ones(LENGTHS[i]),
                terminations=last[i] & (i == 0),
                truncations=last[i] & (i != 0),
            )
            for i in range(3)
        ]
        minari.create_dataset_from_buffers(
            name,
            episodes,
            observation_space=observation_space,
            action_space=action_space,
            data_format=data_format,
        )
        return tmp_path / name

    return write


def box(width, bound=np.inf):
    return spaces.Box(-bound, bound, (width,))


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_minari_in_each_storage(data_format, write_minari):
    folder = write_minari("log-v0", STATES, MOVES, box(3), box(2, 1), data_format)
    demos = assert_read(folder, finals=True)
    assert demos.terminated.tolist() == [True, False, False]
    assert demos.truncated.tolist() == [False, True, True]
    assert demos.action_bounds.tolist() == [[-1, -1], [1, 1]]


@pytest.mark.parametrize("keys", ["ab", "ba"])
def test_dict_observations_give_the_same_features_in_any_key_order(keys, write_minari, tmp_path):
    parts, widths = {"a": slice(0, 2), "b": slice(2, 3)}, {"a": 2, "b": 1}
    observations = [{key: states[:, parts[key]] for key in keys} for states in STATES]
    space = spaces.Dict([(key, box(widths[key])) for key in keys])
    folder = write_minari("log-v0", observations, MOVES, space, box(2, 1), "arrow")
    rows = [{"obs": {key: obs[parts[key]].tolist() for key in keys}, "action": 0.5} for obs in OBS]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for demos in map(load_demonstrations, (folder, tmp_path / "log.jsonl")):
        assert demos.observation_names == ("obs_a_0", "obs_a_1", "obs_b_0")
        np.testing.assert_array_equal(demos.observations, OBS)


def test_minaris_discrete_space_keeps_actions_that_were_never_taken(write_minari):
    actions = [np.ones(n, int) for n in LENGTHS]
    folder = write_minari("log-v0", STATES, actions, box(3), spaces.Discrete(4, start=-1))
    demos = load_demonstrations(folder)
    assert demos.action_labels == (-1, 0, 1, 2)
    assert demos.logged_actions.ravel().tolist() == [1] * 8


@pytest.mark.parametrize("space", [spaces.MultiBinary(2), spaces.MultiDiscrete([30, 30])])
def test_minaris_several_discrete_actions_stay_discrete(space, write_minari):
    top = 1 if isinstance(space, spaces.MultiBinary) else 29
    actions = [(top * (moves > 0)).astype(space.dtype) for moves in MOVES]
    demos = load_demonstrations(write_minari("log-v0", STATES, actions, box(3), space))
    assert demos.discrete
    np.testing.assert_array_equal(demos.logged_actions, np.vstack(actions))


def test_actions_outside_minaris_bounds_get_a_warning(write_minari):
    demos = load_demonstrations(write_minari("log-v0", STATES, MOVES, box(3), box(2, 0.5)))
    assert demos.notices[0].startswith(f"{np.sum(abs(ACTIONS) > 0.5)} of 16 action values")
    assert "keeps to the declared -0.5 to 0.5" in demos.notices[0]


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minaris_images_and_text_are_skipped(data_format, write_minari):
    view = spaces.Box(0, 255, (32, 32, 3), np.uint8)
    space = spaces.Dict(top=view, task=spaces.Text(9), both=spaces.Tuple([box(2), box(1)]))
    observations = [
        {
            "top": np.zeros((len(s), 32, 32, 3), "u1"),
            "task": ["go"] * len(s),
            "both": (s[:, :2], s[:, 2:]),
        }
        for s in STATES
    ]
    demos = load_demonstrations(
        write_minari("a-v0", observations, MOVES, space, box(2), data_format)
    )
    np.testing.assert_array_equal(demos.observations, OBS)
    assert demos.observation_names == ("obs_both_0_0", "obs_both_0_1", "obs_both_1_0")
    assert "Images are skipped: observations/top" in demos.notices[0]
    assert "skipped: observations/task" in demos.notices[1]


def test_minari_never_builds_the_environment_that_a_file_names(tmp_path):
    (tmp_path / "metadata.json").write_text('{"env_spec": "{}", "data_format": "hdf5"}')
    with pytest.raises(ConfoundryError, match="does not state the observation and action spaces"):
        load_demonstrations(tmp_path)


RLLIB = {
    "eps_id": EPISODE,
    "obs": OBS,
    "new_obs": NEXT,
    "actions": ACTIONS,
    "action_logp": np.zeros(8),
    "rewards": np.ones(8),
    "terminateds": TERMINALS,
    "truncateds": TIMEOUTS,
}


def test_rllibs_json_batches_load_unless_they_are_compressed(tmp_path):
    from ray.rllib.offline.json_writer import JsonWriter
    from ray.rllib.policy.sample_batch import SampleBatch

    batch = SampleBatch(RLLIB | {"t": TIME})
    for name, columns in (("plain", []), ("packed", ["obs"])):
        writer = JsonWriter(str(tmp_path / name), compress_columns=columns)
        writer.write(batch[:2])
        writer.write(batch[2:])
        writer.cur_file.close()
    assert assert_read(tmp_path / "plain", finals=True).terminated.tolist() == [True, False, False]
    with pytest.raises(ConfoundryError, match=r"line 1 .*output_compress_columns=\[\]"):
        load_demonstrations(tmp_path / "packed")


def test_rllibs_parquet_is_read_once_though_each_folder_repeats_the_last(tmp_path):
    table = pa.table({name: values.tolist() for name, values in RLLIB.items()})
    for run, rows in ((1, 3), (2, 8)):
        folder = tmp_path / "env" / f"run-000001-0000{run}"
        folder.mkdir(parents=True)
        for row in range(rows):
            pq.write_table(table[row : row + 1], folder / f"block_{row:06}-0.parquet")
    demos = assert_read(tmp_path, finals=True)
    assert demos.truncated.tolist() == [False, True, False]
    assert "low + (a + 1) * (high - low) / 2" in demos.notices[-1]


def test_rllibs_packed_parquet_is_refused(tmp_path):
    for columns in ({"eps_id": ["a"], "obs": ["BCJNGGhA"], "actions": [1]}, {"item": [b"\x80"]}):
        pq.write_table(pa.table(columns), tmp_path / "log.parquet")
        with pytest.raises(ConfoundryError, match="output_write_episodes=False"):
            load_demonstrations(tmp_path / "log.parquet")
