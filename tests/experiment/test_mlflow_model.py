import subprocess
import sys
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

from confoundry import ConfoundryError, load_policy
from confoundry.experiment.tracking.mlflow_model import export_mlflow

POLICY = Path(__file__).parents[1] / "policy" / "fixtures" / "version-1"
OBSERVATIONS = np.random.default_rng(0).normal([10, 20], 1, size=(8, 2))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    export_mlflow(load_policy(POLICY), folder / "model")
    return mlflow.pyfunc.load_model(str((folder / "model").rename(folder / "moved")))


def acted(episode):
    policy = load_policy(POLICY)
    return np.array([policy.act(observation) for observation in episode])


def test_a_frame_gets_an_action_for_each_row_in_its_own_order(model):
    log = pd.DataFrame(OBSERVATIONS, columns=["speed", "gap"])
    log = log.assign(trip=log.index // 4, clock=log.index % 4).sample(frac=1, random_state=0)
    actions = model.predict(log[["gap", "clock", "trip", "speed"]])
    assert list(actions.columns) == ["throttle"]
    assert actions.index.equals(log.index)
    expected = np.vstack([acted(OBSERVATIONS[:4]), acted(OBSERVATIONS[4:])])
    np.testing.assert_allclose(actions.sort_index(), expected, rtol=1e-5)


def test_arrays_are_an_episode_or_windows(model):
    expected = acted(OBSERVATIONS)
    np.testing.assert_allclose(model.predict(OBSERVATIONS), expected, rtol=1e-5)
    np.testing.assert_allclose(
        model.predict(OBSERVATIONS.reshape(4, 2, 2)), expected[1::2], rtol=1e-5
    )


def test_mismatched_input_is_refused(model):
    with pytest.raises(ConfoundryError, match="no column 'gap'"):
        model.predict(pd.DataFrame({"speed": [1.0]}))
    with pytest.raises(ConfoundryError, match=r"shape \(2, 3\)"):
        model.predict(np.zeros((2, 3)))


def test_the_extra_files_are_text_and_need_neither_torch_nor_mlflow():
    script = (
        "import pathlib, sys; from confoundry.experiment.tracking.mlflow_model import model_files;"
        "paths = pathlib.Path(sys.argv[1]).iterdir();"
        "files = model_files({path.name: path.read_bytes() for path in paths});"
        "print(all(map(bytes.isascii, files.values())), {'torch', 'mlflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, POLICY]).strip() == b"True set()"
