"""Ids are names: they are checked, matched between files and handed back as they were written."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.messages import counted, listed, shown
from dist_cs.read import limits
from dist_cs.read.columns import blank, decoded, first_true, is_text
from dist_cs.read.raw_table import RawTable

ROW_NUMBER = "dist_cs_row"  # the column by which the report's marks name rows that have no ids, counting from 0
INTEGER = r"^(0|-?[1-9]\d{0,17})$"


def read_ids(raw: RawTable, name: str) -> pa.Array:
    """Return the ids of a node file or a table, which must be present in every row and all different."""
    ids = present_ids(raw, name)
    if pc.count_distinct(ids).as_py() < len(ids):
        check_distinct(ids, raw.at, raw.beside, whole=True)
    return ids


def check_distinct(ids: pa.Array, at: Callable[[int], str], beside: Callable[[int], str], *, whole: bool) -> None:
    """Refuse a repeated id, whose rows `at` and `beside` name. The repeats are counted if these are the `whole`."""
    first_seen = pc.index_in(ids, ids).to_numpy()
    if not len(repeats := np.flatnonzero(first_seen != np.arange(len(ids)))):
        return
    value, count = ids[repeats[0]].as_py(), f" ({counted(len(repeats), 'repeated id')} in all)" if whole else ""
    remedy = "Keep one row for each id, or name another column with --id."
    if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", str(value)):
        remedy = "A spreadsheet has rounded these ids: export them again, as text."
    raise InputError(
        f"{at(repeats[0])}: the id {shown(value)} is repeated from {beside(first_seen[repeats[0]])}{count}. {remedy}"
    )


def present_ids(raw: RawTable, name: str) -> pa.Array:
    """Return a column of ids as text, or as integers if that changes no spelling."""
    return _whole(raw.name, _present(raw, name))


def different_ids(raw: RawTable, name: str) -> pa.Array:
    """Return each id of a column once. With its repeats, the column may be too large for one array."""
    column = _present(raw, name)
    return distinct_ids(raw.name, [column], pa.string() if is_text(column) else column.type)


def distinct_ids(file: str, columns: Sequence[pa.Array | pa.ChunkedArray], kind: pa.DataType) -> pa.Array:
    """Return each id of these columns once, as that type, in the order in which they first come."""
    wide = pa.large_string() if kind == pa.string() else kind
    chunks = [chunk for column in columns for chunk in pa.chunked_array(column.cast(wide)).chunks]
    return _whole(file, pa.chunked_array([pa.chunked_array(chunks, wide).unique()]))


def _present(raw: RawTable, name: str) -> pa.ChunkedArray:
    column = id_column(raw, name)
    if (row := first_true(blank(column))) is not None:
        raise _blank(raw, name, row)
    if is_text(column):
        column = pc.utf8_trim_whitespace(column)
        if all(pc.all(pc.match_substring_regex(part, INTEGER)).as_py() for part in (column[:1], column)):
            column = column.cast(pa.int64())
    return column


def _whole(file: str, ids: pa.ChunkedArray) -> pa.Array:
    if is_text(ids):
        limits.check_id_bytes(file, pc.sum(pc.binary_length(ids), min_count=0).as_py())
        ids = ids.cast(pa.string())
    return ids.combine_chunks()


def locate(raw: RawTable, names: Sequence[str], ids: pa.Array, home: str, remedy: str) -> list[NDArray[np.int32]]:
    """Return, for each of these columns, the position among `ids` of the id in each row."""
    columns = [id_column(raw, name) for name in names]
    found = [_retry(column, ids, exact) for column, exact in zip(columns, _exact(columns, ids), strict=True)]
    unknown = [np.flatnonzero(places < 0) for places in found]
    faults = [(rows[0], place) for place, rows in enumerate(unknown) if len(rows)]
    if not faults:
        return found
    row, place = min(faults)
    if blank(columns[place].slice(row, 1))[0].as_py():
        raise _blank(raw, names[place], row)
    unmatched = [column.filter(places < 0).drop_null() for column, places in zip(columns, found, strict=True)]
    distinct = distinct_ids(raw.name, unmatched, pa.string())
    raise InputError(
        f"{raw.at(row)}: {names[place]} {shown(columns[place][row].as_py())} is not in {home}. The file names "
        f"{counted(len(distinct), 'unknown id')} in {counted(len(np.unique(np.concatenate(unknown))), 'row')}, such as "
        f"{listed(distinct[:5].to_pylist())}, where known ids look like {listed(ids[:2].to_pylist())}. {remedy}"
    )


def positions(column: pa.ChunkedArray, ids: pa.Array) -> NDArray[np.int32]:
    """Return the position among `ids` of each id in a column, or -1."""
    return _retry(column, ids, _exact([column], ids)[0])


def skip_unknown(raw: RawTable, names: Sequence[str], ids: pa.Array, home: str) -> tuple[NDArray[np.bool_], list[str]]:
    """Drop the rows in which one of these columns names an absent id. Return which rows stayed, and any warning.

    A blank is no unknown id, so it stays for `locate` to refuse.
    """
    columns = [id_column(raw, name) for name in names]
    unknown = [(positions(column, ids) < 0) & ~blank(column).to_numpy() for column in columns]
    stays = ~np.logical_or.reduce(unknown)
    if stays.all():
        return stays, []
    if not stays.any():
        locate(raw, names, ids, home, "Skipping them would leave no row. Write the ids in the same way.")
    unmatched = [column.filter(rows) for column, rows in zip(columns, unknown, strict=True)]
    distinct = distinct_ids(raw.name, unmatched, pa.string())
    warning = (
        f"{raw.name}: skipped {np.count_nonzero(~stays):,} of {counted(len(raw), 'row')} for naming "
        f"{counted(len(distinct), 'id')} that {home} lacks, such as {listed(distinct[:3].to_pylist())}."
    )
    raw.keep(stays)
    return stays, [warning]


def _exact(columns: Sequence[pa.ChunkedArray], ids: pa.Array) -> list[NDArray[np.int32]]:
    """Return the position of each id as it is spelled, or -1."""

    def find(column: pa.ChunkedArray) -> NDArray[np.int32]:
        whole = all(pa.types.is_signed_integer(part.type) for part in (column, ids))
        kind = ids.type if column.type == ids.type else pa.int64() if whole else pa.large_string()
        places: NDArray[np.int32] = pc.index_in(column.cast(kind), ids.cast(kind)).fill_null(-1).to_numpy()
        return places

    with ThreadPoolExecutor(len(columns)) as pool:
        return list(pool.map(find, columns))


def _retry(column: pa.ChunkedArray, ids: pa.Array, places: NDArray[np.int32]) -> NDArray[np.int32]:
    """Also find the ids that differ only by outer spaces or Unicode form."""
    rows = np.flatnonzero(places < 0)
    if not len(rows) or not is_text(column):
        return places
    unmatched, ids, places = pc.utf8_trim_whitespace(column.filter(places < 0)), ids.cast(column.type), places.copy()
    found = pc.index_in(unmatched, ids)
    if found.null_count:
        found = pc.coalesce(found, pc.index_in(composed(unmatched), composed(ids)))
    places[rows] = found.fill_null(-1).to_numpy()
    return places


def composed(names: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return text in Unicode's composed form. Some releases of PyArrow decompose it when they are asked for that."""
    if pc.all(pc.string_is_ascii(names), min_count=0).as_py():
        return names
    if isinstance(names, pa.ChunkedArray):
        return pa.chunked_array(map(composed, names.chunks), names.type)
    accented = pc.invert(pc.string_is_ascii(names)).fill_null(False)
    mended = [unicodedata.normalize("NFC", name) for name in names.filter(accented).to_pylist()]
    return pc.replace_with_mask(names, accented, pa.array(mended, names.type))


def one_spelling(ids: pa.Array) -> pa.Array:
    """Of different ids that look the same, keep one Unicode form: the last by its bytes, where the first one stood."""
    if not is_text(ids) or (keys := composed(ids)).equals(ids):
        return ids
    order = pc.array_sort_indices(ids, "descending")
    return ids.take(order.take(pc.index_in(keys.unique(), keys.take(order))))


def id_column(raw: RawTable, name: str) -> pa.ChunkedArray:
    """Return a column as integers or text."""
    column = decoded(raw.columns[name])
    if pa.types.is_integer(column.type) or is_text(column):
        return column
    if pa.types.is_floating(column.type):  # what pandas makes of integers with a gap
        column = pc.if_else(pc.is_nan(column), None, column)
        exact = 2.0**24 if pa.types.is_float32(column.type) else 2.0**53
        if (row := first_true(pc.greater(pc.abs(column), exact))) is not None:
            raise InputError(
                f'{raw.at(row)}: the id {column[row].as_py()} in column "{name}" is a floating-point number too '
                "large to be exact. Store ids as text or as integers."
            )
        if pc.all(pc.equal(pc.floor(column), column), min_count=0).as_py():
            return column.cast(pa.int64())
    if pa.types.is_decimal(column.type):  # a warehouse's NUMERIC, whose whole numbers have nine zeros after the point
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.decimal256(76, 0))
    try:
        return column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f'{raw.name}: column "{name}" holds {column.type}. Ids are text or integers.') from None


def _blank(raw: RawTable, name: str, row: int) -> InputError:
    return InputError(f'{raw.at(row)}: column "{name}" is blank, where an id is needed. Fill it or delete the row.')
