"""Observations by name, and what a policy knows of its log."""

import warnings

import numpy as np
import pandas as pd
import pytest

from confoundry import ConfoundryError, Demonstrations, Policy, load_policy
from confoundry.policy.prediction import predict_to_file
from confoundry.policy.storage import PolicySpec

pytestmark = pytest.mark.filterwarnings("error")


def dryer(seed=0, steps=2000, **fields):
    """Feed near 20 and moisture near 12, which rise and fall together."""
    shared, own = np.random.default_rng(seed).normal(size=(2, steps))
    states = np.c_[20 + 3 * shared, 12 + shared + 0.1 * own]
    return Demonstrations(states, np.zeros(steps), [steps], ("feed", "moisture"), **fields)


def linear(log, *slopes):
    return Policy.from_layers(PolicySpec.from_log(log), [([slopes], [0])]).with_support(log)


def test_act_takes_observations_by_name_in_any_order():
    policy = linear(dryer(), 1, 100)
    row = {"note": "x", "Moisture": 12, "feed": 21}
    for given in (row, pd.Series(row), pd.Series([21, 12]), [21, 12]):
        assert policy.act(given).tolist() == [1221]
    rows = {"moisture": [12, 13], "feed": [21, 23]}
    for given in (rows, pd.DataFrame(rows)):
        assert policy.act(given).tolist() == [[1221], [1323]]
    with pytest.raises(ConfoundryError, match=r"lacks the column 'feed'.*has moisture"):
        policy.act({"moisture": 12})
    with pytest.raises(ConfoundryError, match="needs a number under each"):
        policy.act({"moisture": 12, "feed": "high"})


def test_a_key_may_hold_several_entries():
    log = Demonstrations(np.eye(3), np.zeros(3), [3], ("pos_0", "pos_1", "grip"))
    assert linear(log, 1, 10, 100).act({"grip": 1, "pos": [0, 1]}).tolist() == [110]


def test_fresh_data_is_inside_the_support_and_other_units_or_combinations_are_not(tmp_path):
    log = dryer()
    log.observations[:5, 0] = -9999
    linear(log, 1, 1).save(tmp_path)
    policy = load_policy(tmp_path)
    assert policy.outside_support(dryer(seed=1)).mean() < 0.002
    assert policy.outside_support([[2000, 1200], [12, 20], [25, 10], [-500, 12]]).all()
    assert policy.act([20, 12], return_outside=True)[1] is False
    assert policy.act({"feed": 2000, "moisture": 12}, return_outside=True)[1] is True
    with pytest.warns(UserWarning, match="'moisture' is 1200, and the policy's log had"):
        policy.act([20, 1200])
    policy.act([20, 1200])


def test_constant_and_copied_columns_have_a_support():
    column = np.random.default_rng(0).normal(size=200)
    policy = linear(Demonstrations(np.c_[column, column, [0.1] * 200], column, [200]), 1, 1, 1)
    found = policy.outside_support([[1, 1, np.float32(0.1)], [1, -1, 0.1], [1, 1, 0.2]])
    assert found.tolist() == [False, True, True]


def test_an_array_that_may_be_in_the_files_order_gets_a_warning():
    log = dryer(file_order=("moisture", "feed"))
    linear(log, 1, 1).act([20, 12])
    with warnings.catch_warnings(record=True, action="always") as caught:
        linear(log, 1, 1).act([12, 20])
    assert "reads an array as feed, moisture, but its log's file has" in str(caught[-1].message)


def test_a_category_is_given_by_its_level():
    names, categories = ("road=dry", "road=icy", "speed"), {"road": ("dry", "icy")}
    log = Demonstrations([[1, 0, 5], [0, 1, 3]], [0, 0], [2], names, categories=categories)
    policy = linear(log, 10, 20, 1)
    assert policy.act({"speed": 4, "road": "icy"}).tolist() == [24]
    assert policy.outside_support({"speed": [4, 4], "road": ["dry", "wet"]}).tolist() == [0, 1]
    with pytest.raises(
        ConfoundryError, match="'wet' in 'road', and the policy knows only dry, icy"
    ):
        policy.act({"speed": 4, "road": "wet"})


def test_predict_marks_the_rows_outside_and_can_write_actions_late(tmp_path):
    linear(dryer(), 1, 0).save(tmp_path / "policy")
    (tmp_path / "log.csv").write_text("step,moisture,feed\n0,12,20\n1,1200,21\n2,12.5,22\n")
    paths = tmp_path / "policy", tmp_path / "log.csv", tmp_path / "out.csv"
    notices = predict_to_file(*paths).notices
    assert pd.read_csv(paths[2]).outside_support.tolist() == [False, True, False]
    assert "1 of 3 steps" in notices[-1]
    assert "'moisture' runs from 12 to 1200" in notices[-1]
    predict_to_file(*paths, overwrite=True, action_shift=1)
    assert pd.read_csv(paths[2])[["step", "action_0"]].to_numpy().tolist() == [[1, 20], [2, 21]]
