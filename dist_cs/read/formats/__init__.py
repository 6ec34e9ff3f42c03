"""A file of any supported format, a folder of parts or a data frame, into a sheet."""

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
from dist_cs.read.formats.delimited import read_delimited
from dist_cs.read.formats.folder import read_folder
from dist_cs.read.formats.frames import as_column, read_frame, spread_vectors
from dist_cs.read.formats.matrix_market import read_matrix_market
from dist_cs.read.formats.parts import Part, read_part
from dist_cs.read.formats.workbook import read_workbook
from dist_cs.read.options import Source
from dist_cs.read.sheet import Expected, Sheet
from dist_cs.read.strays import check_strays
from dist_cs.store.location import Location, is_store_fault, reason

__all__ = ["as_column", "read_sheet"]

READERS = {
    **dict.fromkeys(PARQUET, read_parquet),
    **dict.fromkeys((".feather", ".arrow", ".arrows", ".ipc"), read_feather),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json_lines),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    ".arff": read_arff,
    ".mtx": read_matrix_market,
}


def read_sheet(source: Source, role: str, expected: Expected) -> Sheet:
    """Read a source. `role` is what messages call one that has no file name."""
    if isinstance(source, Part):
        sheet = read_part(source, expected, _read_file)
    elif not isinstance(source, str | os.PathLike | Location):
        sheet = read_frame(source, role, expected)
    elif str(source):
        sheet = _read_file(Location.of(source), expected)
    else:
        raise InputError(f"The file name of {role} is empty. Give a path or a URI.")
    for name, column in sheet.columns.items():
        # Arrow joins a column's chunks for some steps, which needs wider offsets from 2 GiB on.
        if pa.types.is_string(column.type) and column.nbytes > limits.ID_BYTES:
            sheet.columns[name] = column.cast(pa.large_string())
    check_strays(sheet, expected)
    spread_vectors(sheet, expected)
    if not expected.edges:
        limits.check_rows(sheet.name, len(sheet))
        if not len(sheet) and not isinstance(source, Part):
            fault = "has a header but no rows" if sheet.columns else "is empty"
            raise InputError(f"{sheet.name} {fault}. Check the export that made it.")
    return sheet


def _read_file(file: Location, expected: Expected) -> Sheet:
    try:
        if not file.exists():
            raise InputError(f"{file} does not exist. Check the path.")
        if file.is_folder():
            return read_folder(file, expected, _read_file)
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


def _read_unknown(file: Location, expected: Expected) -> Sheet:
    """Read text, unless the file declares otherwise. Hive and Athena give their Parquet parts no extension."""
    with text.open_bytes(file) as stream:
        start = stream.read(16)
    if start.startswith(b"PAR1\x15"):
        return read_parquet(file, expected)
    if start.lower().startswith((b"%%matrixmarket", b"%matrixmarket")):  # or its line of sizes would become an edge
        return read_matrix_market(file, expected)
    return read_delimited(file, expected)
