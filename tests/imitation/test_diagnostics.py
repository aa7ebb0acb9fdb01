"""What a fit says: its effects and its verdict, on a tank whose rule has the slope -1.5."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import confoundry
from confoundry import ConfoundryError, Demonstrations


def found_for(log, method="auto", **options):
    return confoundry.fit(log, method, **options).diagnostics


def holds_the_rule(found):
    """To four standard errors. test_regression.py checks those."""
    effect = found["effects"][0]
    return abs(effect["slope"] + 1.5) < min(0.15, effect["high"] - effect["low"])


@pytest.fixture(scope="module")
def tank(operator_log):
    return operator_log()


@pytest.fixture(scope="module")
def default(tank):
    return found_for(tank)


def test_the_slope_is_the_rules_and_clonings_is_that_of_least_squares(tank, default):
    least_squares = np.polyfit(tank.observations[:, 0], tank.actions[:, 0], 1)[0]
    assert (default["verdict"], default["warnings"]) == ("sound", [])
    assert holds_the_rule(default)
    assert default["effects"][0]["cloning_slope"] == pytest.approx(least_squares, abs=0.05)


def test_slopes_are_in_the_logs_units(tank, default):
    other = replace(tank, observations=tank.observations * 100 + 7, actions=tank.actions * 5 - 1)
    effect, plain = found_for(other)["effects"][0], default["effects"][0]
    for key in ("slope", "low", "high", "cloning_slope"):
        assert effect[key] == pytest.approx(plain[key] / 20, rel=0.01)


@pytest.mark.parametrize("method", ["bc", "iv"])
def test_what_is_said_of_the_log_does_not_depend_on_the_method(method, tank, default):
    found = found_for(tank, method)
    for key in ("cloning_is_biased", "effects", "k", "action_shift"):
        assert found[key] == default[key]


def test_cloning_a_confounded_log_is_unsound(tank):
    found = found_for(tank, "bc")
    assert found["verdict"] == "unsound"
    assert "copies the noise" in found["reasons"][0]
    assert "--method auto" in found["next_steps"][0]


def test_a_short_default_fit_does_not_advise_itself(operator_log):
    assert "--method auto" not in str(found_for(operator_log(shape=(4, 120))))


def test_a_k_that_is_too_small_is_named(linear_log):
    found = found_for(linear_log(k=8)[0], "iv", k=2, epochs=10)
    assert found["k_too_small"]
    assert any("k=2 looks too small" in reason for reason in found["reasons"])


def test_copies_of_a_column_have_no_slope_of_their_own(tank):
    columns = np.c_[tank.observations, tank.observations, np.ones(len(tank))]
    effects = found_for(Demonstrations(columns, tank.actions, tank.lengths))["effects"]
    assert [effect["identified"] for effect in effects] == [False] * 3
    assert effects[0]["slope"] + effects[1]["slope"] == pytest.approx(-1.5, abs=0.15)
    assert effects[2]["slope"] is None


def test_a_categorys_levels_are_compared_with_its_first():
    rng = np.random.default_rng(0)
    oil, moisture = rng.choice(["a", "b", "c"], 3000), rng.normal(size=3000)
    heat = 3 * np.tanh(moisture) + 2 * (oil == "b") + rng.normal(size=3000)
    table = pd.DataFrame({"episode": 0, "obs_oil": oil, "obs_moisture": moisture, "action": heat})
    table.loc[0, "obs_oil"] = "a"
    effects = found_for(confoundry.load_demonstrations(table))["effects"]
    levels = {one["observation"]: one["slope"] for one in effects if one.get("against") == "a"}
    assert levels == pytest.approx({"obs_oil=b": 2, "obs_oil=c": 0}, abs=0.15)


@pytest.mark.parametrize("shift", [1, -1])
def test_a_shifted_log_is_unsound_and_the_advised_option_mends_it(shift, tank, tmp_path):
    actions = np.roll(tank.actions.reshape(20, -1), shift, axis=1)[:, 1:-1]
    levels = tank.observations.reshape(20, -1)[:, 1:-1]
    log = Demonstrations(levels.ravel(), actions.ravel(), [298] * 20)
    found = found_for(log)
    assert (found["verdict"], found["action_shift"]) == ("unsound", shift)
    assert f"--action-shift {shift}" in found["next_steps"][0]

    confoundry.save_demonstrations(log, tmp_path / "log.npz")
    mended = found_for(confoundry.load_demonstrations(tmp_path / "log.npz", action_shift=shift))
    assert mended["verdict"] == "sound"
    assert holds_the_rule(mended)


@pytest.mark.parametrize("repeated", ["observations", "actions"])
def test_a_column_of_the_step_before_is_no_sign_of_a_shift(repeated, tank):
    before = (
        getattr(tank, repeated)[np.arange(len(tank)) - (tank.time > 0)] * (tank.time > 0)[:, None]
    )
    log = Demonstrations(np.c_[tank.observations, before], tank.actions, tank.lengths)
    assert found_for(log)["action_shift"] == 0


def test_a_rule_that_weak_instruments_leave_open_is_doubtful_and_inside_the_interval():
    """With s' = 0.5 s + e' + w and e' = 0.6 e + v, a rule with the slope b leaves the residual
    e + (-1 - b) s. Nothing but the small gap from 0.5 to 0.6 tells its parts apart."""
    rng, state, noise, rows = np.random.default_rng(0), 0.0, 0.0, []
    for _ in range(6000):
        noise = 0.6 * noise + rng.normal()
        state = 0.5 * state + 0.5 * noise + 0.5 * rng.normal()
        rows.append((state, -state + noise))
    found = found_for(Demonstrations(*np.transpose(rows), [6000]))
    assert found["verdict"] != "sound"
    assert found["effects"][0]["low"] < -1 < found["effects"][0]["high"]


def test_a_held_action_is_learned_from_the_rows_where_it_is_set(operator_log):
    found = found_for(operator_log(every=10, shape=(20, 2000)))
    assert holds_the_rule(found)
    assert any("changes once in 10." in notice for notice in found["notices"])


def test_a_saturated_action_gives_the_slope_between_its_limits(operator_log):
    log = operator_log(limit=0.7)
    assert np.mean(abs(log.actions) == 0.7) > 0.2
    found = found_for(log)
    assert found["effects"][0]["slope"] == pytest.approx(-1.5, abs=0.2)
    assert any("sits at a limit" in notice for notice in found["notices"])


def test_wild_rows_are_named_and_not_learned_from(tank):
    actions = tank.actions.copy()
    actions[[10, 700, 2500, 2501, 5999]] = -9999
    policy = confoundry.fit(replace(tank, actions=actions))
    assert holds_the_rule(policy.diagnostics)
    assert any("5 wild values" in notice for notice in policy.diagnostics["notices"])
    assert policy.act([0.5])[0] == pytest.approx(-0.75, abs=0.1)


def test_any_function_or_model_can_be_judged(operator_log):
    tank = operator_log(shape=(8, 200))
    model = LinearRegression().fit(tank.observations, tank.actions[:, 0])
    assert confoundry.diagnose(model, tank)["verdict"] == "unsound"
    assert confoundry.diagnose(lambda levels: -1.5 * levels, tank)["verdict"] == "sound"
    with pytest.raises(ConfoundryError, match=r"gave actions of the shape \(3,\)"):
        confoundry.diagnose(lambda levels: np.zeros(3), tank)
