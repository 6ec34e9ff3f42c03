"""The formats that PyArrow reads in one call: Parquet, Feather and JSON Lines."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from dist_cs.errors import InputError
from dist_cs.read import limits
from dist_cs.read.formats.frames import from_arrow
from dist_cs.read.raw_table import Expected, RawTable
from dist_cs.read.text import extension, open_bytes
from dist_cs.store.location import Location

PARQUET = (".parquet", ".parq", ".pq")


def read_parquet(file: Location, expected: Expected) -> RawTable:
    with parquet_file(file) as parquet:
        if not expected.edges:
            limits.check_rows(str(file), parquet.metadata.num_rows)
        return from_arrow(str(file), parquet.read(), expected)


@contextmanager
def parquet_file(file: Location) -> Iterator[pq.ParquetFile]:
    with (
        _read_as(file, "a whole Parquet file", "Export or copy it again."),
        _content(file) if extension(file) == ".zip" else file.filesystem.open_input_file(file.path) as source,
    ):
        # In nanoseconds, which is the default for Spark's and Hive's times, a date past 2262 wraps round.
        parquet = pq.ParquetFile(source, pre_buffer=False, coerce_int96_timestamp_unit="us")
        limits.check_columns(str(file), len(parquet.schema_arrow))
        yield parquet


def read_feather(file: Location, expected: Expected) -> RawTable:
    with _read_as(file, "a whole Feather or Arrow file", "Export or copy it again."), _content(file) as source:
        opener = pa.ipc.open_file if source.read_at(6, 0) == b"ARROW1" else pa.ipc.open_stream
        table = opener(source).read_all()
        table.validate(full=True)  # the file's offsets are used as they are
        return from_arrow(str(file), table, expected)


def read_json_lines(file: Location, expected: Expected) -> RawTable:
    remedy = "Write one object on each line, in UTF-8, with one type of value for each key."
    with _read_as(file, "JSON Lines", remedy), _content(file) as source:
        options = pyarrow.json.ReadOptions(block_size=4 * limits.LINE)
        table = pyarrow.json.read_json(source, options) if source.size() else pa.table({})
        if dated := [(field.name, pa.string()) for field in table.schema if pa.types.is_timestamp(field.type)]:
            # Text stays text until its part is known, or an id such as 2024-01-31 would gain a time of day.
            source.seek(0)
            as_text = pyarrow.json.ParseOptions(explicit_schema=pa.schema(dated))
            table = pyarrow.json.read_json(source, options, as_text).select(table.column_names)
        table.validate(full=True)  # the reader does not check that text is UTF-8
        return from_arrow(str(file), table, expected)


def _content(file: Location) -> pa.BufferReader:
    with open_bytes(file) as stream:
        return pa.BufferReader(pa.scalar(stream.read(), pa.large_binary()).as_buffer())


@contextmanager
def _read_as(file: Location, kind: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{file} is not {kind}: {str(error).splitlines()[0].rstrip('.')}. {remedy}") from error
