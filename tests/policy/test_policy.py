import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from confoundry import ConfoundryError, Demonstrations, load_policy
from confoundry.policy.graph import PolicyGraph
from confoundry.policy.network import Networks

VERSION_1 = Path(__file__).parent / "fixtures" / "version-1"


def test_version_1_of_the_format_still_acts_as_worked_out_by_hand():
    policy = load_policy(VERSION_1)
    policy.act([10, 20])
    # Scaled: speed 0.5 and gap -0.5, which changed by 1 and -2.
    expected = 50 + 20 * (2 * np.tanh(0.5 + 0.5 * 1) - np.tanh(-0.5 + 0.25 * 2 + 0.5) + 0.25)
    assert policy.act([11, 18]) == pytest.approx([expected], rel=1e-6)
    policy.reset()
    assert policy.act([100, -100]).tolist() == [100]


@pytest.mark.parametrize("labels", [None, [-1, 5, 7], ["left", "right"]])
@pytest.mark.parametrize("history", [1, 4])
def test_predict_matches_acting_step_by_step(history, labels, make_policy, observations):
    policy = make_policy(history, labels)
    acted = []
    for episode in np.split(observations, [12, 13]):
        policy.reset()
        acted += [policy.act(observation) for observation in episode]
    predicted = policy.predict(Demonstrations(observations, np.zeros(30), [12, 1, 17]))
    assert predicted.ravel().tolist() == pytest.approx(np.ravel(acted).tolist(), abs=1e-3)


def test_a_saved_policy_acts_the_same_in_a_new_process_without_torch(
    make_policy, observations, tmp_path
):
    policy = make_policy()
    policy.save(tmp_path / "policy")
    script = (
        "import confoundry, json, sys; policy = confoundry.load_policy(sys.argv[1]);"
        "print([policy.act(row).tolist() for row in json.loads(sys.argv[2])]);"
        "assert not {'torch', 'pandas', 'pyarrow'} & set(sys.modules)"
    )
    arguments = [tmp_path / "policy", json.dumps(observations.tolist())]
    printed = subprocess.check_output([sys.executable, "-c", script, *arguments])
    np.testing.assert_allclose(
        json.loads(printed), [policy.act(row) for row in observations], atol=1e-4
    )


def test_a_stochastic_policy_draws_from_the_softmax(make_policy):
    policy = make_policy(1, [0, 1, 2], stochastic=True)
    policy.reset(seed=0)
    observation = np.array([1e9, 0.1])
    drawn = policy.act(np.tile(observation, (20_000, 1)))
    expected = policy.graph(torch.tensor(observation)[None, None]).softmax(1)[0].numpy()
    assert np.bincount(drawn, minlength=3) / 20_000 == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("observation", [[1.0], [1.0, np.nan], [[[1.0, 2.0]]]])
def test_a_bad_observation_is_refused(observation, make_policy):
    with pytest.raises(ConfoundryError, match="observation"):
        make_policy().act(observation)


def test_saving_keeps_an_existing_policy_unless_asked(make_policy, tmp_path):
    make_policy(1).save(tmp_path)
    with pytest.raises(ConfoundryError, match="--force"):
        make_policy(2).save(tmp_path)
    assert load_policy(tmp_path).spec.history == 1
    make_policy(2).save(tmp_path, overwrite=True)
    assert load_policy(tmp_path).spec.history == 2


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("weights.safetensors", lambda content: content[:-9]),
        ("policy.json", lambda content: content[:50]),
        ("policy.json", lambda content: content.replace(b'"version": 1', b'"version": 3')),
        ("policy.json", lambda content: content.replace(b'"history": 2', b'"history": 3')),
        ("policy.json", lambda content: content.replace(b'"members": 1', b'"members": 9999999999')),
    ],
)
def test_a_damaged_policy_is_refused(name, damage, tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "policy")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(ConfoundryError, match="Cannot read the policy"):
        load_policy(folder)


@pytest.mark.parametrize("activation", ["silu", "relu", "tanh"])
def test_a_policy_computes_what_its_networks_were_trained_to(activation):
    generator = torch.Generator().manual_seed(0)
    networks = Networks([6, 16, 16, 2], 3, activation, shortcut=True, generator=generator)
    for parameter in networks.parameters():
        parameter.data = torch.randn(parameter.shape, generator=generator)
    windows = 30 * torch.randn(50, 2, 3, generator=generator)
    features = torch.cat([windows[:, 1], windows[:, 1] - windows[:, 0]], dim=1)
    expected = networks(features).mean(0).detach()
    graph = PolicyGraph(networks)
    for given in (windows.double(), windows.double().numpy()):
        np.testing.assert_allclose(graph(given), expected, rtol=1e-4, atol=1e-2)
