"""The value of `tables=`: a source for each related table, and the keys that say how to read it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from dist_cs.errors import InputError
from dist_cs.messages import listed, shown
from dist_cs.read import limits
from dist_cs.read.names import fold, match, suggestion
from dist_cs.read.options import Schema, Source, TableSchema
from dist_cs.read.sources import SOURCE_KEYS, source_in
from dist_cs.read.spellings import column_and_format

ROWS_KIND = "rows"
"""What users call the kind of a link that holds the rows' own ids."""

_NAMES = ("key", "time", "encoding", "decimal", "time_zone")
_LISTS = ("link", "drop", "category", "date_format")
KEYS = (*SOURCE_KEYS, *_NAMES, *_LISTS, "timeless")


class TableOptions(NamedTuple):
    source: Source
    wanted: TableSchema
    """What was asked for or, for a model, what its fit settled."""


def table_options(given: Any, schema: Schema, *, fitted: bool) -> dict[str, TableOptions]:
    """Check the value of `tables=`. If the schema is a `fitted` model's, the result has that model's tables."""
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name.strip() for name in given):
        raise InputError('The related tables must be a dict by name, such as {"logins": {"source": "logins.csv"}}.')
    if len(given) > limits.TABLES:
        raise InputError(f"There are {len(given)} related tables, and the limit is {limits.TABLES}. Keep the best.")
    for name in given:
        if fold(name) == ROWS_KIND:
            raise InputError(f"A related table is named {shown(name)}, as the rows themselves are. Rename it.")
        if len(alike := [other for other in given if fold(other) == fold(name)]) > 1:
            raise InputError(f"The related tables {listed(alike)} have the same name. Rename one.")
    if not fitted:
        plain = TableSchema(schema=_inherited(schema))
        return {name: _options(name, given[name], schema.related.get(name, plain)) for name in sorted(given)}
    if missing := [name for name in schema.related if match(name, given) is None]:
        raise InputError(
            f"The model was fitted with the related table {listed(missing, 12)}, on which its scores rest. Give its "
            "job file in place of the rows or, in Python, each table's source in tables=."
        )
    return {name: _options(name, given[match(name, given)], saved) for name, saved in schema.related.items()}


def sources_in(given: Any) -> list[Source]:
    """Return the source of each table, before anything has been checked."""
    tables = given.values() if isinstance(given, Mapping) else ()
    return [source_in(keys) for keys in map(_keys, tables) if "source" in keys]


def trusted_in(table: str, schema: Schema) -> tuple[str, ...]:
    """Return the names that --trust was given, with TABLE.COLUMN as this table's own column."""
    return tuple(fold(name).removeprefix(f"{fold(table)}.") for name in schema.trust)


def _inherited(schema: Schema) -> Schema:
    """How files are written holds for every table, unless it says otherwise."""
    formats = tuple(one for one in schema.date_format if not column_and_format(one)[0])
    return Schema(encoding=schema.encoding, decimal=schema.decimal, time_zone=schema.time_zone, date_format=formats)


def _keys(value: Any) -> Mapping[str, Any]:
    """A source may stand alone, unless it is a dict of columns."""
    return value if isinstance(value, Mapping) else {"source": value}


def _options(name: str, value: Any, saved: TableSchema) -> TableOptions:
    keys = {key: one for key, one in _keys(value).items() if one is not None}
    for key, one in keys.items():
        if key not in KEYS:
            hint = suggestion(str(key), KEYS) or f" Its keys are {listed(KEYS, len(KEYS))}."
            raise InputError(f"The table {shown(name)} has the unknown key {shown(key)}.{hint}")
        if wanted := _fault(key, one):
            raise InputError(f'The "{key}" of the table {shown(name)} is {shown(one)}. Give {wanted}.')
    if "source" not in keys:
        raise InputError(f'The table {shown(name)} has no "source". Give its file, its database or its data frame.')
    options = {"id" if key == "key" else key: keys[key] for key in (*_NAMES, *_LISTS) if key in keys}
    timeless, schema = keys.get("timeless", saved.timeless), saved.schema.updated(**options)
    if timeless and schema.time is not None:
        raise InputError(f'The table {shown(name)} has a "time", and yet is "timeless". Keep one of the two.')
    return TableOptions(source_in(keys), replace(saved, schema=schema, timeless=timeless))


def _fault(key: str, value: Any) -> str | None:
    """Say what a key takes, unless the value is such."""
    several = isinstance(value, list | tuple) and all(isinstance(one, str) for one in value)
    if key == "timeless":
        return None if isinstance(value, bool) else "true or false"
    if key in _LISTS:
        return None if several or isinstance(value, str | Mapping) else "a list of names"
    if key == "key" and several:
        return "the name of one column. Join the parts of a longer key into one, in the file or in a query"
    if key in _NAMES:
        return None if isinstance(value, str) or (key == "time" and several) or key == "time_zone" else "a name"
    return None
