"""Every input option, declared once: the commands' flags and the keywords of `read` are made from these fields.

The command line imports this module as it starts, so it imports no numerical library.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import timedelta
from inspect import Parameter, cleandoc, signature
from typing import Any, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from dist_cs.errors import InputError
from dist_cs.read.names import fold
from dist_cs.read.spellings import UNIX, column_and_format
from dist_cs.wording import in_keywords

Label = str | int | float | bool
Classes = tuple[Label, Label]  # the other class, then the costly one
Source = Any  # a path, a URI, a pandas, Polars or Arrow table, or a dict of columns

NO_ZONE = "none"  # the basis of times whose zone nothing says, as in read/zoning.py

Function = TypeVar("Function", bound=Callable[..., Any])


class Option(NamedTuple):
    """What the command line and `read` need to know of an option."""

    metavar: str
    help: str
    default: Any  # None for one value, () for any number of values, False for a switch
    graph: bool  # whether only a graph has a use for it
    repeats: bool  # whether it takes one value at a time, but may be given again
    flag: bool = True  # false if only Python and job files can give it

    @property
    def is_list(self) -> bool:
        return self.default == ()


def option(
    metavar: str, help: str, default: Any = None, *, graph: bool = False, repeats: bool = False, flag: bool = True
) -> Any:
    return field(default=default, metadata={"option": Option(metavar, help, default, graph, repeats, flag)})


@dataclass(frozen=True, kw_only=True)
class Schema:
    """Which column plays which part. A model keeps this, so that later files are read like the first."""

    label: str | None = option("COL", "The column with the two classes. Blank means unlabelled.")
    id: str | None = option("COL", "The column of ids.  [default: id]")
    positive: Label | None = option("VALUE", "The costly class, if the labels are not 1/0 or yes/no.")
    negative: tuple[str, ...] = option("VALUE...", "The other class. With --positive, the rest are unlabelled.", ())
    positives_only: bool = option("", "The labels list confirmed cases. The rest are unknown, not innocent.", False)
    drop: tuple[str, ...] = option("COL...", "Columns that are not features.", ())
    trust: tuple[str, ...] = option("COL...", "Inputs to use although they seem to give the label away.", ())
    category: tuple[str, ...] = option("COL...", "Columns of categories, even if they are numbers.", ())
    encoding: str | None = option("NAME", "The encoding of text files.  [default: utf-8]")
    decimal: str | None = option("MARK", "The decimal mark in text files: . or ,")
    date_format: tuple[str, ...] = option("[COL=]FORMAT...", "How dates are written, such as %d/%m/%Y or unix-ms.", ())
    time_zone: str | None = option("ZONE", "The zone of times that have none, such as Europe/London.")
    unknown_ids: str | None = option("error|skip", "For labels and edges that name no row.  [default: error]")

    only: tuple[str, ...] = option("COL=VALUE...", "Queue only the rows with this value. All inform the scores.", ())
    keep: tuple[str, ...] = option("COL...", "Columns to copy into the queue.", ())
    by: tuple[str, ...] = option("COL...", "Give the test figures and the flag rate for each value of these.", ())

    undirected: bool = option("", "Each edge counts both ways.", False, graph=True)
    source: str | None = option("COL", "The edges' source column.  [default: source]", graph=True)
    target: str | None = option("COL", "The edges' target column.  [default: target]", graph=True)
    weight: str | None = option("COL", "The edges' weight column.  [default: weight, if any]", graph=True)
    edge_type: str | None = option("COL", "The edges' column of types. Each type is a relation.", graph=True)
    edge_features: tuple[str, ...] = option("COL...", "Edge columns to summarise for each node.", (), graph=True)
    link: tuple[str, ...] = option(
        "COL[=KIND]...", "Connect the rows that share a value. Columns of one kind share their values.", (), graph=True
    )

    time: str | None = option(
        "COL", "The time of each row or edge. No score then sees its future. Twice: a date, and a time.", repeats=True
    )
    label_time: str | None = option("COL", "The column beside the label that says when it became known.")
    label_delay: str | float | None = option("D", "How long after its row a label is known, such as 7d.")
    unlabelled: str | None = option("unknown|innocent", "What a timed row with no label is once its delay has passed.")
    horizon: str | float | None = option(
        "D", "With timed edges: find the nodes that will be confirmed within this time."
    )

    time_of_day: str | None = None  # the second column of --time

    # The rest are no options. They are what the fit found in its files.
    dates: tuple[str, ...] = ()  # the features that held dates
    date_orders: tuple[str, ...] = ()  # for each of those, an order of read/dates.py, or "" if it showed none
    date_zones: tuple[str, ...] = ()  # for each of those, a basis of read/zoning.py
    clock_zone: str | None = None  # the basis of the times
    time_order: str | None = None  # the order of day and month that the times showed
    label_time_order: str | None = None
    other_roles: tuple[str, ...] = ()  # in the edges, of nodes that are not of the labelled kind
    feature_decimal: str | None = None  # the decimal mark that the features showed
    weight_decimal: str | None = None  # the one that the edges' weights showed
    related: dict[str, TableSchema] = field(default_factory=dict, hash=False)  # how each of `tables` was read

    # These change how later data is read. No fit sets them, but a saved model may have them.
    frame_text_as_written: bool = False  # in `predict(X)`, words such as "NULL" in a text column are values, not gaps
    lenient: bool = False  # zones, outliers and ids go unchecked, digits are never dates, and "- $12" is text

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'--decimal is "{self.decimal}". Give a point or a comma.')
        if self.unknown_ids not in (None, "error", "skip"):
            raise InputError(f'--unknown-ids is "{self.unknown_ids}". Give error or skip.')
        if self.unlabelled not in (None, "unknown", "innocent"):
            raise InputError(f'--unlabelled is "{self.unlabelled}". Give unknown or innocent.')
        if self.time_zone is not None and not is_zone(self.time_zone):
            raise InputError(
                f'--time-zone "{self.time_zone}" is not an IANA zone, such as Europe/London, America/New_York or UTC.'
            )
        for _, format in map(column_and_format, self.date_format):
            if "%" not in format and format not in UNIX and not self.lenient:
                raise InputError(
                    f'--date-format "{format}" is neither a format such as %d/%m/%Y nor one of {", ".join(UNIX)}.'
                )
        try:
            " ".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f'--encoding "{self.encoding}" is not a known encoding. Common ones are utf-8, utf-16 and cp1252.'
            ) from None

    @property
    def time_columns(self) -> list[str]:
        return [name for name in (self.time, self.time_of_day) if name is not None]

    @property
    def connects_rows(self) -> bool:
        """Whether rows make a graph with no edges."""
        return bool(self.link or self.related)

    @property
    def time_name(self) -> str:
        """The column that --time names or, for rows that have none, that of a related table."""
        return next(filter(None, [self.time, *(table.schema.time for table in self.related.values())]), "")

    @property
    def formatted_columns(self) -> list[str]:
        """The columns that --date-format names."""
        return [name for name, _ in map(column_and_format, self.date_format) if name]

    def trusts(self, column: str) -> bool:
        return fold(column) in map(fold, self.trust)

    def zone_of(self, feature: str) -> str | None:
        """Return the zone in which a feature's dates are shown, unless they are shown as they are held."""
        basis = dict(zip(map(fold, self.dates), self.date_zones, strict=False)).get(fold(feature))
        return None if basis in ("", NO_ZONE, "UTC") else basis

    def updated(self, **options: Any) -> Schema:
        """Return this schema, with each option that was given in place of its own.

        Trust adds up, and a date format replaces only those for the same column.
        """
        defaults = {one.name: one.default for one in fields(self)}
        if getattr(options.get("label"), "ndim", 0):
            raise InputError("label= takes the name of a column. Give the labels themselves, as a Series, to labels=.")
        values = {name: _normalised(value, defaults[name]) for name, value in options.items()}
        values = {name: value for name, value in values.items() if value is not None}
        if "time" in values:
            values = _time_columns(values.pop("time")) | values
        if "time_zone" in values:
            values["time_zone"] = str(values["time_zone"])
        if "trust" in values:
            values["trust"] = tuple(dict.fromkeys([*self.trust, *values["trust"]]))
        if "date_format" in values:
            named = {fold(column_and_format(one)[0]) for one in values["date_format"]}
            others = [one for one in self.date_format if fold(column_and_format(one)[0]) not in named]
            values["date_format"] = (*others, *values["date_format"])
        return replace(self, **values)


@dataclass(frozen=True, kw_only=True)
class TableSchema:
    """How one related table is read. A model keeps this, and never the table's source."""

    schema: Schema  # its `id` is the table's key
    timeless: bool = False  # all its rows were known from the start

    # The rest is what the fit found.
    links: dict[str, str] = field(default_factory=dict)  # the kind of each, as read/database.py names them
    is_text: dict[str, bool] = field(default_factory=dict)  # for each of its other columns
    bare_dates: float | None = None  # the time before which a midnight stands for any hour of its day


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options of one reading, which a model never hands on to the next."""

    labels: Source | None = option("FILE", "A file with the id and the label column.", repeats=True)
    splits: Source | None = option("FILE", "A file with the id column and a split column.", repeats=True)
    split: str | None = option("COL", "The column that says train, valid, test or nothing.")
    no_test: bool = option("", "Hold out no test rows, so that the model learns from the newest too.", False)
    as_of: Any = option("T", "First drop every row, edge and label from this date or number on.")
    from_: Any = option("T", "Rank and queue only the rows from this time on. The others are their history.")
    exclude: Source | None = option(
        "FILE", "Ids to leave out of the queue, such as an earlier flagged.csv.", repeats=True
    )
    since: Any = option("RUN", "Say which rows of the queue are new since this earlier run.", repeats=True)
    tables: Any = option(
        "TABLES", "Related tables by name, each a dict with its source, key, time and link.", graph=True, flag=False
    )


OPTIONS: dict[str, Option] = {
    one.name: one.metadata["option"] for one in (*fields(Schema), *fields(ReadOptions)) if "option" in one.metadata
}


class Several(tuple[Source, ...]):
    """The values of a flag that was given more than once. Unlike a list, these cannot be taken for ids."""


def is_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return False
    return name != "localtime"  # which is another zone on each machine


def flag(name: str) -> str:
    """Return the command line's spelling of a keyword."""
    return "--" + name.rstrip("_").replace("_", "-")


def divide(options: Mapping[str, Any], saved: Schema, *, graph: bool) -> tuple[Schema, ReadOptions]:
    """Sort the keywords of `read` into a schema, in which they replace the saved values, and the read options."""
    for name in options:
        if name not in OPTIONS:
            raise TypeError(f"read() got an unexpected keyword argument {name!r}")
        if OPTIONS[name].graph and not graph:
            raise TypeError(f"Table.read() takes no keyword {name!r}. Use Graph.read(), with which edges are optional.")
    once = {one.name for one in fields(ReadOptions)}
    schema = saved.updated(**{name: value for name, value in options.items() if name not in once})
    return schema, ReadOptions(**{name: value for name, value in options.items() if name in once and value is not None})


def takes_options(*, graph: bool) -> Callable[[Function], Function]:
    """Return a decorator that shows `help` and editors the keywords behind a function's `**options`."""
    keywords = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=one.default)
        for name, one in OPTIONS.items()
        if graph or not one.graph
    ]
    described = "".join(f"\n    {one.name}: {in_keywords(OPTIONS[one.name].help)}" for one in keywords)

    def decorate(function: Function) -> Function:
        function.__doc__ = f"{cleandoc(function.__doc__ or '')}\n\nKeyword Args:{described}"
        return with_keywords(function, keywords)

    return decorate


def with_keywords(function: Function, keywords: list[Parameter]) -> Function:
    """Put these keywords into the function's signature, in place of its `**` parameter."""
    own = signature(function)
    named = [one for one in own.parameters.values() if one.kind is not Parameter.VAR_KEYWORD]
    added = [one for one in keywords if one.name not in own.parameters]
    function.__signature__ = own.replace(parameters=[*named, *added])  # type: ignore[attr-defined]
    return function


def _time_columns(given: Any) -> dict[str, Any]:
    names = list(_several(given))
    if len(names) > 2 or len(set(names)) < len(names):
        raise InputError(
            f"--time was given {', '.join(map(str, names))}. Give one column, or a date and then a time of day."
        )
    return dict(zip(("time", "time_of_day"), [*names, None, None], strict=False))


def _several(value: Any) -> Iterable[Any]:
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else value


def _normalised(value: Any, default: Any) -> Any:
    """Return a value in the form that a schema keeps, or None if it says nothing."""
    if value is None:
        return None
    if default == ():
        if isinstance(value, Mapping):
            return tuple(f"{name}={one}" for name, some in value.items() for one in _several(some)) or None
        return tuple(map(str, _several(value))) or None
    if default is False:
        return bool(value) or None
    if hasattr(value, "item"):  # a NumPy scalar becomes Python's own
        value = value.item()
    return f"{value.total_seconds():f}s" if isinstance(value, timedelta) else value
