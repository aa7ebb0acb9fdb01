"""The contract that every offline method keeps, and each estimator against a closed form."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import confoundry
from confoundry import ConfoundryError, Demonstrations
from confoundry.imitation.catalog import OFFLINE_METHODS
from confoundry.imitation.cross_fitting import cross_fit
from confoundry.imitation.estimators.bc import Bc
from confoundry.imitation.problem import Problem
from confoundry.imitation.roll_out_model import mixture
from confoundry.imitation.training import Trainer, squared_error

METHODS = list(OFFLINE_METHODS.built_in)
SAMPLES = Path(__file__).parents[3] / "shared" / "samples"


def slope(policy, log):
    return np.polyfit(log.observations[:, 0], policy.predict(log)[:, 0], 1)[0]


@pytest.mark.parametrize("method", METHODS)
def test_contract(method, linear_log, tmp_path):
    """Repeatable by seed, the same after saving, and indifferent to the log's units."""
    log, _ = linear_log(episodes=6, steps=120)

    def predictions(data, seed):
        kind = OFFLINE_METHODS.load(method)
        policy = kind(k=3, epochs=2).fit(data, seed)
        policy.save(tmp_path / "policy", overwrite=True)
        assert np.array_equal(
            confoundry.load_policy(tmp_path / "policy").predict(data), policy.predict(data)
        )
        return policy.predict(data)

    first = predictions(log, 0)
    assert np.array_equal(first, predictions(log, 0))
    assert not np.array_equal(first, predictions(log, 1))
    raw = replace(log, observations=log.observations / 1000 + 1e6, actions=50 + 20 * log.actions)
    assert np.allclose((predictions(raw, 0) - 50) / 20, first, atol=0.02)


def test_cloning_finds_the_least_squares_slope_which_is_biased(linear_log):
    log, _ = linear_log()
    least_squares = np.polyfit(log.observations[:, 0], log.actions[:, 0], 1)[0]
    assert least_squares > -0.3
    assert slope(Bc().fit(log, 0), log) == pytest.approx(least_squares, abs=0.03)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("iv", {}),
        ("iv", {"noise_model": True}),
        ("prediction-error-iv", {}),
        ("residuil", {}),
        ("deepgmm", {"history": 1}),
        ("dfiv", {"history": 1}),
        ("control-function", {"history": 1}),
        ("dml-il", {"history": 1, "loss": "two-sample"}),
    ],
)
def test_instrumented_methods_find_the_experts_slope(method, options, linear_log):
    log, _ = linear_log(k=1, direct=1.0)
    assert np.polyfit(log.observations[:, 0], log.actions[:, 0], 1)[0] > -0.4
    policy = OFFLINE_METHODS.load(method)(k=1, **options).fit(log, 0)
    assert slope(policy, log) == pytest.approx(-0.6, abs=0.08)


def test_dml_il_draws_match_their_closed_forms(linear_log):
    """A joint draw gives cloning's slope; independent ones, the expert's times the R^2."""
    log, _ = linear_log(k=1, direct=1.0)
    now, before = (log.time > 0), np.roll(log.time > 0, -1)
    past = np.c_[log.observations[before], log.actions[before], np.ones(now.sum())]
    states = log.observations[now, 0]
    explained = np.var(past @ np.linalg.lstsq(past, states)[0]) / states.var()
    expected = {
        "joint": np.polyfit(states, log.actions[now, 0], 1)[0],
        "independent": -0.6 * explained,
    }
    for loss, value in expected.items():
        policy = OFFLINE_METHODS.load("dml-il")(k=1, history=1, loss=loss).fit(log, 0)
        assert slope(policy, log) == pytest.approx(value, abs=0.05)


def test_a_networks_outputs_are_a_mixtures_logits_then_its_means_then_its_log_scales():
    outputs = torch.tensor([0.0, np.log(3), -1.0, 2.0, 0.0, np.log(0.5)])
    density = 0.25 * stats.norm.pdf(1.5, -1, 1) + 0.75 * stats.norm.pdf(1.5, 2, 0.5)
    assert float(mixture(outputs, 2).log_prob(torch.tensor([1.5])).exp()) == pytest.approx(density)


def test_cross_fitting_cannot_memorise_an_episode():
    """Each episode has its own input and its own random target, so only a leak could predict it."""
    targets = np.random.default_rng(0).normal(size=12).repeat(50)
    problem = Problem(Demonstrations(np.eye(12).repeat(50, axis=0), targets, [50] * 12))

    def error(folds):
        rows, trainer = problem.rows(), Trainer(problem, Bc(epochs=40))
        inputs, labels = problem.states.__getitem__, problem.actions.__getitem__
        predict = cross_fit(trainer, rows, inputs, labels, 1, squared_error, folds, "test")
        return float(squared_error(predict(rows), problem.actions))

    assert error(folds=1) < 0.02
    assert error(folds=3) > 0.7


def test_actions_from_0_to_100_are_learned_as_well_as_those_in_the_unit_range():
    states = np.random.default_rng(0).normal(size=2000)
    for offset, scale in ((0, 1), (50, 50)):
        log = Demonstrations(states, offset + scale * np.tanh(2 * states), [100] * 20)
        assert np.mean((Bc().fit(log, 0).predict(log) - log.actions) ** 2) / scale**2 < 1e-3


def test_a_constant_column_is_ignored_even_when_it_later_changes(linear_log):
    log, _ = linear_log(episodes=4)
    padded = Demonstrations(
        np.c_[log.observations, np.full(len(log), 0.1)],
        np.c_[log.actions, np.full(len(log), 3.0)],
        log.lengths,
    )
    policy = confoundry.fit(padded, epochs=3)
    assert any("'obs_1' is constant" in notice for notice in policy.diagnostics["notices"])
    actions = [policy.reset() or policy.act([0.3, value]) for value in (0.1, 1e6)]
    assert np.array_equal(*actions)
    assert actions[0][1] == 3.0


def test_too_little_data_for_k_is_named(linear_log):
    log, _ = linear_log(episodes=10, steps=12)
    with pytest.raises(ConfoundryError, match=r"too little data for k=20.*longest has 12"):
        confoundry.fit(log, k=20)


@pytest.mark.parametrize("method", METHODS)
def test_discrete_actions_are_learned_or_refused_with_a_reason(method):
    states = np.random.default_rng(0).normal(size=1000)
    log = Demonstrations(states, states > 0.5, [100] * 10, action_labels=("hold", "sell"))
    if method not in ("auto", "bc", "bc-seq"):
        with pytest.raises(ConfoundryError, match="these actions are discrete"):
            confoundry.fit(log, method)
        return
    predicted = confoundry.fit(log, method).predict(log)
    assert np.mean((predicted == "sell") == (states > 0.5)) > 0.97


def test_the_papers_preset_fills_only_what_is_not_given(linear_log):
    policy = confoundry.fit(linear_log(episodes=2)[0], "bc-seq", k=5, preset="paper", epochs=1)
    assert policy.graph.networks.sizes == [8, 256, 256, 1]
    assert policy.spec.about["options"]["epochs"] == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", METHODS)
def test_a_gpu_gives_a_policy_like_the_cpus(method, linear_log):
    log, _ = linear_log()
    slopes = [slope(confoundry.fit(log, method, k=3, device=d), log) for d in ("cpu", "cuda")]
    assert slopes[0] == pytest.approx(slopes[1], abs=0.1)


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs the sample logs of `imitation`")
@pytest.mark.parametrize(
    ("name", "env", "least"), [("pendulum", "Pendulum-v1", -230), ("cartpole", "CartPole-v1", 450)]
)
def test_real_logs_give_working_policies(name, env, least):
    policy = confoundry.fit(confoundry.load_demonstrations(SAMPLES / f"imitation_{name}.npz"))
    assert confoundry.evaluate(policy, env, episodes=200)["return"] > least
