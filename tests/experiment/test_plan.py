import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from confoundry import ConfoundryError
from confoundry.experiment.spec.document import read_document
from confoundry.experiment.spec.plan import load_experiment, shipped_experiments
from confoundry.experiment.spec.schema import experiment_schema

BASE = """\
name: demo
env:
  name: ticket
methods:
  - bc
  - {name: dml-il, folds: 5}
sweep:
  env.k: [1, 5]
seeds: 2
"""


@pytest.fixture
def load(tmp_path):
    def load(text=BASE, *overrides):
        (tmp_path / "demo.yaml").write_bytes(text.encode())
        return load_experiment(tmp_path / "demo.yaml", overrides)

    return load


@pytest.mark.parametrize("label", ["_ours", "../β: 50% & $x$", "=1+1", "克隆 ✅"])
def test_a_label_is_any_line_of_text_and_never_a_path(label, load):
    trial = load(BASE.replace("- bc", f"- {{name: bc, label: '{label}'}}")).trials[0]
    assert trial.label == label
    assert trial.id.isascii() and not {*trial.id} & {*"./ $"}


def test_the_grid_is_every_combination(load):
    found = {(t.label, t.environment.k, t.seed) for t in load().trials}
    assert found == {(m, k, s) for m in ("bc", "dml-il") for k in (1, 5) for s in (0, 1)}


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("seeds:", "seed:", 9, "Did you mean 'seeds'"),
        ("methods:", "method:", 4, "Did you mean 'methods'"),
        ("folds: 5", "fold: 5", 6, "Did you mean 'folds'"),
        ("folds: 5", "folds: five", 6, "valid integer"),
        ("folds: 5", "folds: true", 6, "valid integer"),
        ("- bc", "- dmlil", 5, "Did you mean 'dml-il'"),
        ("- bc", "- dml-il", 6, "listed twice"),
        ("- bc", "- {folds: 2}", 5, "needs a 'name'"),
        ("- bc", '- {name: bc, label: "a\\nb"}', 5, "label"),
        ("name: ticket", "name: tickets", 2, "Did you mean 'ticket'"),
        ("name: ticket", "name: ticket\n  varient: paper", 4, "Did you mean 'variant'"),
        ("name: demo", "name: ../up", 1, "Start with a letter"),
        ("seeds: 2", "seeds: 2\nseeds: 3", 10, "duplicate key 'seeds', first on line 9"),
        ("seeds: 2", "seeds: two", 9, "valid integer or be a valid list"),
        ("seeds: 2", "seeds: [1, 1]", 9, "twice"),
        ("seeds: 2", "seeds: 1000000000000", 7, "limit is 10,000"),
        ("seeds: 2", "demos: {episode_count: 3}", 9, "Did you mean 'episode"),
        ("seeds: 2", "demos: {path: absent.csv}", 9, "does not exist"),
        ("[1, 5]", "[1, 0]", 8, "greater than or equal to 1"),
        ("[1, 5]", "5", 8, "valid list"),
        ("env.k", "env.kk", 8, "Did you mean 'k'"),
        ("env.k", "k", 8, "as in env.k"),
        ("env.k", "methods.fold", 8, "Did you mean 'folds'"),
        ("  name: ticket", "\tname: ticket", 3, "tabs"),
        ("name: demo", "name:\xa0demo", 2, "Line 1 holds a no-break space"),
        ("name: demo", "```yaml\nname: demo", 1, "Markdown fence"),
        ("seeds: 2", "trial_timeout: 0", 9, "greater than 0"),
        ("seeds: 2", "seeds: !!python/name:os.getcwd", 9, "constructor"),
    ],
)
def test_a_mistake_names_the_file_the_line_and_the_fix(load, old, new, line, message):
    with pytest.raises(ConfoundryError, match=rf"demo\.yaml, line {line}: .*{message}"):
        load(BASE.replace(old, new))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("env: lane\nmethods: [dml-il]", "'dml-il' does not fit.*discrete"),
        ("env: Pendulum-v1\nmethods: [bc]", "no expert to record"),
        ("methods: [expert]", "needs an environment"),
    ],
)
def test_a_method_that_does_not_fit_is_refused(load, text, message):
    with pytest.raises(ConfoundryError, match=rf"line \d: .*{message}"):
        load(text)


def test_size_and_nesting_are_limited(load):
    laughs = "a0: &a0 [1]\n" + "".join(
        f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
    )
    for text in (laughs, "a: &a [*a]", "a: " + "[" * 5000, "#" * 300_000):
        with pytest.raises(ConfoundryError, match=r"over|depth"):
            load(text)


def test_scientific_notation_is_a_number_everywhere(load):
    text = BASE.replace("folds: 5", "weight_decay: 1e-5") + "evaluation: {held_out: 2e-1}\n"
    text = text.replace("env.k: [1, 5]", "env.noise: [1e-2]")
    trial = load(text, "methods.learning_rate=3e-4").trials[1]
    assert (trial.method.weight_decay, trial.method.learning_rate) == (1e-5, 3e-4)
    assert trial.environment.noise == 0.01


def test_set_reaches_any_key(load):
    trials = load(BASE, "env.k=7", "seeds=[4]", "methods.dml-il.folds=2", "demos.episodes=3").trials
    assert [(t.swept, t.seed, t.demos.episodes) for t in trials] == [({"env.k": 7}, 4, 3)] * 2
    assert trials[1].method.folds == 2
    assert len(load(BASE, "methods=[zero]", "sweep.env.noise=[0.1, 0.2]").trials) == 8
    assert load(BASE, "methods.0.epochs=3").trials[0].method.epochs == 3
    with pytest.raises(ConfoundryError, match=r"^--set env\.noise=loud: "):
        load(BASE, "env.noise=loud")


def test_a_swept_option_multiplies_only_the_methods_that_have_it(load):
    trials = load(BASE.replace("env.k", "methods.folds"), "seeds=1").trials
    assert [t.name for t in trials] == [
        "bc seed=0",
        "dml-il folds=1 seed=0",
        "dml-il folds=5 seed=0",
    ]


def test_a_trial_keeps_its_id_only_while_its_work_is_the_same(load, tmp_path):
    def ids(*arguments):
        return {trial.id for trial in load(*arguments).trials}

    assert ids("\ufeff" + BASE.replace("\n", "\r\n"), "env.variant=paper") == ids()
    assert ids(BASE, "seeds=3") > ids()
    assert not ids(BASE, "demos.episodes=5") & ids()
    versions = []
    for content in ("obs,action\n1,2\n", "obs,action\n1,3\n"):
        (tmp_path / "log.csv").write_text(content)
        versions.append(ids(BASE, "demos.path=log.csv"))
    assert not versions[0] & versions[1]


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 3)
    | st.sampled_from(["bc", "ticket", "", "a:b", "."]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["name", "k", "label", "env", "path"]), inner, max_size=2)
    ),
    max_leaves=4,
)
KEYS = st.lists(
    st.sampled_from(["env", "methods", "sweep", "demos", "seeds", "name", "k", "0", "bc", ""]),
    min_size=1,
    max_size=3,
).map(".".join)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(KEYS, VALUES)
def test_any_override_gives_trials_or_a_message(key, value):
    try:
        trials = load_experiment("quickstart", [f"{key}={json.dumps(value)}"]).trials
    except ConfoundryError as error:
        assert "quickstart.yaml" in str(error) or "--set" in str(error)
    else:
        assert len({trial.id for trial in trials}) == len(trials) > 0


@pytest.fixture(scope="module")
def schema():
    return experiment_schema()


@pytest.mark.parametrize("name", shipped_experiments())
def test_every_shipped_experiment_loads_and_fits_the_schema(name, schema):
    jsonschema.validate(read_document(shipped_experiments()[name]).values, schema)
    try:
        assert load_experiment(name).trials
    except ConfoundryError as error:
        assert "ASSISTIVE_GYM_PATH" in str(error)


def test_the_published_schema_is_current_and_catches_a_bad_option(schema):
    published = Path(__file__).parents[2] / "docs" / "experiment.schema.json"
    assert json.loads(published.read_text()) == schema, "Run `make schema`."
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"env": "ticket", "methods": [{"name": "bc", "folds": 2}]}, schema)


def test_validation_imports_nothing_heavy():
    script = """
import sys
import confoundry.cli.main
from confoundry.experiment.spec.plan import load_experiment
from confoundry.experiment.spec.schema import experiment_schema
load_experiment("quickstart"), experiment_schema()
heavy = {"torch", "ray", "mlflow", "pandas", "scipy", "mujoco", "matplotlib"}
print(sorted(heavy & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
