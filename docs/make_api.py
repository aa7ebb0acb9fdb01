"""Write docs/api.md from the public docstrings: python docs/make_api.py"""

import inspect
import re
from annotationlib import Format
from functools import cached_property
from pathlib import Path

import confoundry

IN_FULL = ("Demonstrations", "Policy", "PolicySpec")
# What only Confoundry's own code needs. `help()` still shows them.
LEFT_OUT = {
    "Demonstrations": "episode_column step_column table_rows source file_order layout place",
    "Policy": "graph support files",
    "PolicySpec": "file_order columns",
}
SECTION = re.compile(r"(?ms)^(Args|Attributes|Returns):\n(.*?)(?=^\S|\Z)")


def call(name, function):
    """`name(a, b=1)`, without the annotations."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    text = name + str(inspect.Signature(parameters))
    return re.sub(r"<function (\w+) at \w+>", r"\1", text)


def cell(text):
    return " ".join(text.split()).replace("|", r"\|")


def parts(thing):
    """A docstring's prose, and what it says of each argument or attribute."""
    text = inspect.getdoc(thing) or ""
    prose, entries = [SECTION.sub("", text)], []
    for title, body in SECTION.findall(text):
        if title == "Returns":
            prose.append(f"Returns {body.strip()[0].lower()}{body.strip()[1:]}")
        else:
            entries += re.findall(r"(?ms)^    (\w+): (.*?)(?=^    \w|\Z)", body)
    return cell(" ".join(prose)), [(name, cell(meaning)) for name, meaning in entries]


def members(kind):
    for name, member in dict(vars(kind)).items():
        function = getattr(member, "__func__", member)
        if name.startswith(("_", "model_")):
            continue
        if isinstance(member, property | cached_property):
            yield name, parts(member)[0]
        elif inspect.isfunction(function):
            prose, entries = parts(function)
            arguments = "".join(f"<br>`{argument}`: {meaning}" for argument, meaning in entries)
            yield call(name, function), prose + arguments


def table(rows):
    return ["| Name | Meaning |", "|---|---|", *(f"| `{name}` | {text} |" for name, text in rows)]


def page():
    lines = ["# Python API", ""]
    lines += [
        "Each name is in `confoundry`, and `help()` gives its arguments. "
        "`python docs/make_api.py` writes this page.",
        "",
    ]
    summaries = []
    for name in (name for name in confoundry.__all__ if name not in IN_FULL):
        thing = getattr(confoundry, name)
        title = name if inspect.isclass(thing) else call(name, thing)
        summaries.append((title, cell(inspect.getdoc(thing).split("\n\n")[0])))
    lines += table(summaries)
    for name in IN_FULL:
        thing = getattr(confoundry, name)
        prose, entries = parts(thing)
        rows = [*entries, *members(thing)]
        shown = [row for row in rows if row[0].partition("(")[0] not in LEFT_OUT[name].split()]
        lines += ["", f"## {name}", "", prose, "", *table(shown)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page())
