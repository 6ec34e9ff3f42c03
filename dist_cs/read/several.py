"""Options that were given several files, which add up."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa

from dist_cs.errors import InputError
from dist_cs.read.columns import decoded
from dist_cs.read.ids import id_column
from dist_cs.read.indexes import is_series
from dist_cs.read.options import Several, Source
from dist_cs.read.sheet import Sheet, joined_rows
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


def joined_sheets(opened: Sequence[tuple[Sheet, str]], id: str, wanted: Sequence[str | None]) -> Sheet:
    """Return the rows of several files of labels or splits, each with its column of ids, as those of one.

    The result has the columns that they share. A `wanted` column must be in all of them or in none.
    """
    sheets = [sheet for sheet, _ in opened]
    for name in filter(None, wanted):
        if having := [sheet for sheet in sheets if sheet.find(name)]:
            for sheet in sheets:
                sheet.require(name, f"{having[0].name} has it, and the files of one flag need the same columns.")
    columns = {id: joined_column([id_column(sheet, name) for sheet, name in opened])}
    for name in sheets[0].columns:
        found = [sheet.columns[own] for sheet in sheets if (own := sheet.find(name))]
        if name != opened[0][1] and len(found) == len(sheets):
            try:
                columns[name] = joined_column(list(map(decoded, found)))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                raise InputError(
                    f'The files beside {sheets[0].name} differ in the type of "{name}". Make them agree.'
                ) from None
    starts = list(accumulate((int(sheet.rows[-1]) for sheet in sheets[:-1]), initial=0))
    parts = [
        (start + offset, name)
        for start, sheet in zip(starts, sheets, strict=True)
        for offset, name in sheet.parts or [(0, sheet.name)]
    ]
    rows = joined_rows([sheet.rows for sheet in sheets], starts)
    return Sheet(" and ".join(sheet.name for sheet in sheets), columns, rows, parts=parts)


def joined_column(pieces: Sequence[pa.Array | pa.ChunkedArray]) -> pa.ChunkedArray:
    """Return the pieces as one column, which is text if they differ in type."""
    kinds = {piece.type for piece in pieces if piece.null_count < len(piece)}
    kind = kinds.pop() if len(kinds) == 1 else pa.string()
    cast = [piece.cast(kind) if piece.null_count < len(piece) else pa.nulls(len(piece), kind) for piece in pieces]
    return pa.chunked_array([chunk for piece in cast for chunk in getattr(piece, "chunks", [piece])], kind)


def _is_source(value: Any) -> bool:
    if isinstance(value, str):
        return _TABLE.fullmatch(value) is not None
    return isinstance(value, os.PathLike | Location | Mapping) or hasattr(value, "columns") or is_series(value)
