"""A JSON Schema of the experiment file, for editors."""

from typing import Any

from pydantic.json_schema import models_json_schema

from confoundry.envs.catalog import ENVIRONMENTS
from confoundry.experiment.spec.catalog import METHODS
from confoundry.experiment.spec.experiment import ExperimentSpec
from confoundry.experiment.spec.tuning import Tuning


def experiment_schema() -> dict[str, Any]:
    """The schema, with the options of each built-in method and environment."""
    methods = {name: METHODS.load(name) for name in METHODS.built_in}
    environments = {name: ENVIRONMENTS.load(name) for name in ENVIRONMENTS.built_in}
    models: list[Any] = [ExperimentSpec, Tuning, *methods.values(), *environments.values()]
    references, schema = models_json_schema([(model, "validation") for model in models])
    definitions = schema["$defs"]

    def take(model: type) -> dict[str, Any]:
        return definitions.pop(references[model, "validation"]["$ref"].rpartition("/")[2])

    def choice(kinds: dict[str, type], **extra: Any) -> dict[str, Any]:
        """A name, or a mapping whose options are checked when the name is built in."""
        any_name = {"anyOf": [{"enum": list(kinds)}, {"type": "string"}]}
        cases = []
        for name, kind in kinds.items():
            options = take(kind)
            options["properties"] |= {"name": {"const": name}, **extra}
            cases.append({"if": {"properties": {"name": {"const": name}}}, "then": options})
        mapping = {"type": "object", "required": ["name"], "properties": {"name": any_name}}
        return {"anyOf": [any_name, mapping | {"allOf": cases}]}

    root = take(ExperimentSpec)
    root["required"].remove("name")
    root["properties"]["env"] |= choice(environments)
    root["properties"]["methods"]["items"] = choice(
        methods, label={"type": "string"}, tune=references[Tuning, "validation"]
    )
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, **schema}
