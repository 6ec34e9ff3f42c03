"""Which table holds the rows to be scored, and which of its columns may be the label."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow.compute as pc

from dist_cs.draft.references import Reference
from dist_cs.draft.survey import SurveyedColumn, SurveyedTable
from dist_cs.draft.times import label_time
from dist_cs.draft.vocabulary import LABEL, is_id, words
from dist_cs.errors import InputError
from dist_cs.messages import listed, shown
from dist_cs.read.labels import IMPLIED, UNLABELLED
from dist_cs.read.names import fold, match, suggestion

_MOST_SPELLINGS = 8  # of two classes and a blank


def choose_labelled(
    tables: Sequence[SurveyedTable], references: Sequence[Reference], rows: str | None, label: str | None
) -> tuple[SurveyedTable, str]:
    """Return the table that holds the labels, and the grounds for it."""
    if rows is not None:
        named = {table.table or table.name: table for table in tables}
        if (name := match(rows, named)) is None:
            raise InputError(
                f"There is no table {shown(rows)}.{suggestion(rows, named)} There are {listed(named, 12)}."
            )
        if label is not None and named[name].raw.find(label) is None:
            for table in tables:
                link = labelled_by(table, table.columns.get(table.raw.find(label) or ""), references)
                if link is not None and link.parent is named[name]:
                    return table, "named by --rows"
            named[name].raw.require(label, "Check --label.")
        return named[name], "named by --rows"
    if label is not None:
        having = [table for table in tables if table.raw.find(label)]
        if not having:
            near = suggestion(label, [name for table in tables for name in table.columns])
            raise InputError(f"No table has a column {shown(label)}.{near} Check --label.")
        if len(having) > 1:
            names = listed(table.table or table.name for table in having)
            raise InputError(f"The tables {names} each have a column {shown(label)}. Name one with --rows.")
        return having[0], "it has the label"
    if len(tables) == 1:
        return tables[0], "the only table"

    def likelihood(table: SurveyedTable) -> tuple[int, ...]:
        labels = possible_labels(table)
        links = sum(one.table is table for one in references)
        return any(map(is_named_as_label, labels)), any(map(_is_rare_flag, labels)), links, len(table.raw)

    best = max(tables, key=likelihood)
    named_so, rare, *_ = likelihood(best)
    if named_so or rare:
        return best, f"a guess: its column {shown(possible_labels(best)[0].name)} looks like a label"
    return best, "a guess: no column looks like a label, and this table has the most links"


def labelled_by(
    table: SurveyedTable, label: SurveyedColumn | None, references: Sequence[Reference]
) -> Reference | None:
    """If a table only lists labels for the rows of another, return its reference to those.

    One with a time of its own asks dated questions, and so holds the rows itself.
    """
    own = [one for one in references if table in (one.table, one.parent)]
    if label is None or len(own) != 1 or own[0].parent is table or len(own[0].columns) > 1:
        return None
    (name,), (key,) = own[0].columns, own[0].parent_columns
    if table.table is None and fold(name) != fold(key):  # only a query could give the ids one name
        return None
    confirmed = label_time(table, None)
    rest = [
        one for one in table.columns.values() if one.name not in (name, label.name, confirmed) and not is_split(one)
    ]
    once = confirmed is not None or table.columns[name].unique
    return own[0] if once and all(one.unique and is_id(one.name) for one in rest) else None


def possible_labels(table: SurveyedTable) -> list[SurveyedColumn]:
    """Return the columns of two classes, the likeliest first. A list of cases has just one."""
    found = []
    for column in table.columns.values():
        classes = _classes(column)
        if len(classes) == 2 or (is_named_as_label(column) and (len(classes) == 1 or not len(column.cells))):
            found.append(column)
    return sorted(found, key=lambda one: (is_named_as_label(one), _is_rare_flag(one)), reverse=True)


def is_named_as_label(column: SurveyedColumn) -> bool:
    return not LABEL.isdisjoint(words(column.name))


def is_split(column: SurveyedColumn) -> bool:
    tally = column.tally
    if tally is None or not column.is_text or column.distinct > _MOST_SPELLINGS:
        return False
    return {"train", "test"} <= set(map(fold, tally.values.to_pylist()))


def needs_positive(column: SurveyedColumn) -> str | None:
    """Return the rarer of two classes, if their names do not say which is the costly one."""
    classes = _classes(column)
    return min(classes, key=classes.__getitem__) if len(classes) == 2 and not _implied(classes) else None


def _is_rare_flag(column: SurveyedColumn) -> bool:
    classes = _classes(column)
    costly = sum(count for name, count in classes.items() if IMPLIED.get(fold(name)))
    return _implied(classes) and 0 < costly < 0.2 * sum(classes.values())


def _implied(classes: dict[str, int]) -> bool:
    return all(fold(name) in IMPLIED for name in classes)


def _classes(column: SurveyedColumn) -> dict[str, int]:
    """Count each value of a column that has very few."""
    if column.unreadable or column.dated or len(column.cells[:1_000].unique()) > _MOST_SPELLINGS:
        return {}
    counts = pc.value_counts(column.cells)[:_MOST_SPELLINGS].to_pylist()
    named = {str(one["values"]).removesuffix(".0"): one["counts"] for one in counts}
    return {name: count for name, count in named.items() if fold(name) not in UNLABELLED}
