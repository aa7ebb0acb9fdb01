import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from confoundry.envs.assistive.context import CONTEXT_NAMES, Patient, Preferences
from confoundry.envs.catalog import get_environment
from confoundry.envs.rollout import record_demonstrations
from confoundry.errors import ConfoundryError

DRAWS = 1500


def patients_of(environment):
    rng = np.random.default_rng(0)
    return [environment.draw_patient(rng) for _ in range(DRAWS)]


def assert_share(flags, expected):
    assert stats.binomtest(sum(flags), len(flags), expected).pvalue > 1e-3


@pytest.mark.parametrize("beta", [0, 0.3, 1])
def test_demonstrations_mix_the_two_tables_by_beta(beta):
    patients = patients_of(get_environment("feeding", beta=beta).for_demonstrations())
    assert_share([p.gender == "male" for p in patients], 0.3 + beta * (0.8 - 0.3))
    assert_share([p.impairment == "tremor" for p in patients], 0.2 + beta * (0.7 - 0.2))
    assert_share([p.impairment == "limits" for p in patients], 0.4 + beta * (0.1 - 0.4))


def test_beta_leaves_the_learner_alone():
    shifted = get_environment("feeding", beta=1)
    assert patients_of(shifted) == patients_of(get_environment("feeding"))
    assert shifted.without_noise() == get_environment("feeding")


def test_the_shift_can_be_on_the_learners_side():
    environment = get_environment("feeding", beta=1, shift="learner")
    assert_share([p.gender == "male" for p in patients_of(environment.without_noise())], 0.8)
    assert_share([p.gender == "male" for p in patients_of(environment.for_demonstrations())], 0.3)


def test_sizes_are_clipped_normals_and_preferences_uniform():
    patients = patients_of(get_environment("bathing", beta=1).for_demonstrations())
    radii = np.array([p.radius for p in patients])
    assert (radii.min(), radii.max()) == pytest.approx((0.63, 1.08))
    assert_share(list(radii > 1.0799), stats.norm.sf(1.08, 0.9, 0.2))
    assert np.median([p.mass for p in patients if p.gender == "male"]) == pytest.approx(88.4, abs=2)
    hits = [p.preferences.food_hit for p in patients]
    assert stats.kstest(hits, stats.uniform(0.4, 1.7).cdf).pvalue > 1e-3


def test_a_users_distribution_replaces_only_the_keys_that_it_names():
    own = {"impairment": {"weakness": 1}, "velocity": [1, 1]}
    patients = patients_of(
        get_environment("dressing", beta=1, shifted_patients=own).for_demonstrations()
    )
    assert {(p.impairment, p.preferences.velocity) for p in patients} == {("weakness", 1)}
    assert_share([p.gender == "male" for p in patients], 0.8)


def test_features_are_flags_and_relative_departures():
    patient = Patient("female", 84, 0.9, 1.1, Preferences(velocity=0.5), "weakness")
    expected = dict.fromkeys(CONTEXT_NAMES, 0)
    expected |= {"mass": 0.2, "radius": -0.1, "height": 0.1, "velocity": 1, "weakness": 1}
    assert dict(zip(CONTEXT_NAMES, patient.features(), strict=True)) == pytest.approx(expected)


def test_the_policy_sees_the_context_and_the_log_does_not():
    environment = get_environment("feeding", beta=0.5)
    with environment.make() as env:
        observation, _ = env.reset(seed=0)
        assert observation[environment.context_indices()] == pytest.approx(env.patient.features())
    demonstrations = record_demonstrations(environment, episodes=1)
    assert demonstrations.observations.shape == (200, 25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta": 1.5}, "less than or equal to 1"),
        ({"robot": "pr2"}, "backend: assistive-gym"),
        ({"patients": {"velocity": [2, 1]}}, r"\[lowest, highest\]"),
        ({"patients": {"impairment": {"tremor": 0.5}}}, "add up to 0.5"),
        ({"patients": {"heigth": {}}}, "Did you mean 'height'"),
        ({"patients": {"height": {"male": 1.8, "female": 1, "spread": 0}}}, "patients.height.male"),
    ],
)
def test_a_bad_option_is_explained(options, message):
    with pytest.raises(ConfoundryError, match=message):
        get_environment("feeding", **options)


def test_validation_loads_no_simulator():
    script = (
        "import sys; from confoundry.envs.catalog import get_environment;"
        "feeding = get_environment('feeding'); feeding.check(); feeding.spaces;"
        "print(sorted({'mujoco', 'pybullet', 'scipy', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
