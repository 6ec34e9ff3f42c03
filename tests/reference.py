"""Write docs/python.md from the docstrings of the public names.

python -m tests.reference
"""

import inspect
import re
from pathlib import Path
from textwrap import dedent

import dist_cs
from dist_cs.decision.estimator import Estimator

PAGE = Path(__file__).resolve().parents[1] / "docs" / "python.md"
_METHODS = ("fit", "queue", "score_table", "predict", "predict_proba", "margins", "explain", "write_scores", "save")
_SECTION = re.compile(r"^(Args|Attributes|Keyword Args|Example):\n", re.MULTILINE)
_INTRODUCTION = """# Python reference

<!-- Made from the docstrings by `python -m tests.reference`. -->

Every name here is imported from `dist_cs`. Read the data, fit an estimator, and ask it for a queue:

```python
from dist_cs import CascadeGNN, Graph

graph = Graph.read("nodes.csv", "edges.csv", label="spam")
model = CascadeGNN(cost=(5, 20), stages=0).fit(graph)
print(model.queue(graph))
```"""


def public():
    """Return each public class and function, and each method that makes a class's objects, by name."""
    found = {}
    for name in dist_cs.__all__:
        found[name] = one = getattr(dist_cs, name)
        for method in vars(one) if inspect.isclass(one) else ():
            if re.fullmatch(r"read|open|from_\w+", method):
                found[f"{name}.{method}"] = getattr(one, method)
    return found


def sections(one):
    text, *rest = _SECTION.split(inspect.getdoc(one))
    return {"": text.strip()} | {title: dedent(body).strip() for title, body in zip(rest[::2], rest[1::2], strict=True)}


def described(arguments):
    """Return the pairs of names and description in a section of arguments."""
    return [line.split(": ", 1) for line in re.sub(r"\n\s+", " ", arguments).splitlines()]


def page():
    groups = {"Data": [], "Estimators": [], "Functions": [], "Errors and warnings": []}
    for name, one in public().items():
        groups[_group(name, one)].append(_entry(name, one))
    groups["Data"].append(_shared("Keywords of the readers", dist_cs.Graph.read, _READERS))
    groups["Estimators"].append(_shared("Keywords of every estimator", dist_cs.CIHL, _ESTIMATORS))
    for title, owner in (("graph", dist_cs.CascadeGNN), ("table", dist_cs.CIHL)):
        methods = {name: getattr(owner, name) for name in _METHODS}
        rows = [(_call(name, method), inspect.getdoc(method)) for name, method in methods.items()]
        groups["Estimators"].append(f"### Methods of the {title} estimators\n\n{_table('Method', rows)}")
    attributes = described(sections(Estimator)["Attributes"])
    groups["Estimators"].append(f"### After a fit\n\n{_table('Attribute', attributes)}")
    return (
        "\n\n".join([_INTRODUCTION, *(f"## {title}\n\n" + "\n\n".join(some) for title, some in groups.items())]) + "\n"
    )


_READERS = "They are the command line's input flags. `Table.read` takes all but those about edges and links."
_ESTIMATORS = (
    "The first five only turn scores into [decisions](costs.md), so `set_params` can change them after a fit.\n"
    "Only the table estimators take `positive`."
)


def _group(name, one):
    if inspect.isfunction(one):
        return "Functions"
    if inspect.isclass(one) and issubclass(one, Exception):
        return "Errors and warnings"
    return "Estimators" if inspect.isclass(one) and issubclass(one, Estimator) else "Data"


def _entry(name, one):
    own = sections(one)
    pieces = [f"### {name}", *([] if inspect.isclass(one) else [f"`{_call(name, one)}`"]), own[""]]
    if "Args" in own:
        pieces.append(_table("Parameter", described(own["Args"])))
    if "Example" in own:
        pieces.append(f"```pycon\n{own['Example']}\n```")
    return "\n\n".join(pieces)


def _shared(title, one, text):
    return f"### {title}\n\n{text}\n\n{_table('Keyword', described(sections(one)['Keyword Args']))}"


def _call(name, function):
    """Return a signature without its types, in which the shared keywords are `**options`."""
    shared = [names for names, _ in described(sections(function).get("Keyword Args", ""))]
    own = [one for one in inspect.signature(function).parameters.values() if one.name not in ("self", *shared)]
    own += [inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)] if shared else []
    return name + str(inspect.Signature([one.replace(annotation=one.empty) for one in own]))


def _table(heading, rows):
    lines = [f"| {heading} | Meaning |", "| --- | --- |"]
    for names, meaning in rows:
        code = f"`{names}`" if "(" in names else ", ".join(f"`{name}`" for name in names.split(", "))
        lines.append(f"| {code} | {' '.join(meaning.split())} |")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
