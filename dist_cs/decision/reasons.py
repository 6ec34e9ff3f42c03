"""The table of reasons that `explain` returns, and the reasons of a model that scores each row by its own columns."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.data.table import Table
from dist_cs.decision.explainer import Explainer, Reason
from dist_cs.decision.leads import ranked_rows
from dist_cs.decision.reason_words import RowValues, as_dates
from dist_cs.errors import InputError
from dist_cs.features.encoding import FeatureEncoder
from dist_cs.read.links import Link
from dist_cs.read.names import match

_TEXT = pa.string()
_COLUMNS = pa.schema({"kind": _TEXT, "name": _TEXT, "effect": pa.float64(), "words": _TEXT, "code": _TEXT})


def id_names(ids: Sequence[Any]) -> list[str]:
    return [str(one) for one in ([ids] if isinstance(ids, str | Integral) else ids)]


def find_rows(table: Table, ids: Sequence[Any]) -> np.ndarray:
    """Return the row of each id. An id is a name, so 17 and "17" are the same."""
    names = id_names(ids)
    rows = pc.index_in(pa.array(names, pa.string()), table.ids.cast(pa.string()))
    if rows.null_count:
        missing = names[rows.to_pylist().index(None)]
        raise InputError(f'No row has the id "{missing}". Write it as it is in the file, such as "{table.ids[0]}".')
    return np.asarray(rows, dtype=np.int64)


def check_top(top: int) -> None:
    if isinstance(top, bool) or not isinstance(top, Integral) or top < 1:
        raise InputError(f"top must be a whole number, 1 or more, not {top!r}.")


def feature_values(table: Table, rows: np.ndarray) -> pa.Table:
    """Return the features of some rows, with dates as timestamps."""
    values = table.features.take(rows) if table.features.num_columns else pa.table({})
    for place, name in enumerate(values.column_names):
        if name in table.dates:
            values = values.set_column(place, name, as_dates(values[place], table.schema.zone_of(name)))
    return values


def row_values(
    features: pa.Table, rows: np.ndarray, derived: Mapping[str, np.ndarray], links: Mapping[str, Link]
) -> list[RowValues]:
    """Return the values of some rows, of which alone `derived` has any. A column is read once a reason quotes it."""

    @cache
    def own(name: str) -> list[Any]:
        return features[match(name, features.column_names)].take(rows).to_pylist()

    @cache
    def made(key: str) -> list[float]:
        return derived[key].tolist()

    @cache
    def held(name: str) -> list[Any]:
        codes = links[name].codes[rows]
        return links[name].values.take(pa.array(codes, mask=codes < 0)).to_pylist()

    def of(place: int) -> RowValues:
        return RowValues(lambda name: own(name)[place], lambda key: made(key)[place], lambda name: held(name)[place])

    return [of(place) for place in range(len(rows))]


def feature_table(table: Table, own: Collection[str], derived: Iterable[tuple[str, np.ndarray]] = ()) -> pa.Table:
    """Return the id, the `own` columns and the derived ones of the ranked rows. A name that is taken gets a mark."""
    cells, columns = feature_values(table, np.arange(len(table))), {"id": table.ids}
    for name, values in chain(((name, cells[match(name, cells.column_names)]) for name in own), derived):
        while name in columns:
            name += " (input)"
        columns[name] = values
    ranked = ranked_rows(table)
    return pa.table(columns) if ranked.all() else pa.table(columns).filter(ranked)


def reason_table(ids: pa.Array, reasons: Sequence[Sequence[Reason]]) -> pa.Table:
    """Put the reasons for each of these ids one below another."""
    table = pa.Table.from_pylist([reason for some in reasons for reason in some], _COLUMNS)
    return table.add_column(0, "id", ids.take(np.repeat(np.arange(len(ids)), [len(some) for some in reasons])))


def table_reasons(
    margins: Callable[[np.ndarray], np.ndarray],
    encoder: FeatureEncoder,
    explainer: Explainer,
    table: Table,
    ids: Sequence[Any],
    top: int,
    raising: bool,
) -> pa.Table:
    """`margins` scores encoded rows."""
    check_top(top)
    rows = find_rows(table, ids)
    encoded, values = encoder.transform(table.features.take(rows)), row_values(table.features, rows, {}, {})
    found = explainer.explain(lambda _, copies: margins(copies), encoded, values, top, raising=raising)
    return reason_table(table.ids.take(rows), [one.reasons for one in found])
