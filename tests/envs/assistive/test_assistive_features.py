"""Each context feature acts. Two patients who differ in one feature get the same actions."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from confoundry.envs.assistive.context import Patient, Preferences
from confoundry.envs.assistive.geometry import capped
from confoundry.envs.assistive.servo import action_for, joint_motion
from confoundry.envs.catalog import get_environment

TASKS = ["feeding", "drinking", "bathing", "dressing"]
SERVING = ["feeding", "drinking"]
USUAL = Patient()
APPLIES_TO = {
    "velocity": TASKS,
    "nontarget_force": [*SERVING, "bathing"],
    "high_force": [*SERVING, "bathing"],
    "food_hit": SERVING,
    "food_velocity": SERVING,
    # Assistive Gym charges for pressure only in a task that is not one of these four.
    "high_pressure": [],
}
ON_THE_LAP = (0.09, -0.2, 0.65)
STEPS = {"feeding": 90, "drinking": 125, "bathing": 80, "dressing": 20}


def start(task, patient, seed=0):
    environment = get_environment(task)
    env = environment.make()
    env.reset(seed=seed, options={"patient": patient})
    return environment, env


def rough_action(task, env, step):
    """Begin as the expert does, then barge into the patient."""
    tool = env.robot.tool()
    if task in SERVING and step == 0:
        env.particles[0] = ON_THE_LAP
    started = env.swallowed if task in SERVING else step > 40
    if not started:
        return env.expert_action()
    goal = env.site("head")[0] if task in SERVING else env.shoulder - (0, 0, 0.1)
    return action_for(task, joint_motion(tool, capped(goal - tool.position, 0.03), np.zeros(3)))


@cache
def rough_episode(task, preferences):
    """The actions are always those that the usual patient gets."""
    environment, env = start(task, replace(USUAL, preferences=preferences))
    states, total = [], 0.0
    for step in range(STEPS[task]):
        env.patient = USUAL
        action = rough_action(task, env, step)
        env.patient = replace(USUAL, preferences=preferences)
        observation, reward, *_ = env.step(action)
        states.append(environment.visible(observation))
        total += reward
    return np.array(states), total


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", Preferences._fields)
def test_a_preference_lowers_the_reward_of_the_tasks_it_applies_to(task, name):
    states, usual = rough_episode(task, Preferences())
    doubled = Preferences()._replace(**{name: 2 * getattr(Preferences(), name)})
    same_states, fussy = rough_episode(task, doubled)
    assert np.array_equal(states, same_states)
    assert fussy < usual - 1e-3 if task in APPLIES_TO[name] else fussy == usual


@pytest.mark.parametrize("task", SERVING)
def test_high_force_is_charged_in_full_from_ten_newtons(task):
    states, usual = rough_episode(task, Preferences())
    _, fussy = rough_episode(task, Preferences(high_force=0.1))
    forces = states[:, 24]
    assert usual - fussy == pytest.approx(0.05 * forces[forces >= 10].sum(), rel=1e-4)


def body_motion(task, patient, seed=0):
    """What the observation shows of the patient, over a second of zero action."""
    _, env = start(task, patient, seed)
    body = slice(17, 24) if task in SERVING else slice(14, 23)
    return np.array([env.step(np.zeros(7))[0][body] for _ in range(10)])


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "change",
    [
        {"gender": "female"},
        {"mass": 100.0},
        {"radius": 0.8},
        {"height": 1.2},
        {"impairment": "weakness"},
        {"impairment": "tremor"},
    ],
    ids=str,
)
def test_a_bodily_feature_changes_how_the_patient_moves(task, change):
    difference = body_motion(task, replace(USUAL, **change)) - body_motion(task, USUAL)
    assert np.abs(difference).max() > 1e-4


@pytest.mark.parametrize("task", TASKS)
def test_limits_stop_a_limb_that_is_pushed(task):
    reached = []
    for impairment in ("none", "limits"):
        _, env = start(task, replace(USUAL, impairment=impairment))
        last_joint = 7 + len(env.human.rest) - 1
        env.model.qpos_spring[last_joint] = -3
        for _ in range(10):
            env.step(np.zeros(7))
        reached.append(env.data.qpos[last_joint])
    assert reached[0] == pytest.approx(np.radians(-70 if task in SERVING else -128), abs=0.03)
    assert 0.5 < reached[1] / reached[0] < 0.99


def test_a_limb_sags_in_proportion_to_its_mass():
    sags = []
    for mass in (50.0, 100.0):
        _, env = start("dressing", replace(USUAL, mass=mass))
        for _ in range(15):
            env.step(np.zeros(7))
        sags.append(env.data.qpos[7] - env.human.rest[0])
    assert sags[1] == pytest.approx(2 * sags[0], rel=0.05)


def test_bathing_marks_lie_on_the_skin_of_any_body():
    _, env = start("bathing", replace(USUAL, radius=0.7, height=1.2))
    bone = (env.elbow - env.shoulder) / (0.279 * 1.2)
    offsets = env.marks()[:20] - env.shoulder
    assert np.linalg.norm(np.cross(offsets, bone), axis=1) == pytest.approx(0.043 * 0.7)


@pytest.mark.parametrize("task", TASKS)
def test_the_expert_slows_down_for_a_patient_who_minds_speed(task):
    distances = []
    for weight in (0.25, 1.0):
        _, env = start(task, replace(USUAL, preferences=Preferences(velocity=weight)))
        path = [
            env.step(env.expert_action())[0][:3] for _ in range(45 if task == "bathing" else 15)
        ]
        distances.append(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())
    assert distances[1] < distances[0]
