import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

from confoundry import ConfoundryError, Policy, PolicySpec, load_policy
from confoundry.experiment.tracking.mlflow_export import LIBRARIES, export_mlflow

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
    with pytest.raises(ValueError, match="no column 'gap'"):
        model.predict(pd.DataFrame({"speed": [1.0]}))
    with pytest.raises(ValueError, match=r"shape \(2, 3\)"):
        model.predict(np.zeros((2, 3)))


def test_it_predicts_with_its_own_requirements_alone(tmp_path):
    export_mlflow(load_policy(POLICY), tmp_path / "model")
    listed = (tmp_path / "model" / "requirements.txt").read_text()
    assert re.findall(r"(.+)==[\d.]+", listed) == list(LIBRARIES)
    others = {"confoundry", "ray", "torch", "gymnasium", "duckdb", "h5py", "minari", "ruamel"}
    script = f"""
import sys
sys.modules.update(dict.fromkeys({others - set(LIBRARIES)}))
import mlflow.pyfunc, pandas
log = pandas.DataFrame({OBSERVATIONS.tolist()}, columns=["speed", "gap"]).assign(episode=0)
print(mlflow.pyfunc.load_model("model").predict(log).to_json(orient="values"))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    np.testing.assert_allclose(json.loads(printed), acted(OBSERVATIONS), rtol=1e-5)
    with zipfile.ZipFile(tmp_path / "model" / "code.zip") as code:
        assert {Path(name).suffix for name in code.namelist()} == {".py"}


def test_the_signature_names_the_actions(model):
    assert model.metadata.get_output_schema().to_dict() == [
        {"name": "throttle", "type": "double", "required": True}
    ]


def test_the_signature_gives_each_discrete_column_its_own_type(tmp_path):
    labels = [[1, "up"], [2, "down"]]
    spec = PolicySpec(observation_names=["x"], action_names=["gear", "way"], action_labels=labels)
    export_mlflow(Policy.from_layers(spec, [([[1], [-1]], [0, 0])]), tmp_path)
    model = mlflow.pyfunc.load_model(str(tmp_path))
    assert [one["type"] for one in model.metadata.get_output_schema().to_dict()] == [
        "long",
        "string",
    ]
    assert model.predict({"x": [1.0, -1.0]}).to_numpy().tolist() == labels


def test_forcing_replaces_the_model_and_nothing_else(tmp_path):
    export_mlflow(load_policy(POLICY), tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ConfoundryError, match="already holds an MLflow model"):
        export_mlflow(load_policy(POLICY), tmp_path)
    other = load_policy(POLICY.parents[2] / "released" / "policies" / "bc")
    export_mlflow(other, tmp_path, overwrite=True)
    assert load_policy(tmp_path).files() == other.files()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_forcing_spares_another_librarys_model(tmp_path):
    (tmp_path / "MLmodel").write_text("flavors: {sklearn: {}}")
    with pytest.raises(ConfoundryError, match="holds something else"):
        export_mlflow(load_policy(POLICY), tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["MLmodel"]
