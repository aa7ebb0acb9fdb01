import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from confoundry.cli.main import app
from confoundry.envs.assistive.builtin.env import MujocoEnv
from confoundry.envs.assistive.context import Patient
from confoundry.envs.assistive.experts import EXPERTS
from confoundry.envs.catalog import get_environment


@pytest.mark.parametrize("name", ["feeding-side", "bathing-site"])
@pytest.mark.parametrize("need", [1, -1])
def test_only_the_strategy_that_the_patient_needs_helps(name, need):
    env, patient = get_environment(name).make(), Patient("female", 60, need=need)
    for assumed in (need, -need):
        observation, _ = env.reset(seed=1, options={"patient": patient})
        for _ in range(200):
            *_, info = env.step(EXPERTS[name](env.view(), replace(patient, need=assumed)))
        assert info["success"] is (assumed == need)
    assert observation[-1] == info["need"] == need
    assert (info["sex"], info["impairment"], info["spills"]) == ("female", "none", 0)
    assert name == "feeding-side" or 1 < info["peak_force"] < 100


def test_weighing_logged_patients_by_the_likelihood_ratio_gives_the_online_ones():
    same = {name: getattr(get_environment("feeding").patients, name) for name in ("food_hit",)}
    online = get_environment("feeding-side", beta=0.6, shifted_patients=same)
    source, rng = online.for_demonstrations(), np.random.default_rng(0)
    logged = np.float32([source.context_of(source.draw_patient(rng)) for _ in range(3000)])
    weights = online.context_likelihood(logged) / source.context_likelihood(logged)
    assert weights.mean() == pytest.approx(1, abs=0.06)
    male, tremor, need = np.average(logged, axis=0, weights=weights)[[0, -2, -1]]
    assert (male, tremor, need) == pytest.approx((0.3, 0.2, 0.85 - 0.15), abs=0.05)


def test_water_that_rides_with_the_cup_is_drunk_as_if_it_had_flowed_all_along():
    outcomes = []
    for whole in (False, True):
        env = get_environment("drinking").make()
        if whole:
            env.integrate = lambda env=env: MujocoEnv.integrate(env)
        env.reset(seed=0)
        steps = [env.step(env.expert_action()) for _ in range(130)]
        outcomes.append((steps[30][0][:7], sum(step[1] for step in steps), env.swallowed))
    (pose, paid, swallowed), reference = outcomes
    assert pose == pytest.approx(reference[0], abs=0.002)
    assert (paid, swallowed) == pytest.approx(reference[1:], rel=0.01)


def test_evaluate_takes_the_expert_and_a_dotted_option():
    def returned(*settings):
        command = ["evaluate", "expert", "--env", "feeding", "--episodes", "1", "--json", *settings]
        return json.loads(CliRunner().invoke(app, command).stdout)

    usual, fussy = returned(), returned("--set", "patients.velocity=[2, 2]")
    assert usual["score"] == usual["success"] == 1
    assert fussy["return"] < usual["return"] - 3
