"""Questions about an Arrow column."""

import pyarrow as pa
import pyarrow.compute as pc


def is_text(column: pa.Array | pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def holds_words(column: pa.ChunkedArray) -> bool | None:
    """Say whether a typed column is text, or return None if it has no values."""
    return None if column.null_count == len(column) else is_text(column)


def blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not is_text(column):
        return column.is_null(nan_is_null=True)
    return pc.or_(pc.equal(pc.binary_length(column), 0), pc.ascii_is_space(column)).fill_null(True)


def first_true(mask: pa.Array | pa.ChunkedArray) -> int | None:
    index = pc.index(mask, True).as_py()
    return index if index >= 0 else None


def count_matches(text: pa.Array | pa.ChunkedArray, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(text, pattern)).as_py() or 0


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a categorical column as its plain values, and any other as it is."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def unescaped(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Take off the apostrophe that flagged.csv and the report's marks put before what a spreadsheet would run."""
    return pc.replace_substring_regex(text, r"^'(\s*[-=+@])", r"\1")


def no_columns(rows: int) -> pa.Table:
    """Return a table that has a length and nothing else."""
    return pa.table({"rows": pa.nulls(rows)}).select([])
