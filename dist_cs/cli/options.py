"""The flags that several commands share."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from inspect import Parameter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from dist_cs.errors import InputError
from dist_cs.read.options import OPTIONS, Function, Schema, Several, flag, with_keywords

if TYPE_CHECKING:
    from dist_cs.run.inputs import Inputs

COMMAND_LINE = "dist_cs.command_line"  # its key in the context
GIVEN = "dist_cs.given"  # and that of the values which it has, by the names of their parameters


def _text(flag: str, metavar: str, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help, show_default=False)


Nodes = Annotated[
    str | None,
    Argument(
        metavar="NODES",
        help=(
            "A file with a row per node, a plain table, a prepared folder, or a job file (.toml) that names the rows "
            "and gives any flags. A graph with no features needs none."
        ),
    ),
]
Out = Annotated[str, _text("--out", "DIR", "The folder for the results: a path or a URI.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results in DIR once the new ones are whole.")]

Edges = Annotated[
    list[str] | None,
    _text("--edges", "[TYPE=]FILE", "One row per edge: source, target, optional weight. Repeat it for more."),
]
Label = Annotated[str, _text("--label", "COL", OPTIONS["label"].help)]  # for the commands that require it

Reasons = Annotated[
    int | None,
    Option("--reasons", metavar="N", min=0, help="Give reasons for the queue's first N rows.  [default: 5,000]"),
]

Features = Annotated[bool, Option("--features", help="Also write features.parquet, with every input under its name.")]

MaxGap = Annotated[
    str | None,
    _text("--max-gap", "D", "How far past the newest row a row may be.  [default: a tenth of the fit's span]"),
]

Workers = Annotated[
    int | None, Option("--workers", metavar="N", min=1, help="2 or more: that many Ray workers. 1: in this process.")
]
Address = Annotated[str | None, _text("--address", "ADDRESS", "The Ray cluster to attach to.")]

_METHODS = (
    "With edges or links: cascade (default), layered, gnn, mlp. Without: cihl (default), cshl, hypergraph, cisvm, "
    "cisldm, nsglp, cddl."
)


def _setting(name: str, kind: Any, metavar: str, help: str, least: int | None = None) -> Parameter:
    """Declare the flag for one of an estimator's keywords."""
    declared = Option(flag(name), metavar=metavar, help=help, min=least, show_default=False)
    return _keyword(name, Annotated[kind | None, declared])


def _keyword(name: str, annotation: Any, default: Any = None) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


DECISION = (
    _setting("cost", str, "C|LO:HI", "What a miss costs, in false alarms: a number or an interval."),
    _setting("cost_column", str, "COL", "Each row's own cost. Ranks by expected saving."),
    _setting("threshold", float, "P", "Flag above this probability, whatever the cost."),
    _setting("budget", int, "K", "Queue the K best rows that have no label."),
    _setting("base_rate", float, "P", "The costly share of the population, such as 0.02."),
    _setting("review_cost", float, "MONEY", "What one review costs. Every other cost and saving is then money too."),
)
CLUSTER = (_keyword("workers", Workers), _keyword("address", Address))
METHOD = (
    _setting("method", str, "NAME", _METHODS),
    _setting("preset", str, "NAME", "paper: the method and its rule as published."),
    _setting("seed", int, "N", "Fixes the split and the fit.  [default: 0]", least=0),
    _setting("epochs", int, "N", "The most epochs that a network trains for."),
    _setting("stages", int, "N", "The most network stages in the cascade."),
    _setting("tol", float, "X", "The residual at which a fixed point is reached."),
    _setting("max_sweeps", int, "N", "The most sweeps towards one fixed point."),
    _keyword(
        "l1", Annotated[bool, Option("--l1", help="Select features with a lasso (L1-penalised least squares).")], False
    ),
    _keyword(
        "som", Annotated[bool, Option("--som", help="Add each node's place on a PM-GraphSOM as features.")], False
    ),
    _keyword(
        "set", Annotated[list[str] | None, _text("--set", "NAME=VALUE", "Any keyword of the method's Python class.")]
    ),
)
_SETTINGS = [one.name for one in (*DECISION, *CLUSTER, *METHOD) if one.name != "set"]

_WORDS = {"true": True, "false": False, "none": None}
_NAMES = ("method", "preset", "address", "cost_column")  # text, even where they look like numbers


def reads_input(*groups: Sequence[Parameter], graph: bool) -> Callable[[Function], Function]:
    """Return a decorator that gives a command these groups of flags, and a flag for each input option.

    They arrive in its `**` parameter.
    """
    keywords = [one for group in groups for one in group]
    for name, one in OPTIONS.items():
        if not one.flag or (one.graph and not graph):
            continue
        kind: Any = bool if one.default is False else list[str] | None if one.is_list or one.repeats else str | None
        declared = Option(flag(name), metavar=one.metavar or None, help=one.help, show_default=False)
        default = False if one.default is False else None
        keywords.append(_keyword(name, Annotated[kind, declared], default))
    return lambda command: with_keywords(command, keywords)


def input_options(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Pick out the input options that were given."""
    given = {name: value for name, value in flags.items() if name in OPTIONS and value not in (None, False, (), [])}
    for name, values in given.items():
        if OPTIONS[name].repeats:
            given[name] = values[0] if len(values) == 1 else Several(values)
    return given


def inputs(flags: Mapping[str, Any]) -> "Inputs":
    """Return the files that the flags name, with the way to read them."""
    from dist_cs.run.inputs import Inputs

    where = flags["workers"], flags["address"]
    return Inputs(flags["nodes"], flags["edges"] or None, input_options(flags), *where, bool(flags.get("state")))


def input_words(context: Context, *, fitted: bool) -> list[str]:
    """Return the words of the command line that `explain` needs. A model that was just `fitted` keeps most itself."""
    kept = {one.name for one in fields(Schema)} if fitted else set()
    wanted = (
        {"edges", *OPTIONS, *(one.name for one in (*CLUSTER, *(() if fitted else DECISION)))}
        - kept
        - {"no_test", "since"}
    )
    given, flags = context.meta[GIVEN], {one.name: one.opts[0] for one in context.command.params}
    words = [given["nodes"]] if isinstance(given.get("nodes"), str) else []
    for name, values in given.items():
        for value in (values if isinstance(values, list) else [values]) if name in wanted else ():
            words.append(flags[name] if value is True else f"{flags[name]}={value}")
    return words


def settings(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return an estimator's keywords, from the flags that were given and from each `--set NAME=VALUE`."""
    chosen = {name: flags[name] for name in _SETTINGS if flags.get(name) is not None and flags[name] is not False}
    for assignment in flags.get("set") or ():
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals and text):
            raise InputError(f"--set {assignment} is not of the form NAME=VALUE, such as PC=10.")
        if name in chosen:
            raise InputError(f"The setting {name} was given twice. Leave out --set {assignment}, or the other.")
        if name == "positive":
            raise InputError(f"The costly class is settled as the files are read. Give --positive {text}.")
        chosen[name] = text if name in _NAMES else _value(text)
    return chosen


def _value(text: str) -> Any:
    """A number, true, false, none or a list such as 1,10,100. Anything else is a word."""
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text


def require_label(context: Context, given: "Inputs") -> None:
    """A prepared folder may hold its labels. Any other input needs their column to be named."""
    if "label" not in given.options and not given.prepared:
        context.fail("Missing option '--label'. In a job file, that is the key label.")
