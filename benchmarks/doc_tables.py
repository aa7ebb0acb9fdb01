"""Rewrites the manual's tables of results from results folders: `make tables`.

A table is generated if this comment is on the line before it:

    <!-- table {results: ticket, metric: mse, columns: env.k} -->

results   the folder's name, or a list of folders to combine as `confoundry compare` does
metric    a column of results.csv, or a list of them, which are then the columns
rows      `method` by default, or a swept key
columns   `method` or a swept key, or a list of them for each combination
where     only these rows of results.csv, as in {method: [bc, auto], env.k: 20}

A table whose folder is absent stays as it is.
"""

import argparse
import re
from itertools import product, starmap
from pathlib import Path

from ruamel.yaml import YAML

from confoundry import load_results
from confoundry.experiment.store.comparison import combine_results
from confoundry.files import write_atomically
from confoundry.report.cells import estimate_text
from confoundry.report.results import METRICS, Metric
from confoundry.report.statistics import mean_and_interval

ROOT = Path(__file__).parents[1]
MARKED = re.compile(r"^(<!-- table (\{.*\}) -->\n)(?:\|.*\n)*", re.MULTILINE)


def listed(value):
    return value if isinstance(value, list) else [value]


def markdown(results, metric, rows="method", columns=None, where=None):
    if len(results.succeeded) < results.planned:
        raise SystemExit(f"{results.experiment['name']} has trials that failed or have not ended.")
    table = results.table
    for key, values in (where or {}).items():
        table = table[table[key].isin(listed(values)) | table[key].isna()]

    def values_of(key):
        return listed((where or {}).get(key, list(table[key].dropna().unique())))

    def entry(point, name):
        found = table
        for key, value in point.items():
            found = found[(found[key] == value) | found[key].isna()]
        if found["seed"].duplicated().any():
            raise SystemExit(f"{point} holds several cells. Narrow the table with `where`.")
        if not len(values := found[name].dropna().to_numpy(float)):
            return ""
        return estimate_text(mean_and_interval(values).clip(*METRICS.get(name, Metric("")).limits))

    def title(key, value):
        named = key in ("method", "env.name")
        return f"`{value}`" if named else f"{key.rpartition('.')[2]}={value}"

    if columns is None:
        corner, across = "", {f"`{name}`": ({}, name) for name in listed(metric)}
    else:
        corner, keys = f"`{metric}`", listed(columns)
        points = (dict(zip(keys, v, strict=True)) for v in product(*map(values_of, keys)))
        across = {", ".join(starmap(title, point.items())): (point, metric) for point in points}
    lines = [[corner, *across], ["---"] * (len(across) + 1)]
    for value in values_of(rows):
        entries = (entry({rows: value} | point, name) for point, name in across.values())
        lines.append([title(rows, value), *entries])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def rewritten(text, root):
    def replace(match):
        options = YAML(typ="safe").load(match[2])
        folders = [root / name for name in listed(options.pop("results"))]
        if absent := [folder for folder in folders if not folder.exists()]:
            print(f"Kept a table, since there is no {absent[0]}.")
            return match[0]
        results = combine_results(folders) if len(folders) > 1 else load_results(folders[0])
        return match[1] + markdown(results, **options)

    return MARKED.sub(replace, text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("root", nargs="?", type=Path, default=ROOT / "results")
    root = parser.parse_args().root
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        if (text := rewritten(before := page.read_text(), root)) != before:
            write_atomically(page, text)
            print(f"Rewrote {page.relative_to(ROOT)}.")
