"""The adapter. The tests that simulate need a copy of Assistive Gym in ASSISTIVE_GYM_PATH."""

import os
import pickle
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from confoundry.envs.assistive import locate_upstream as locate
from confoundry.envs.assistive.context import Patient, Preferences
from confoundry.envs.catalog import get_environment
from confoundry.errors import ConfoundryError

TASKS = ["feeding", "drinking", "bathing"]
STILL = np.zeros(7)
needs_copy = pytest.mark.skipif(
    not os.environ.get("ASSISTIVE_GYM_PATH"), reason="set ASSISTIVE_GYM_PATH"
)


def upstream(task, **options):
    return get_environment(task, backend="assistive-gym", **options)


def empty_copy(folder, names):
    for name in names:
        path = folder / "assistive_gym" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return str(folder)


@pytest.fixture
def skeleton(tmp_path):
    names = [*locate.VERSION_1_FILES, "envs/env.py", "envs/feeding.py", "envs/assets/plane"]
    return empty_copy(tmp_path, [*names, "__init__.py"])


@pytest.mark.skipif(find_spec("assistive_gym") is not None, reason="Assistive Gym is installed")
def test_a_missing_copy_says_how_to_name_one(monkeypatch, tmp_path):
    monkeypatch.delenv("ASSISTIVE_GYM_PATH", raising=False)
    with pytest.raises(ConfoundryError, match=r"Found no copy.*ASSISTIVE_GYM_PATH"):
        upstream("feeding").check()
    with pytest.raises(ConfoundryError, match="There is no Assistive Gym in"):
        upstream("feeding", path=str(tmp_path)).check()


def test_the_earlier_layout_is_called_a_wrong_version(tmp_path):
    path = empty_copy(tmp_path, ["config.ini", "envs/env.py", "envs/world_creation.py"])
    with pytest.raises(ConfoundryError, match=r"not version 1\.0"):
        upstream("feeding", path=path).check()


def test_dressing_points_to_the_built_in_task():
    with pytest.raises(ConfoundryError, match=r"fork of pybullet.*backend: mujoco"):
        upstream("dressing").check()


def test_missing_pybullet_says_how_to_install_it(monkeypatch, skeleton):
    monkeypatch.setitem(sys.modules, "pybullet", None)
    with pytest.raises(ConfoundryError, match="pip install pybullet"):
        upstream("feeding", path=skeleton).check()


def test_the_option_beats_the_variable_which_beats_the_installed_package(monkeypatch, skeleton):
    pytest.importorskip("pybullet")
    monkeypatch.syspath_prepend(skeleton)
    monkeypatch.delenv("ASSISTIVE_GYM_PATH", raising=False)
    assert str(locate.find_copy(None, "feeding").parent) == skeleton
    monkeypatch.setenv("ASSISTIVE_GYM_PATH", "nowhere")
    with pytest.raises(ConfoundryError, match="nowhere"):
        locate.find_copy(None, "feeding")
    assert str(locate.find_copy(skeleton, "feeding").parent) == skeleton


def test_joint_limits_follow_pybullets_own_link_order():
    pybullet = pytest.importorskip("pybullet")
    from confoundry.envs.assistive.upstream.compat import ForkedBullet

    bullet, rng = ForkedBullet(), np.random.default_rng(0)
    client = bullet.connect(pybullet.DIRECT)
    for count in range(2, 12):
        # A link's mass tells which of the given links pybullet has put at each index.
        masses = np.arange(1.0, count + 1)
        body = bullet.createMultiBody(
            linkMasses=masses,
            linkParentIndices=[int(rng.integers(link + 1)) for link in range(count)],
            linkLowerLimits=-masses,
            linkUpperLimits=masses,
            linkJointTypes=[pybullet.JOINT_REVOLUTE] * count,
            linkJointAxis=[(0, 0, 1)] * count,
            **dict.fromkeys(["linkCollisionShapeIndices", "linkVisualShapeIndices"], [-1] * count),
            **dict.fromkeys(["linkPositions", "linkInertialFramePositions"], [(0, 0, 0)] * count),
            **dict.fromkeys(
                ["linkOrientations", "linkInertialFrameOrientations"], [(0, 0, 0, 1)] * count
            ),
            physicsClientId=client,
        )
        for joint in range(count):
            mass = pybullet.getDynamicsInfo(body, joint, physicsClientId=client)[0]
            assert bullet.getJointInfo(body, joint, physicsClientId=client)[8:10] == (-mass, mass)
    pybullet.disconnect(client)


@needs_copy
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("robot", ["jaco", "pr2"])
def test_nothing_moves_or_spills_under_zero_action(task, robot, capfd):
    with upstream(task, robot=robot).make() as env:
        first, _ = env.reset(seed=0)
        assert first in env.observation_space
        for _ in range(15):
            observation, *_ = env.step(STILL)
        assert observation[:3] == pytest.approx(first[:3], abs=0.005)
        if task != "bathing":
            particles = env.task.foods if task == "feeding" else env.task.waters
            assert len(particles) == {"feeding": 8, "drinking": 64}[task]
    assert capfd.readouterr().out == ""


@needs_copy
@pytest.mark.filterwarnings("error", "ignore:.*infinity")
def test_gymnasium_accepts_the_adapter():
    with upstream("feeding").make() as env:
        check_env(env, skip_render_check=True)


@needs_copy
def test_copies_in_one_process_repeat_by_seed():
    environment = pickle.loads(pickle.dumps(upstream("feeding")))
    with environment.make() as closed, environment.make() as first, environment.make() as second:
        # This frees a client id, so that the next reset changes its own.
        closed.close()
        assert np.array_equal(first.reset(seed=4)[0], second.reset(seed=4)[0])
        for action in np.random.default_rng(0).uniform(-1, 1, (10, 7)):
            assert np.array_equal(first.step(action)[0], second.step(action)[0])


@needs_copy
def test_the_context_reaches_the_body_and_the_reward():
    patient = Patient("female", 90, 0.8, 1.2, Preferences(velocity=2.0), "tremor")
    with upstream("bathing").make() as env:
        observation, _ = env.reset(seed=0, options={"patient": patient})
        task, human = env.task, env.task.human
        shoulder, elbow = observation[14:20].reshape(2, 3)
        assert np.linalg.norm(shoulder - elbow) == pytest.approx(0.264 * 1.2, abs=1e-4)
        assert human.get_mass(human.right_shoulder) == pytest.approx(0.033 * 90)
        assert np.hypot(*task.targets_pos_on_upperarm[0][:2]) == pytest.approx(0.0355 * 0.8)
        assert human.tremors.any()
        assert human.lower_limits[human.j_right_elbow] == pytest.approx(np.radians(-128))
        reward = env.step(np.eye(7)[0])[1]
        speed = np.linalg.norm(task.robot.get_velocity(task.robot.left_end_effector))
        assert reward == pytest.approx(-0.01 - 2.0 * speed)
        with pytest.raises(ConfoundryError, match="no scripted expert"):
            env.expert_action()


@needs_copy
def test_the_dense_reward_charges_for_distance():
    with upstream("feeding", reward="dense").make("rgb_array") as env:
        env.reset(seed=0)
        observation, reward, *_ = env.step(STILL)
        assert reward == pytest.approx(-np.linalg.norm(observation[7:10]), abs=1e-3)
        assert env.render().shape == (480, 640, 3)


@needs_copy
@pytest.mark.parametrize("task", ["feeding", "drinking"])
def test_the_scripted_expert_serves_an_average_patient(task):
    with upstream(task).make() as env:
        env.reset(seed=0, options={"patient": Patient()})
        assert any(env.step(env.expert_action())[4]["success"] for _ in range(200))


@needs_copy
def test_the_stand_ins_do_not_leak():
    import pybullet

    before = set(sys.modules)
    upstream("drinking").make().close()
    assert sys.modules["pybullet"] is pybullet
    words = ("gym", "keras", "screeninfo", "_confoundry_assistive_gym", "assistive_gym")
    assert not [name for name in set(sys.modules) - before if name.split(".")[0] in words]
