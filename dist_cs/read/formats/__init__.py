"""A file of any supported format, a folder of parts, a database's table or a data frame, into a raw table."""

from __future__ import annotations

import os
import zlib
from lzma import LZMAError
from zipfile import BadZipFile

import pyarrow as pa

from dist_cs.errors import InputError
from dist_cs.read import limits, text
from dist_cs.read.formats.arff import read_arff
from dist_cs.read.formats.arrow import PARQUET, read_feather, read_json_lines, read_parquet
from dist_cs.read.formats.databases import is_database, read_database
from dist_cs.read.formats.delimited import read_delimited
from dist_cs.read.formats.delta import is_delta, read_delta
from dist_cs.read.formats.folder import read_folder
from dist_cs.read.formats.frames import as_column, read_frame, spread_vectors
from dist_cs.read.formats.matrix_market import read_matrix_market
from dist_cs.read.formats.parts import Part, read_part
from dist_cs.read.formats.workbook import read_workbook
from dist_cs.read.junk_rows import check_junk_rows
from dist_cs.read.options import Source
from dist_cs.read.raw_table import Expected, RawTable
from dist_cs.read.sources import DatabaseTable, as_source
from dist_cs.store.location import Location, is_store_fault, reason

__all__ = ["as_column", "read_raw"]

READERS = {
    **dict.fromkeys(PARQUET, read_parquet),
    **dict.fromkeys((".feather", ".arrow", ".arrows", ".ipc"), read_feather),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json_lines),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    ".arff": read_arff,
    ".mtx": read_matrix_market,
}


def read_raw(source: Source, role: str, expected: Expected) -> RawTable:
    """Read a source. `role` is what messages call one that has no file name."""
    source = as_source(source)
    if isinstance(source, Part):
        raw = read_part(source, expected, _read_file)
    elif isinstance(source, DatabaseTable):
        raw = read_database(source, expected)
    elif not isinstance(source, str | os.PathLike | Location):
        raw = read_frame(source, role, expected)
    elif str(source):
        raw = _read_file(Location.of(source), expected)
    else:
        raise InputError(f"The file name of {role} is empty. Give a path or a URI.")
    for name, column in raw.columns.items():
        # Arrow joins a column's chunks for some steps, which needs wider offsets from 2 GiB on.
        if pa.types.is_string(column.type) and column.nbytes > limits.ID_BYTES:
            raw.columns[name] = column.cast(pa.large_string())
    check_junk_rows(raw, expected)
    spread_vectors(raw, expected)
    if not expected.edges:
        limits.check_rows(raw.name, len(raw))
        if not len(raw) and not isinstance(source, Part) and not (expected.may_be_empty and raw.columns):
            if isinstance(source, DatabaseTable):
                raise InputError(f"{raw.name} has no rows.")
            fault = "has a header but no rows" if raw.columns else "is empty"
            raise InputError(f"{raw.name} {fault}. Check the export that made it.")
    return raw


def _read_file(file: Location, expected: Expected) -> RawTable:
    try:
        if not file.exists():
            raise InputError(f"{file} does not exist. Check the path.")
        if file.is_folder():
            return read_delta(file, expected) if is_delta(file) else read_folder(file, expected, _read_file)
        reader = READERS.get(text.inner_extension(file))
        # In a name such as t.parquet.gz, the compression is Parquet's own.
        if text.extension(file) in (text.COMPRESSIONS if reader is not read_parquet else (".zip",)):
            text.check_expansion(file)
        if reader is not None:
            return reader(file, expected)
        return _read_unknown(file, expected)
    except (OSError, EOFError, BadZipFile, LZMAError, zlib.error) as error:
        cause = reason(error) if isinstance(error, OSError) else str(error)
        advice = "" if is_store_fault(error) else " Check that it is a whole file."
        raise InputError(f"Cannot read {file}: {cause.strip()}.{advice}") from error


def _read_unknown(file: Location, expected: Expected) -> RawTable:
    """Read text, unless the file declares otherwise. Hive and Athena give their Parquet parts no extension."""
    with text.open_bytes(file) as stream:
        start = stream.read(16)
    if start.startswith(b"PAR1\x15"):
        return read_parquet(file, expected)
    if is_database(start):
        if text.extension(file) in text.COMPRESSIONS:
            raise InputError(f"{file} is a compressed database. Unpack it first.")
        return read_database(DatabaseTable(file.shown), expected)
    if start.lower().startswith((b"%%matrixmarket", b"%matrixmarket")):  # or its line of sizes would become an edge
        return read_matrix_market(file, expected)
    return read_delimited(file, expected)
