import json

import numpy as np
import onnx
import onnxruntime
import pytest

from confoundry.policy.onnx_export import export_onnx


@pytest.mark.parametrize(
    ("history", "labels", "activation"),
    [
        (3, None, "silu"),
        (1, [[-1, 0], [5, 0], [5, 1]], "relu"),
        (2, ["left", "right"], "tanh"),
    ],
)
def test_onnxruntime_acts_like_the_policy(history, labels, activation, make_policy, tmp_path):
    policy, path = make_policy(history, labels, activation), tmp_path / "policy.onnx"
    export_onnx(policy, path)
    assert list(tmp_path.iterdir()) == [path]
    assert b"confoundry/policy" not in path.read_bytes()
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["observation_names"]) == ["obs_0", "obs_1"]
    for batch in (1, 2, 3, 200):
        windows = np.random.default_rng(batch).normal(size=(batch, history, 2)) + np.array([1e9, 0])
        (actions,) = session.run(["actions"], {"observations": windows})
        if labels and isinstance(labels[0], str):
            actions = np.array(json.loads(metadata["action_labels"]))[actions]
        expected = policy.act_on_windows(windows)
        assert actions.shape == expected.shape
        assert actions.ravel().tolist() == pytest.approx(expected.ravel().tolist(), abs=1e-3)
    assert len(np.unique(expected)) > 1


def test_tiny_units_survive_the_export(make_policy, tmp_path):
    policy = make_policy(1)
    policy.graph.input_mean[:], policy.graph.input_scale[:] = 3e-12, 1e-12
    policy.graph.output_mean[:], policy.graph.output_scale[:] = 5e-11, 1e-12
    export_onnx(policy, tmp_path / "policy.onnx")
    windows = np.random.default_rng(0).normal(3e-12, 1e-12, size=(9, 1, 2))
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    (actions,) = session.run(None, {"observations": windows})
    np.testing.assert_allclose(actions, policy.act_on_windows(windows), rtol=1e-5)
