"""Options that were given several files, which add up."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from dist_cs.errors import InputError
from dist_cs.read.columns import decoded
from dist_cs.read.ids import id_column
from dist_cs.read.indexes import is_series
from dist_cs.read.options import Several, Source
from dist_cs.read.raw_table import RawTable, numbered_on
from dist_cs.read.sources import DatabaseTable
from dist_cs.store.location import Location

_TABLE = re.compile(
    r".*\.(csv|tsv|txt|parquet|parq|pq|feather|arrow|jsonl|ndjson|xlsx|xls|ods)(\.\w{2,3})?", re.IGNORECASE
)


def sources_of(given: Any, *, may_be_ids: bool = False) -> list[Source]:
    """Return the one or more sources that an option was given.

    Where a list `may_be_ids`, it is one source, unless it holds only tables, paths, and text that names a table's file.
    """
    if isinstance(given, Several):
        return list(given)
    if isinstance(given, list | tuple) and given and (not may_be_ids or all(map(_is_source, given))):
        return list(given)
    return [given]


def joined_raw_tables(opened: Sequence[tuple[RawTable, str]], id: str, wanted: Sequence[str | None]) -> RawTable:
    """Return the rows of several files of labels or splits, each with its column of ids, as those of one.

    The result has the columns that they share. A `wanted` column must be in all of them or in none.
    """
    raw_tables = [raw for raw, _ in opened]
    for name in filter(None, wanted):
        if having := [raw for raw in raw_tables if raw.find(name)]:
            for raw in raw_tables:
                raw.require(name, f"{having[0].name} has it, and the files of one flag need the same columns.")
    columns = {id: joined_column([id_column(raw, name) for raw, name in opened])}
    for name in raw_tables[0].columns:
        found = [raw.columns[own] for raw in raw_tables if (own := raw.find(name))]
        if name != opened[0][1] and len(found) == len(raw_tables):
            try:
                columns[name] = joined_column(list(map(decoded, found)))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                raise InputError(
                    f'The files beside {raw_tables[0].name} differ in the type of "{name}". Make them agree.'
                ) from None
    rows, parts = numbered_on(raw_tables)
    return RawTable(" and ".join(raw.name for raw in raw_tables), columns, rows, parts=parts)


def joined_column(pieces: Sequence[pa.Array | pa.ChunkedArray]) -> pa.ChunkedArray:
    """Return the pieces as one column, which is text if they differ in type."""
    kinds = {piece.type for piece in pieces if piece.null_count < len(piece)}
    kind = kinds.pop() if len(kinds) == 1 else pa.string()
    cast = [piece.cast(kind) if piece.null_count < len(piece) else pa.nulls(len(piece), kind) for piece in pieces]
    return pa.chunked_array([chunk for piece in cast for chunk in getattr(piece, "chunks", [piece])], kind)


def _is_source(value: Any) -> bool:
    if isinstance(value, str):
        return _TABLE.fullmatch(value) is not None
    return (
        isinstance(value, os.PathLike | Location | Mapping | DatabaseTable)
        or hasattr(value, "columns")
        or is_series(value)
    )
