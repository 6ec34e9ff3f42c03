"""A data frame or an Arrow table into a raw table."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.errors import InputError
from dist_cs.messages import listed
from dist_cs.read import limits
from dist_cs.read.names import match
from dist_cs.read.raw_table import Expected, RawTable


def read_frame(frame: Any, role: str, expected: Expected) -> RawTable:
    return from_arrow(role, as_table(frame, role), expected)


def from_arrow(name: str, table: pa.Table, expected: Expected) -> RawTable:
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        # pandas saves an index of consecutive numbers as a note, and not as a column.
        if isinstance(index, dict) and match(str(index["name"]), expected.names):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == len(table) and not match(str(index["name"]), table.column_names):
                table = table.append_column(str(index["name"]), pa.array(values, pa.int64()))
    names = ["" if given.startswith("__index_level_") else given for given in table.column_names]
    return RawTable.of(name, names, [_plain(column) for column in table.columns], range(1, table.num_rows + 1))


def spread_vectors(raw: RawTable, expected: Expected) -> None:
    """Turn each feature that holds equally long lists of numbers into columns, such as `vector_0` and `vector_1`."""
    if expected.verbatim is None:
        return
    columns: list[tuple[str, pa.ChunkedArray]] = []
    for name, column in raw.columns.items():
        if (length := _vector_length(column)) and not match(name, expected.verbatim):
            limits.check_columns(raw.name, len(columns) + length)
            columns += [(f"{name}_{place}", _plain(pc.list_element(column, place))) for place in range(length)]
        else:
            columns.append((name, column))
    if (names := [name for name, _ in columns]) != list(raw.columns):
        raw.columns = RawTable.of(raw.name, names, [column for _, column in columns], raw.rows).columns


def _vector_length(column: pa.ChunkedArray) -> int | None:
    if not isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return None
    kind, lengths = column.type.value_type, pc.list_value_length(column).drop_null().unique()
    numeric = pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    return lengths[0].as_py() if numeric and len(lengths) == 1 else None


def as_table(frame: Any, role: str) -> pa.Table:
    """Return a frame or a dict of columns as an Arrow table. A pandas index comes along if it has a name."""
    if isinstance(frame, pa.Table):
        return frame
    if type(frame).__name__ == "DataFrame" and hasattr(frame, "iloc"):
        index = [name for name in frame.index.names if name is not None and name not in frame.columns]
        columns = [(name, frame.index.get_level_values(name)) for name in index] + list(frame.items())
    elif isinstance(frame, Mapping):
        columns = list(frame.items())
        if single := [name for name, values in columns if isinstance(values, str) or not isinstance(values, Sized)]:
            raise InputError(f"The column {listed(single)} of {role} is a single value. Give one for every row.")
    elif hasattr(frame, "__arrow_c_stream__") and not _is_one_column(frame):
        try:
            return pa.table(frame)
        except pa.ArrowInvalid as error:
            raise InputError(
                f"A column of {role} has a type that Arrow lacks, as Polars' Int128 is ({error}). Cast it to a common "
                "type, or leave it out."
            ) from None
    else:
        raise InputError(
            f"Cannot read {role} from a {type(frame).__name__}. Give a path, a pandas, Polars or Arrow table, or a "
            "dict of columns."
        )
    if len({len(values) for _, values in columns}) > 1:
        raise InputError(f"The columns of {role} differ in length. Give each one value for every row.")
    return pa.table([as_column(values) for _, values in columns], [str(name) for name, _ in columns])


def _is_one_column(values: Any) -> bool:
    """A series offers an Arrow stream just as a table does."""
    return isinstance(values, pa.ChunkedArray) or len(getattr(values, "shape", ())) == 1


def as_column(values: Any) -> pa.Array | pa.ChunkedArray:
    """Return values as Arrow holds them. Those of mixed types become text, and are read as a file's would be."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError):
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Turn the types that few of Arrow's functions accept into their common equals."""
    kind = column.type
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    if isinstance(values, pa.BaseExtensionType):  # such as a database's UUID, or the bins of pandas.cut
        return pa.chunked_array([as_column([None if v is None else str(v) for v in column.to_pylist()])])
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return column.cast(pa.dictionary(pa.int32(), pa.large_string()))
    return column.cast(pa.float32()) if pa.types.is_float16(kind) else column
