"""A Matrix Market file as an edge list, with the nodes numbered from 1 as they are in the file."""

from __future__ import annotations

import io

import pyarrow as pa
from scipy import sparse

from dist_cs.errors import InputError
from dist_cs.read.raw_table import Expected, RawTable
from dist_cs.read.text import open_bytes
from dist_cs.store.location import Location


def read_matrix_market(file: Location, expected: Expected) -> RawTable:
    from scipy.io import mminfo, mmread

    if not expected.edges:
        raise InputError(f"{file} is a Matrix Market file, which is only read as edges. Give it with --edges.")
    with open_bytes(file) as stream:
        content = stream.read()
    try:
        rows, columns, entries, _, field, symmetry = mminfo(io.BytesIO(content))
        if rows != columns or field == "complex" or entries > len(content):
            raise ValueError(f"it declares {rows:,} x {columns:,} {field} cells, {entries:,} of them listed")
        matrix = sparse.coo_array(mmread(io.BytesIO(content)))
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{file} is not a whole, square Matrix Market file of real numbers: {str(error).rstrip('.')}. Give the "
            "adjacency matrix, or an edge list."
        ) from error
    if expected.has_id(["0"]) and not expected.has_id([str(rows)]):
        raise InputError(f"{file} numbers its nodes from 1 to {rows}, but the ids start at 0. Add 1 to each id.")
    values = [matrix.row + 1, matrix.col + 1] + ([] if field == "pattern" else [matrix.data])
    names = expected.names[: len(values)]
    raw = RawTable.of(str(file), names, [pa.chunked_array([part]) for part in values], range(1, matrix.nnz + 1))
    raw.symmetric = symmetry != "general"
    return raw
