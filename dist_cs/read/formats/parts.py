"""A source as parts that can be read one at a time: the files of a folder, and runs of a Parquet file's row groups."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from dist_cs.errors import InputError
from dist_cs.read import text
from dist_cs.read.formats.arrow import PARQUET, parquet_file
from dist_cs.read.formats.databases import read_database
from dist_cs.read.formats.delta import LOG, is_delta
from dist_cs.read.formats.folder import data_files, partition_keys
from dist_cs.read.formats.frames import from_arrow
from dist_cs.read.raw_table import Expected, RawTable
from dist_cs.read.sources import DatabaseTable, as_source, is_server, without_password
from dist_cs.store.location import Location, Place, reading

CELLS = 2**22  # in a run of row groups, unless one group alone has more


@dataclass(frozen=True)
class Part:
    file: Location | DatabaseTable
    size: int  # of its share of the file, in bytes
    changed: int  # when the file last did, in nanoseconds
    keys: dict[str, pa.Scalar] = field(default_factory=dict)  # the Hive partition that it is in

    # These are known only of Parquet.
    groups: range | None = None
    rows: range | None = None
    columns: int | None = None

    @property
    def place(self) -> str:
        """What tells this part's source from any other."""
        if isinstance(self.file, Location):
            return self.file.path
        database = (
            without_password(self.file.source) if is_server(self.file.source) else Location.of(self.file.source).path
        )
        return repr((database, self.file.table, self.file.query))


def parts_of(place: Place | DatabaseTable) -> list[Part]:
    """List the parts of a file or a folder in the order of their rows, from its metadata alone.

    A table of a database, or of Delta Lake, is one part.
    """
    if isinstance(table := as_source(place), DatabaseTable):
        return [_whole_table(table)]
    source = Location.of(table)
    with reading(source):
        if not source.exists():
            raise InputError(f"{source} does not exist. Check the path.")
        if source.is_folder() and is_delta(source):
            entries = source.filesystem.get_file_info(fs.FileSelector(source.path, recursive=True))
            changed = max((entry.mtime_ns or 0 for entry in entries if f"/{LOG}/" in entry.path), default=0)
            return [Part(source, 0, changed)]
        paths = data_files(source) if source.is_folder() else []
        files, keys = [source / path for path in paths] or [source], partition_keys(paths)
        parts = []
        for index, info in enumerate(source.filesystem.get_file_info([file.path for file in files])):
            whole = Part(files[index], info.size, info.mtime_ns or 0, {name: key[index] for name, key in keys.items()})
            parts += _runs(whole, files[index]) if text.extension(files[index]) in PARQUET else [whole]
    return parts


def read_part(part: Part, expected: Expected, read: Callable[[Location, Expected], RawTable]) -> RawTable:
    """Read a part, whose rows keep the numbers that they have in their file."""
    if isinstance(part.file, DatabaseTable):
        raw = read_database(part.file, expected)
    elif part.groups is None or part.rows is None:
        raw = read(part.file, expected)
    else:
        with reading(part.file), parquet_file(part.file) as parquet:
            raw = from_arrow(str(part.file), parquet.read_row_groups(part.groups), expected)
        raw.rows = part.rows
    for name, value in part.keys.items():
        raw.columns.setdefault(name, pa.chunked_array([pa.repeat(value, len(raw))]))
    return raw


def _whole_table(table: DatabaseTable) -> Part:
    """A table's size is not known. It may have changed when its file or that file's log did. On a server, any time."""
    if is_server(table.source):
        return Part(table, 0, time.time_ns())
    files = [Location.of(table.source).path + ending for ending in ("", "-wal", ".wal")]
    written = [os.stat(file) for file in files if os.path.exists(file)]
    return Part(table, 0, max((one.st_mtime_ns for one in written if one.st_size), default=0))


def _runs(whole: Part, file: Location) -> list[Part]:
    with parquet_file(file) as parquet:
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
