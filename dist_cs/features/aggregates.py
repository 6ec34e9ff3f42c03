"""Every aggregate of history: its formula, and the words and the code that go with it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dist_cs.features.declarations import NEVER, OWN, ROWS, Feature, Path
from dist_cs.features.descriptions import Description, Unit, noun, span_words
from dist_cs.features.formulas import ANY, Past, Trace, Value
from dist_cs.features.kernel.code import Op
from dist_cs.read.dates import DAY

LEAST_SPREAD = 0.1  # of log amounts, so that one other amount does not make every other infinitely unusual
_AGES = 1_000  # of a typical age, beyond which all counterparts are equally old

#: The columns of a verdict: what it adds to the labelled rows and to the costly ones, and which class it names.
LABELLED, COSTLY, IS_INNOCENT, IS_COSTLY = VERDICT_COLUMNS = ("labelled", "costly", "is innocent", "is costly")


def _rows(past: Past) -> Value:
    return past.count(past.feature.scale)


def _since(past: Past, flag: Value) -> Value:
    """A late row may come before the last event, and then gets its distance from that."""
    gap = past.row.time - past.latest(flag)
    return gap.at_least(gap * -1).at_most(NEVER)


def _since_last(past: Past) -> Value:
    return _since(past, past.event.number(1))


def _since_first(past: Past) -> Value:
    return (past.row.time - past.least(past.event.time)).at_least(0).at_most(NEVER)


def _own_rows(past: Past) -> Value:
    return past.row.feature(replace(past.feature, aggregate="rows", held=past.feature.keys))


def _fewer_rows(past: Past) -> Value:
    return _own_rows(past) - _rows(past)


def _balance(past: Past) -> Value:
    return ((_own_rows(past) + 0.5) / (_rows(past) + 0.5)).then(Op.LOG)


def _different(past: Past) -> Value:
    one = past.feature
    return past.sum(past.event.first_with((*one.held, (one.column,))), one.scale)


def _share_of_new(past: Past) -> Value:
    return _different(past) / (_rows(past) + 1)


def _column(past: Past) -> Value:
    one = past.feature
    if one.via:
        parent = past.row.tracer.links[one.table][one.via]
        return past.event.feature(Feature("parent", ((one.via,),), ((OWN,),), parent, one.column, one.category))
    return past.event.column(one.column, one.category, one.typical)


def _fading_mean(total: Value, count: Value, usual: Value) -> Value:
    """Where the recent events have faded, the mean of all times stands in for theirs."""
    return (total + usual / 100) / (count + 1 / 100)


def _usual(past: Past) -> Value:
    """It is 0 while there has been no value."""
    return past.sum(_column(past).or_zero) / past.sum(_column(past).given).at_least(1)


def _usual_of_late(past: Past) -> Value:
    value, scale = _column(past), past.feature.scale
    return _fading_mean(past.sum(value.or_zero, scale), past.sum(value.given, scale), _usual(past))


def _spread(past: Past) -> Value:
    value, usual = _column(past), _usual(past)
    squares = past.sum(value.or_zero * value.or_zero) / past.sum(value.given).at_least(1)
    return (squares - usual * usual).at_least(0).then(Op.ROOT)


def _excess(past: Past, usual: Value) -> Value:
    """Return how far the row's own value is above a usual one, or 0 if either is lacking."""
    own = past.row.column(past.feature.column, None, past.feature.typical)
    return (past.sum(_column(past).given) > 0).choose((own - usual).or_zero, 0)


def _in_spreads(past: Past) -> Value:
    return _excess(past, _usual(past)) / (_spread(past) + LEAST_SPREAD)


def _against_usual(past: Past) -> Value:
    return _excess(past, _usual_of_late(past))


def _verdict_sum(past: Past, column: str) -> Value:
    verdicts = past.of("verdicts")
    return verdicts.sum(verdicts.event.column(column), past.feature.scale)


def _known_costly(past: Past) -> Value:
    return _verdict_sum(past, COSTLY)


def _known_costly_share(past: Past) -> Value:
    """A quarter of a row, a tenth of it costly, is added: no known row then differs from many innocent ones."""
    return (_verdict_sum(past, COSTLY) + 1 / 40) / (_verdict_sum(past, LABELLED) + 1 / 4)


def _since_innocent(past: Past) -> Value:
    """This dates a run of cases."""
    verdicts = past.of("verdicts")
    return _since(verdicts, verdicts.event.column(IS_INNOCENT))


def _since_costly(past: Past) -> Value:
    verdicts = past.of("verdicts")
    return _since(verdicts, verdicts.event.column(IS_COSTLY))


def _of_counterparts(standing: Callable[[Past], Value]) -> Callable[[Past], Value]:
    """Average how each earlier row's counterpart stood at that row's time. With no such row the result is -1."""

    def formula(past: Past) -> Value:
        value, scale = standing(past), past.feature.scale
        mean = past.sum(value) / past.count().at_least(1)
        if scale is not None:
            mean = _fading_mean(past.sum(value, scale), past.count(scale), mean)
        return (past.count() > 0).choose(mean, -1)

    return formula


def _counterpart(past: Past, aggregate: str, role: str | None = None) -> Value:
    return past.event.feature(Feature.of_link(aggregate, past.feature.column, role))


def _counterpart_rows(past: Past) -> Value:
    return _counterpart(past, "rows").then(Op.LOG1P)


def _counterpart_rows_in_role(past: Past) -> Value:
    return _counterpart(past, "rows", past.feature.held[0][0]).then(Op.LOG1P)


def _counterpart_age(past: Past) -> Value:
    return _in_typical_ages(past, "time_since_first").then(Op.LOG1P)


def _counterpart_pause(past: Past) -> Value:
    return (_in_typical_ages(past, "time_since_last") * 100).then(Op.LOG1P)


def _in_typical_ages(past: Past, aggregate: str) -> Value:
    return (_counterpart(past, aggregate) / min(max(past.feature.typical or 1, 1e-30), NEVER)).at_most(_AGES)


def _counterpart_answered(past: Past) -> Value:
    pair = (*past.feature.held, (past.feature.column,))
    return past.event.feature(Feature("rows", pair, pair[::-1])) > 0


def _total(past: Past) -> Value:
    return past.sum(_column(past).or_zero, past.feature.scale)


def _mean(past: Past) -> Value:
    mean = _usual(past) if past.feature.scale is None else _usual_of_late(past)
    return (past.sum(_column(past).given) > 0).choose(mean, np.nan)


def _parent(past: Past) -> Value:
    parents = past.of("parents")
    return parents.last(_column(parents))


def _parent_age(past: Past) -> Value:
    """A column of dates holds days."""
    return past.row.time - _parent(past) * DAY


def _parent_since(past: Past) -> Value:
    """The column is the parent's own time, in the unit of the rows'."""
    return past.row.time - _parent(past)


def _blank(event: Trace, column: str) -> Value:
    """A column of any type is NaN in a gap, and only there, if it is compared with some category."""
    return event.column(column, ANY).given.choose(0, 1)


def _parent_lacks(past: Past) -> Value:
    parents = past.of("parents")
    return parents.last(_blank(parents.event, past.feature.column))


def _gaps(past: Past) -> Value:
    blank, scale = _blank(past.event, past.feature.column), past.feature.scale
    share = past.sum(blank) / past.count().at_least(1)
    if scale is not None:
        share = _fading_mean(past.sum(blank, scale), past.count(scale), share)
    return (past.count() > 0).choose(share, np.nan)


class Aggregate(NamedTuple):
    """In the texts, {column} and {role} stand for those of a feature, and {span} for its time scale."""

    formula: Callable[[Past], Value]
    unit: Unit
    name: str
    code: str
    family: str = ""
    """The code of the aggregate that leads its family of like inputs, unless it does so itself."""
    of_link: bool = False
    """Whether a feature's column is a link."""


def _counterparts(standing: Callable[[Past], Value], name: str, code: str) -> Aggregate:
    return Aggregate(_of_counterparts(standing), "level", name + ", over its rows {span}", code, "{column}_met", True)


_AMOUNT, _KNOWN, _NEW, _COLUMN = "{column}_vs_usual", "known_costly", "new_{column}", "{column}"

AGGREGATES = {
    # How many events there were, and when.
    "rows": Aggregate(_rows, "count", "rows {span}", "rows"),
    "time_since_last": Aggregate(_since_last, "duration", "time since the last row", "time_since_last", "rows"),
    "time_since_first": Aggregate(_since_first, "duration", "time since the first row", "time_since_first"),
    "fewer_rows": Aggregate(_fewer_rows, "count", "fewer rows than in its present role", "fewer_rows", "balance"),
    "balance": Aggregate(_balance, "ratio", "rows in its present role for each in this one {span}", "balance"),
    # The values of another link that a key has met.
    "different": Aggregate(_different, "count", "different values of {column}", "different_{column}", _NEW, True),
    "new": Aggregate(_different, "count", "new values of {column} {span}", "new_values_of_{column}", _NEW, True),
    "share_of_new": Aggregate(_share_of_new, "share", "share of rows with a new {column} {span}", _NEW, "", True),
    "counterpart_rows": _counterparts(_counterpart_rows, "how busy each {column} was", "{column}_busy"),
    "counterpart_age": _counterparts(_counterpart_age, "how old each {column} was", "{column}_age"),
    "counterpart_pause": _counterparts(_counterpart_pause, "how long each {column} had been idle", "{column}_idle"),
    "counterpart_answered": _counterparts(_counterpart_answered, "how often {column} was answered", "{column}_answer"),
    "counterpart_rows_in_role": _counterparts(
        _counterpart_rows_in_role, "how busy each {column} was as {role}", "{column}_busy_as_{role}"
    ),
    # The row's own value of a column, beside the earlier ones.
    "usual": Aggregate(_usual, "value", "usual {column}", "usual_{column}", _AMOUNT),
    "spread": Aggregate(_spread, "level", "spread of {column}", "spread_of_{column}", _AMOUNT),
    "in_spreads": Aggregate(_in_spreads, "spreads", "{column} in spreads from its usual", "{column}_spreads", _AMOUNT),
    "against_usual": Aggregate(_against_usual, "excess", "{column} against its usual {span}", _AMOUNT),
    # The labels that were known.
    "known_costly": Aggregate(_known_costly, "count", "costly rows confirmed {span}", _KNOWN),
    "known_costly_share": Aggregate(
        _known_costly_share, "share", "share of costly verdicts {span}", "known_costly_share", _KNOWN
    ),
    "time_since_innocent": Aggregate(_since_innocent, "duration", "time since a row was cleared", "cleared", _KNOWN),
    "time_since_costly": Aggregate(_since_costly, "duration", "time since a costly verdict", "confirmed", _KNOWN),
    # Any column of any table. All but the total are NaN until there has been a value.
    "total": Aggregate(_total, "level", "total {column} {span}", "total_{column}", _COLUMN),
    "mean": Aggregate(_mean, "value", "mean {column} {span}", "mean_{column}", _COLUMN),
    "least": Aggregate(lambda past: past.least(_column(past)), "value", "least {column}", "least_{column}", _COLUMN),
    "most": Aggregate(lambda past: past.greatest(_column(past)), "value", "most {column}", "most_{column}", _COLUMN),
    "last": Aggregate(lambda past: past.last(_column(past)), "value", "last {column}", "last_{column}", _COLUMN),
    "parent": Aggregate(_parent, "value", _COLUMN, _COLUMN),
    "parent_age": Aggregate(_parent_age, "duration", "time since {column}", "time_since_{column}", _COLUMN),
    "parent_since": Aggregate(_parent_since, "duration", "time since {column}", "time_since_{column}", _COLUMN),
    "parent_lacks": Aggregate(_parent_lacks, "share", "{column} is missing", "{column}_missing", _COLUMN),
    "gaps": Aggregate(_gaps, "share", "share with no {column} {span}", "{column}_missing", _COLUMN),
}


# What the aggregates of a column become when they are about one of its categories.
_OF_CATEGORY: dict[Unit, Unit] = {"value": "share", "level": "count"}
_WITH = {"mean": "share with {column} {span}", "total": "rows with {column} {span}"}


def describe(feature: Feature, numeric_time: str | None = None) -> Description:
    """Put a feature into words. `numeric_time` names the column of times, if those are plain numbers and not dates."""
    aggregate, paths = AGGREGATES[feature.aggregate], feature.keys
    column = feature.column if feature.category is None else f"{feature.column}={feature.category}"
    whose = f"{noun(feature.via)}'s " if feature.via else ""
    span = "so far" if feature.scale is None else f"in about the last {span_words(feature.scale, numeric_time)}"
    texts = {"column": whose + column, "role": _path_words(feature.held[0]), "span": span}
    subject = title = " and ".join(map(_path_words, paths))
    if feature.title:
        subject = title = feature.title
        if feature.aggregate.startswith("parent"):
            subject += f"'s {feature.column}"
    elif feature.table == ROWS and feature.held != paths:
        title += ", the other way" if len(paths) > 1 else f" as {texts['role']}"
    own_column = feature.table == ROWS and feature.column and not aggregate.of_link and not feature.title
    return Description.of(
        title,
        (aggregate.name if feature.category is None else _WITH.get(feature.aggregate, aggregate.name)).format(**texts),
        code=aggregate.code.format(**texts),
        family=(aggregate.family or aggregate.code).format(**texts | {"column": whose + feature.column}),
        subject=subject,
        links=tuple(path[0] for path in paths if path[0] != OWN),
        columns=(feature.column,) if own_column else (),
        unit=_OF_CATEGORY.get(aggregate.unit, aggregate.unit) if feature.category is not None else aggregate.unit,
        typical=feature.typical,
        dated=numeric_time is None,
        feature=feature,
    )


def _path_words(path: Path) -> str:
    return "'s ".join(link or "row" for link in path)
