import numpy as np
import pytest

from confoundry import Demonstrations
from confoundry.data.summary import summarize
from confoundry.data.wild import wild_rows, wild_values

SHAPE = (6000, 20)
ORDINARY = {
    "normal": lambda rng: rng.normal(size=SHAPE),
    "student-t(3)": lambda rng: rng.standard_t(3, SHAPE),
    "log-normal": lambda rng: rng.lognormal(size=SHAPE),
    "clipped": lambda rng: rng.normal(size=SHAPE).clip(-0.5, 0.5),
    "contacts": lambda rng: (rng.random(SHAPE) < 0.02) * rng.exponential(50, SHAPE),
    "contacts over noise": lambda rng: (
        rng.normal(0, 0.01, SHAPE) + (rng.random(SHAPE) < 0.01) * rng.uniform(20, 90, SHAPE)
    ),
    "rare level": lambda rng: 1.0 * (rng.random(SHAPE) < 0.001),
    "levels": lambda rng: rng.choice([0.0, 1, 20], SHAPE, p=[0.6, 0.399, 0.001]),
    "mostly constant": lambda rng: 7 + (rng.random(SHAPE) < 0.002) * rng.normal(0, 100, SHAPE),
    "short": lambda rng: rng.standard_t(3, (50, 200)),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_columns_have_no_wild_values(kind):
    assert not wild_values(ORDINARY[kind](np.random.default_rng(0))).any()


@pytest.mark.parametrize("count", [1, 5, 300])
@pytest.mark.parametrize("kind", ["normal", "student-t(3)", "clipped", "levels"])
def test_a_code_for_no_reading_is_found_in_any_units(kind, count):
    values = ORDINARY[kind](np.random.default_rng(1))
    expected = np.zeros(SHAPE, bool)
    expected[: count * 7 : 7, 3] = True
    values[expected] = -9999
    for scaled in (values, 1e9 + 1e3 * values, 1e-12 * values):
        np.testing.assert_array_equal(wild_values(scaled), expected)


def test_the_summary_names_wild_rows():
    values = np.random.default_rng(0).normal(50, 10, (6000, 2))
    values[[7, 1001, 2002, 3003, 4004], 1] = -9999
    values[[9, 10], 0] = [3e4, -8e5]
    log = Demonstrations(values[:, 0], values[:, 1], [1000] * 6)
    observed, acted = map(np.flatnonzero, wild_rows(log))
    assert (observed.tolist(), acted.tolist()) == ([9, 10], [7, 1001, 2002, 3003, 4004])
    problem = summarize(log)["problems"][1]
    assert "'action_0' has 5 wild values, such as -9999" in problem
    assert "episode 0 step 7, episode 1 step 1," in problem
