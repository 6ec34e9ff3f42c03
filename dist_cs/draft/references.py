"""Which columns refer to which table: as declared, or else as their names and values make likely."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.draft.survey import SurveyedColumn, SurveyedTable
from dist_cs.draft.vocabulary import is_id, names_table, stem, subject, without_initials, words
from dist_cs.messages import shown

_WITH_A_NAME = 0.5  # the share of a column's cells that must be among the keys. Below it, a fit refuses the link.
_BY_VALUES = 0.9  # the same, where the name says nothing
_FEWEST_WORDS, _FEWEST_IDS, _FEWEST_NUMBERS = 3, 10, 50  # different values that make a match more than chance
_GAP = 5  # the most unused keys at either end of a parent, in mean gaps between the used ones


@dataclass(frozen=True)
class Reference:
    table: SurveyedTable
    columns: tuple[str, ...]
    parent: SurveyedTable
    parent_columns: tuple[str, ...]
    grounds: str
    declared: bool = False


class Overlap(NamedTuple):
    """How a column's values lie among another's."""

    cells: float  # the share of its cells that are found there
    values: float  # the same, of its different values
    places: NDArray[np.int64]  # the rank of each found value there
    counts: NDArray[np.int64]  # and the number of its cells


def overlap(column: SurveyedColumn, other: SurveyedColumn) -> Overlap:
    assert column.tally is not None
    assert other.tally is not None
    (own, counts), (others, _) = column.tally, other.tally
    if own.type != others.type:
        own, others = own.cast(pa.large_string()), others.cast(pa.large_string())
    places = pc.index_in(own, others).fill_null(-1).to_numpy().astype(np.int64)
    found = places >= 0
    return Overlap(counts[found].sum() / counts.sum(), found.mean(), places[found], counts[found])


def find_references(tables: Sequence[SurveyedTable]) -> list[Reference]:
    found = []
    keys = [key for table in tables for key in possible_keys(table)]
    for table in tables:
        found += [Reference(table, *key, "a declared foreign key", declared=True) for key in table.foreign]
        declared = {name for columns, _, _ in table.foreign for name in columns}
        for column in table.columns.values():
            if column.name not in declared and column.distinct and (likely := list(_parents(column, keys))):
                found.append(max(likely, key=lambda pair: pair[0])[1])
    return found


def possible_keys(table: SurveyedTable) -> list[SurveyedColumn]:
    """Return the columns that could name the table's rows, the likeliest first.

    Numbers may all differ by chance, so those need an id's name or the first place.
    """
    first = next(iter(table.columns), None)

    def likelihood(column: SurveyedColumn) -> tuple[bool, ...]:
        own = not stem(column.name) or names_table(column.name, table.name) > 0
        return table.primary == (column.name,), own, is_id(column.name), column.name == first

    unique = [one for one in table.columns.values() if one.unique and (one.is_text or any(likelihood(one)))]
    return sorted(unique, key=likelihood, reverse=True)


def percent(share: float) -> str:
    return "all" if share == 1 else f"{min(share, 0.99):.0%}"


def _parents(column: SurveyedColumn, keys: Sequence[SurveyedColumn]) -> Iterator[tuple[tuple[float, ...], Reference]]:
    """Yield each key that the column may refer to, after the strength of the case for it."""
    for key in keys:
        if key is column or (column.unique and _standing(column) >= _standing(key)):
            continue
        strength, named = _by_name(column, key)
        if not named and not _may_go_by_values(column, key):
            continue
        found = overlap(column, key)
        if named:
            likely = found.cells >= _WITH_A_NAME if key.table.whole else found.cells > 0
        else:
            likely = min(found.cells, found.values) >= _BY_VALUES and (key.is_text or _is_sample(found, key))
        if likely:
            where = shown(f"{key.table.name}.{key.name}")
            grounds = f"{percent(found.cells)} of its cells are in {where}"
            grounds = f"{named}, and {grounds}" if named else f"by its values alone: {grounds}"
            size = key.distinct if named or key.is_text else -key.distinct  # of runs of numbers, the tightest fit
            case = strength, key.name == possible_keys(key.table)[0].name, round(found.cells, 1), size
            yield case, Reference(column.table, (column.name,), key.table, (key.name,), grounds)


def _standing(key: SurveyedColumn) -> tuple[int, bool, int, str]:
    """Of two keys that hold the same values, the one with the lower standing refers to the other."""
    own = bool(names_table(key.name, key.table.name)) or not stem(key.name)
    return own or key.table.primary == (key.name,), own, key.distinct, key.table.name


def _by_name(column: SurveyedColumn, key: SurveyedColumn) -> tuple[int, str]:
    """Say how the column's name points to the key, after a strength that grows with the letters that agree."""
    own, other = words(column.name), words(key.name)
    likeliest = key is possible_keys(key.table)[0]
    letters = names_table(column.name, key.table.name)
    if key.table is column.table:  # "flight" in flights is a flight's own number, unlike "return_flight"
        letters *= len(stem(column.name)) > len(subject(key.table.name))
    elif column.unique and names_table(column.name, column.table.name) >= letters > 0:
        return 0, ""  # team_results has a team_result_id of its own, whatever the table results holds
    if letters and (likeliest or key.is_text or own == other):
        return 2 + letters, "it is named after that table"
    alike = without_initials(column.name) == without_initials(key.name) or (
        is_id(key.name) and own[-len(other) :] == other
    )
    if alike and stem(key.name) and not (column.unique and _is_counter(key)):  # every table may have its row_id
        return 2, "it is named as that table's key"
    if key.table is column.table and likeliest and stem(column.name)[-1:] == ("parent",):
        return 1, "it names a parent"
    return 0, ""


def _may_go_by_values(column: SurveyedColumn, key: SurveyedColumn) -> bool:
    if column.is_text != key.is_text or column.distinct > key.distinct / _BY_VALUES or not key.table.whole:
        return False
    if key.is_text:
        return column.distinct >= _FEWEST_WORDS and not (column.unique and key.table is column.table)
    # Any two tables that are numbered from 1 share their numbers.
    return not column.unique and column.distinct >= (_FEWEST_IDS if is_id(column.name) else _FEWEST_NUMBERS)


def _is_counter(key: SurveyedColumn) -> bool:
    """Whether a key is integers that lie close together."""
    assert key.tally is not None
    return not key.is_text and key.tally.values[-1].as_py() - key.tally.values[0].as_py() <= 3 * key.distinct


def _is_sample(found: Overlap, key: SurveyedColumn) -> bool:
    """Whether some integers were drawn from these keys.

    If the keys are far apart, it is enough that the integers hit them. But any small count is among the keys 1 to n, so
    there the integers must also reach both ends, and not crowd at one.
    """
    if not _is_counter(key):
        return True
    count = key.distinct
    gap = _GAP * count / len(found.places)
    middle = found.places[np.searchsorted(found.counts.cumsum(), found.counts.sum() / 2)] / count
    return bool(found.values == 1 and found.places[0] < gap and count - found.places[-1] <= gap and 0.2 < middle < 0.8)
