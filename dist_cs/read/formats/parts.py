"""A source as parts that can be read one at a time: the files of a folder, and runs of a Parquet file's row groups."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.parquet as pq

from dist_cs.errors import InputError
from dist_cs.read import text
from dist_cs.read.formats.arrow import PARQUET, parquet_file
from dist_cs.read.formats.folder import data_files, partition_keys
from dist_cs.read.formats.frames import from_arrow
from dist_cs.read.raw_table import Expected, RawTable
from dist_cs.store.location import Location, Place, reading

CELLS = 2**22  # in a run of row groups, unless one group alone has more


@dataclass(frozen=True)
class Part:
    file: Location
    size: int  # of its share of the file, in bytes
    changed: int  # when the file last did, in nanoseconds
    keys: dict[str, pa.Scalar] = field(default_factory=dict)  # the Hive partition that it is in

    # These are known only of Parquet.
    groups: range | None = None
    rows: range | None = None
    columns: int | None = None


def parts_of(place: Place) -> list[Part]:
    """List the parts of a file or a folder in the order of their rows, from its metadata alone."""
    source = Location.of(place)
    with reading(source):
        if not source.exists():
            raise InputError(f"{source} does not exist. Check the path.")
        paths = data_files(source) if source.is_folder() else []
        files, keys = [source / path for path in paths] or [source], partition_keys(paths)
        parts = []
        for index, info in enumerate(source.filesystem.get_file_info([file.path for file in files])):
            whole = Part(files[index], info.size, info.mtime_ns or 0, {name: key[index] for name, key in keys.items()})
            parts += _runs(whole) if text.extension(whole.file) in PARQUET else [whole]
    return parts


def read_part(part: Part, expected: Expected, read: Callable[[Location, Expected], RawTable]) -> RawTable:
    """Read a part, whose rows keep the numbers that they have in their file."""
    if part.groups is None or part.rows is None:
        raw = read(part.file, expected)
    else:
        with reading(part.file), parquet_file(part.file) as parquet:
            raw = from_arrow(str(part.file), parquet.read_row_groups(part.groups), expected)
        raw.rows = part.rows
    for name, value in part.keys.items():
        raw.columns.setdefault(name, pa.chunked_array([pa.repeat(value, len(raw))]))
    return raw


def _runs(whole: Part) -> list[Part]:
    with parquet_file(whole.file) as parquet:
        metadata: pq.FileMetaData = parquet.metadata
        # pandas may keep ids as a note about the whole file, which a run of its rows could not use.
        indexes = (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    noted = any(isinstance(index, dict) and index["name"] for index in indexes)
    parts, first, start, rows = [], 0, 1, 0
    for group in range(metadata.num_row_groups):
        rows += metadata.row_group(group).num_rows
        if group + 1 == metadata.num_row_groups or (rows * metadata.num_columns >= CELLS and not noted):
            size = whole.size * rows // max(metadata.num_rows, 1)
            groups, lines = range(first, group + 1), range(start, start + rows)
            parts.append(replace(whole, size=size, groups=groups, rows=lines, columns=metadata.num_columns))
            first, start, rows = group + 1, start + rows, 0
    return parts or [whole]
