import itertools
import os
import subprocess
import sys
from ctypes.util import find_library

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from scipy.spatial.transform import Rotation

from confoundry.envs.assistive.builtin.sleeve import progress
from confoundry.envs.assistive.context import Patient
from confoundry.envs.catalog import get_environment
from confoundry.envs.rollout import expert_actor, random_actor, roll_out
from confoundry.errors import ConfoundryError

TASKS = ["feeding", "drinking", "bathing", "dressing"]
STILL = np.zeros(7)
each_task = pytest.mark.parametrize("task", TASKS)


def make(task, **options):
    return get_environment(task, **options).make()


def play(env, seed, actions):
    first, _ = env.reset(seed=seed)
    return np.concatenate([first, *(np.hstack(env.step(action)[:2]) for action in actions)])


@each_task
@pytest.mark.filterwarnings("error", "ignore:.*infinity")
def test_gymnasium_accepts_the_task(task):
    check_env(make(task), skip_render_check=True)


@each_task
def test_an_episode_depends_on_its_seed_alone(task):
    actions = np.random.default_rng(0).uniform(-1, 1, (20, 7))
    used = make(task)
    other = play(used, 1, actions)
    assert np.array_equal(play(used, 2, actions), play(make(task), 2, actions))
    assert not np.array_equal(other, play(used, 2, actions))


@each_task
@pytest.mark.parametrize(
    "patient",
    [
        Patient("male", 106, 1.2, 1.32, impairment="tremor"),
        Patient("female", 44, 0.63, 0.7, impairment="weakness"),
    ],
)
def test_zero_action_neither_spills_nor_penetrates(task, patient):
    env = make(task)
    first, _ = env.reset(seed=0, options={"patient": patient})
    for step in range(1, 201):
        observation, _, terminated, truncated, info = env.step(STILL)
        assert env.data.contact.dist.min(initial=0) > -0.002
        assert (terminated, truncated, info["success"]) == (False, step == 200, False)
    assert observation[:3] == pytest.approx(first[:3], abs=0.002)
    if task in ("feeding", "drinking"):
        local = (env.particles - env.robot.position) @ env.robot.rotation
        assert len(local) == {"feeding": 8, "drinking": 64}[task]
        assert np.hypot(*local[:, :2].T).max() < env.vessel.rim_radius
        assert local[:, 2].min() > 0.004


@each_task
def test_any_patient_starts_clear_of_a_level_tool(task):
    env = make(task, beta=0.5, shift="learner")
    for seed in range(15):
        env.reset(seed=seed)
        assert env.robot.position == pytest.approx(env.start, abs=0.003)
        assert env.robot.rotation[2, 2] > 0.999
        assert not any(touch.on_patient and touch.part < 32 for touch in env.touches)


@each_task
def test_violent_actions_leave_the_physics_stable(task):
    env, rng = make(task, beta=1, shift="learner"), np.random.default_rng(0)
    for seed in range(2):
        env.reset(seed=seed)
        for step in range(200):
            if step % 15 == 0:
                jolt = rng.choice([-1, 1], 7)
            action = env.expert_action() if step < 45 else jolt
            assert np.isfinite(env.step(action)[0]).all()
        assert not env.data.warning.number.any()


@pytest.mark.parametrize(
    ("task", "radians"), [("feeding", 0.030), ("drinking", 0.023), ("bathing", 0.057)]
)
def test_the_wrist_turns_about_as_fast_as_assistive_gyms(task, radians):
    env = make(task)
    env.reset(seed=0)
    angles = []
    for _ in range(5):
        env.step(3 * np.eye(7)[6])
        angles.append(env.robot.angles[6])
    assert angles[-1] - angles[-2] == pytest.approx(radians, rel=0.1)


@pytest.mark.parametrize("task", ["feeding", "drinking"])
def test_the_observation_locates_the_mouth(task):
    observation, _ = make(task).reset(seed=3, options={"patient": Patient("male")})
    mouth = observation[17:20] + Rotation.from_quat(observation[20:24]).apply([0, -0.11, 0.03])
    assert observation[7:10] == pytest.approx(observation[:3] - mouth, abs=1e-5)


@pytest.mark.parametrize("task", ["bathing", "dressing"])
def test_the_observation_measures_the_arm(task):
    observation, _ = make(task).reset(seed=3, options={"patient": Patient("female", height=1.1)})
    bones = np.linalg.norm(np.diff(observation[14:23].reshape(3, 3), axis=0), axis=1)
    assert bones == pytest.approx([0.264 * 1.1, 0.234 * 1.1 + 0.027], abs=1e-5)


def first_rewards(task):
    """The first observation, and its dense and sparse rewards, under zero action."""
    rewards = []
    for reward in ("dense", "sparse"):
        env = make(task, reward=reward)
        env.reset(seed=0, options={"patient": Patient()})
        observation, paid, *_ = env.step(STILL)
        rewards.append(paid)
    return env, observation, *rewards


def test_feeding_pays_minus_the_distance_only_when_dense():
    _, observation, dense, sparse = first_rewards("feeding")
    assert (dense, sparse) == pytest.approx((-np.linalg.norm(observation[7:10]), 0), abs=1e-3)


def test_drinking_measures_from_the_cups_top_and_charges_for_an_upright_cup():
    _, observation, dense, sparse = first_rewards("drinking")
    assert sparse == pytest.approx(-0.1 * np.pi / 2, abs=1e-3)
    top_to_mouth = observation[7:10] + np.array([0, 0, 0.115])
    assert sparse - dense == pytest.approx(np.linalg.norm(top_to_mouth), abs=1e-3)


def test_bathing_measures_the_gap_to_the_skin():
    env, _, dense, sparse = first_rewards("bathing")
    to_nearest_mark = np.linalg.norm(env.marks() - env.robot.position, axis=1).min()
    assert to_nearest_mark - 0.07 < sparse - dense < to_nearest_mark


def test_dressing_measures_from_the_opening_to_the_fingertips():
    env, _, dense, sparse = first_rewards("dressing")
    to_wrist = np.linalg.norm(env.opening.mean(axis=0) - env.wrist)
    assert sparse == pytest.approx(0, abs=5e-3)
    assert -dense == pytest.approx(to_wrist - 2 * 0.043, abs=0.02)


def test_the_unclipped_action_is_charged():
    rewards = [play(make("bathing"), 0, [size * np.eye(7)[0]])[-1] for size in (1, 4)]
    assert rewards[0] - rewards[1] == pytest.approx(0.03)


@pytest.mark.parametrize(("task", "each"), [("feeding", 5), ("drinking", 1)])
def test_a_spilled_particle_is_charged_once(task, each):
    env = make(task)
    env.reset(seed=0)
    usual = env.step(STILL)[1]
    env.particles[0] = (1, 1, 1)
    rewards = [env.step(STILL)[1] for _ in range(2)]
    assert rewards == pytest.approx([usual - each, usual], abs=0.01)


def hoop(centre, axis):
    angles = np.linspace(0, 2 * np.pi, 9, endpoint=False)
    return centre + 0.07 * np.insert([np.cos(angles), np.sin(angles)], axis, 0, axis=0).T


@pytest.mark.parametrize(
    ("opening", "expected"),
    [
        (hoop([0, -0.5, 0], axis=1), -0.1),
        (hoop([0, -0.25, 0], axis=1), 0.15),
        (hoop([0.2, -0.25, 0], axis=1), -0.25),
        (hoop([0, 0, 0.2], axis=2), 0.45 + 0.2),
    ],
    ids=["before the hand", "on the forearm", "beside the forearm", "on the upper arm"],
)
def test_sleeve_progress_matches_a_hand_computation_in_any_frame(opening, expected):
    arm = np.array([[0, 0, 0.3], [0, 0, 0], [0, -0.3, 0]])
    for turn, order in itertools.product(Rotation.random(10, rng=0), (1, -1)):
        assert progress(turn.apply(opening[::order]), *turn.apply(arm), 0.05) == pytest.approx(
            expected
        )


@each_task
@pytest.mark.parametrize("beta", [0, 1])
@pytest.mark.parametrize("episodes", [3, pytest.param(50, marks=pytest.mark.slow)])
def test_the_expert_succeeds(task, beta, episodes):
    environment = get_environment(task, beta=beta, shift="learner")
    assert roll_out(environment, expert_actor(environment), episodes, 0).successes.mean() >= 0.8


@each_task
@pytest.mark.parametrize("episodes", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_a_random_policy_fails(task, episodes):
    assert roll_out(get_environment(task), random_actor, episodes, 0).successes.mean() < 0.05


@each_task
def test_asking_the_expert_changes_nothing(task):
    asked, alone = make(task), make(task)
    asked.reset(seed=0)
    alone.reset(seed=0)
    for _ in range(5):
        action = asked.expert_action()
        assert np.array_equal(asked.step(action)[0], alone.step(action)[0])


@pytest.mark.parametrize("action", [np.zeros(6), np.full(7, np.nan)])
def test_a_bad_action_is_refused(action):
    env = make("bathing")
    with pytest.raises(ResetNeeded):
        env.step(STILL)
    env.reset(seed=0)
    with pytest.raises(ConfoundryError, match="7 finite numbers"):
        env.step(action)


@each_task
def test_decor_does_not_change_the_physics(task):
    actions = np.random.default_rng(0).uniform(-1, 1, (3, 7))
    filmed = get_environment(task).make("rgb_array")
    assert play(filmed, 0, actions) == pytest.approx(play(make(task), 0, actions), abs=1e-4)


FILM = """
import sys
from confoundry.envs.catalog import get_environment
for task in sys.argv[1:]:
    with get_environment(task).make("rgb_array") as env:
        env.reset(seed=0)
        before = env.render()
        for _ in range(10):
            env.step(env.expert_action())
        print(*before.shape, (before != env.render()).any())
"""


@pytest.mark.skipif(not find_library("OSMesa"), reason="needs OSMesa")
def test_frames_show_the_motion():
    # MuJoCo chooses its renderer when it is imported, so this needs a process of its own.
    printed = subprocess.check_output(
        [sys.executable, "-c", FILM, *TASKS], env=os.environ | {"MUJOCO_GL": "osmesa"}, text=True
    )
    assert printed.splitlines() == ["480 640 3 True"] * 4
