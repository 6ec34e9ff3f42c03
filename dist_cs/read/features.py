"""The feature columns of a raw table, typed as they come or as a fitted model needs them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.errors import InputError
from dist_cs.messages import listed, shown
from dist_cs.read import limits
from dist_cs.read.columns import is_text, no_columns
from dist_cs.read.names import match
from dist_cs.read.options import Schema
from dist_cs.read.raw_table import RawTable
from dist_cs.read.values import TypeInference


class FeatureTypes(Protocol):
    """The features that a model uses."""

    sources: list[str]
    is_text: dict[str, bool]

    def check(self, features: pa.Table, source: str) -> object: ...


@dataclass(frozen=True)
class Typed:
    """Typed columns, and what was learnt in typing them."""

    features: pa.Table
    dates: tuple[str, ...]
    schema: Schema  # with what was found, unless it was a model's
    warnings: list[str]
    date_faults: list[str]  # messages about dates where the model had none, and the reverse


def type_features(
    raw: RawTable,
    names: Sequence[str],
    schema: Schema,
    feature_types: FeatureTypes | None,
    categories: Collection[str] = (),
) -> Typed:
    """Type these columns, and take each out of the raw table so that its text and its numbers are not both held.

    With a model's `feature_types`, a faulty column that the model does not use is left out.
    """
    needed, as_text = set(names), set(categories)
    if feature_types is not None:
        kinds = {match(name, raw.columns): text for name, text in feature_types.is_text.items()}
        needed &= kinds.keys()
        as_text |= {name for name in needed if kinds[name] and not _holds_numbers(raw.columns[name])}
    inference = TypeInference(
        raw,
        [name for name in names if name not in as_text],
        schema,
        schema.feature_decimal,
        fitted=feature_types is not None,
    )
    columns, dates = {}, []
    for name in names:
        try:
            column, kind = (inference.categories(name), "categories") if name in as_text else inference.feature(name)
        except InputError:
            if name in needed:
                raise
            continue
        del raw.columns[name]
        columns[name] = column if column.num_chunks == 1 else pa.chunked_array([column.combine_chunks()])
        if kind == "dates":
            dates.append(name)
    features = pa.table(columns) if columns else no_columns(len(raw))
    if feature_types is not None:
        used = {name: columns[name] for name in names if name in needed}
        return Typed(features, tuple(dates), schema, inference.warnings, date_faults(raw.name, used, dates, schema))
    found = replace(with_dates(schema, dates, inference.styles), feature_decimal=inference.found_mark)
    return Typed(features, tuple(dates), found, inference.warnings + _idle_columns(raw.name, columns), [])


def with_dates(schema: Schema, names: Sequence[str], styles: Mapping[str, Sequence[str]]) -> Schema:
    """Return a schema that keeps which features are dates, and the `Style` of those that had any values."""
    orders, bases = (tuple(styles.get(name, ("", ""))[part] for name in names) for part in (0, 1))
    return replace(schema, dates=tuple(names), date_orders=orders, date_zones=bases)


def _holds_numbers(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def date_faults(file: str, columns: dict[str, pa.ChunkedArray], dates: Sequence[str], fitted: Schema) -> list[str]:
    """Dates become numbers, so a model could not tell them from a spreadsheet's serial numbers or from Unix times."""
    faults = []
    for name, column in columns.items():
        now, then = name in dates, match(name, fitted.dates) is not None
        if now == then or column.null_count == len(column):
            continue
        holds, held, example = ("dates", "no dates", "") if now else ("no dates", "dates", ", such as 2024-01-31")
        faults.append(
            f'{file}: column "{name}" holds {holds}, but held {held} when the model was fitted. Write it as it was '
            f"then{example}."
        )
    return faults


def _idle_columns(file: str, columns: dict[str, pa.ChunkedArray]) -> list[str]:
    """Return warnings about the columns that a model can make little or nothing of."""
    empty = [name for name, column in columns.items() if column.null_count == len(column)]
    warnings = [f"{file}: {listed(empty)} has no values, so it cannot help."] if empty else []
    for name, column in columns.items():
        if is_text(column):
            count = pc.count_distinct(column).as_py()
            if count > max(limits.INDICATORS, (len(column) - column.null_count) / 2):
                warnings.append(
                    f'{file}: column "{name}" is text that differs in most rows, such as '
                    f"{shown(column.drop_null()[0].as_py())}. Only its {limits.INDICATORS} commonest repeated "
                    f'values are used, as categories. Turn it into numbers, or use --drop "{name}".'
                )
    return warnings
