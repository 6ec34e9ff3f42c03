"""The reasons for a score: their table, and those of a model that scores each row by its own features."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.data.table import Table
from dist_cs.decision.decider import Decider
from dist_cs.decision.occlusion import feature_effects
from dist_cs.decision.profile import Profile
from dist_cs.errors import InputError
from dist_cs.features.encoding import FeatureEncoder
from dist_cs.messages import written
from dist_cs.read.dates import DAY

_ROUNDING = 1e-6
_DAYS = (-719_162, 2_932_896)  # since 1970: the first and the last that Python can write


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
            values = values.set_column(place, name, _dates(values[place], table.schema.zone_of(name)))
    return values


def value_words(values: pa.Table, place: int, name: str, usual: Profile) -> str:
    """Give a feature's value beside the usual one, as in "amount 9,400 (usual 120)". `values` are `feature_values`."""
    own, typical = values[name][place].as_py(), usual.typical(name)
    if pa.types.is_timestamp(values[name].type) and not isinstance(typical, str):
        typical = _dates(pa.array([typical], pa.float64()), values[name].type.tz)[0].as_py()
    return beside_usual(name, own, typical)


def beside_usual(name: str, own: Any, usual: Any) -> str:
    """Write both values, with as many digits as it takes to tell them apart."""
    if usual is None:
        return f"{name} {written(own)}"
    digits = next((digits for digits in range(3, 10) if written(own, digits) != written(usual, digits)), 3)
    return f"{name} {written(own, digits)} (usual {written(usual, digits)})"


def _dates(days: pa.Array | pa.ChunkedArray, zone: str | None) -> pa.Array:
    seconds = np.round(np.clip(np.asarray(days.cast(pa.float64())), *_DAYS) * DAY)
    return pa.array(seconds, from_pandas=True).cast(pa.int64()).cast(pa.timestamp("s", zone))


def typical_row(encoder: FeatureEncoder, decider: Decider) -> np.ndarray:
    """Return one encoded row, in which each feature has its typical value among the fitted rows."""
    types = {name: pa.string() if text else pa.float64() for name, text in encoder.is_text.items()}
    return encoder.transform(pa.table({name: pa.array([decider.profile.typical(name)], types[name]) for name in types}))


def feature_reasons(
    margins: Callable[[np.ndarray], np.ndarray],
    encoder: FeatureEncoder,
    decider: Decider,
    table: Table,
    ids: Sequence[Any],
    top: int,
) -> pa.Table:
    """A feature's effect is what the row's log odds lose when that feature alone takes its typical value.

    `margins` scores encoded rows.
    """
    check_top(top)
    rows = find_rows(table, ids)
    own, typical = encoder.transform(table.features.take(rows)), typical_row(encoder, decider)
    names, source = np.unique(encoder.sources, return_inverse=True)

    found = feature_effects(lambda _, copies: margins(copies), own, typical[0], source) if len(rows) else []
    row = np.repeat(np.arange(len(rows)), [len(one.features) for one in found])
    feature = np.concatenate([np.empty(0, np.intp), *(one.features for one in found)])
    effects = decider.calibration.slope * np.concatenate([np.empty(0), *(one.effects for one in found)])

    order = np.lexsort((-np.abs(effects), row))
    place = np.arange(len(row)) - np.searchsorted(row, row)
    order = order[(place < top) & (np.abs(effects[order]) > _ROUNDING)]
    named, values = names[feature[order]].tolist(), feature_values(table, rows)
    words = [value_words(values, place, name, decider.profile) for place, name in zip(row[order], named, strict=True)]
    return pa.table(
        {
            "id": table.ids.take(rows[row[order]]),
            "kind": pa.repeat("feature", len(order)),
            "name": pa.array(named, pa.string()),
            "effect": effects[order],
            "words": pa.array(words, pa.string()),
        }
    )
