"""A folder of parts with the same columns. Hive's partitions, such as `month=3/`, become columns."""

from __future__ import annotations

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from dist_cs.errors import InputError
from dist_cs.read import limits
from dist_cs.read.agreement import check_same_columns
from dist_cs.read.dates import is_dated
from dist_cs.read.formats.spark import committed
from dist_cs.read.ids import INTEGER
from dist_cs.read.raw_table import Expected, RawTable, numbered_on
from dist_cs.store.location import Location

HIDDEN = re.compile(r"(^|/)(\.|_(?![^/]*=[^/]*/))")  # but a partition's column may start with an underscore
LOGS = {"Delta Lake": r"\b_delta_log(/|$)", "Hudi": r"\.hoodie(/|$)", "Iceberg": r"\bmetadata/.*\.metadata\.json"}


def read_folder(folder: Location, expected: Expected, read: Callable[[Location, Expected], RawTable]) -> RawTable:
    paths = data_files(folder)
    as_text = replace(expected, verbatim=None)  # the types and the decimal mark are settled for all parts together
    parts, rows = {}, 0
    with ThreadPoolExecutor(pa.io_thread_count()) as pool:
        try:
            for path, part in zip(paths, pool.map(lambda path: read(folder / path, as_text), paths), strict=True):
                parts[path], rows = part, rows + len(part)
                if not expected.edges:
                    limits.check_rows(str(folder), rows)
        finally:
            pool.shutdown(cancel_futures=True)
    parts = {path: part for path, part in parts.items() if len(part)} or {paths[0]: parts[paths[0]]}
    raw = _joined(folder, list(parts.values()))
    owners = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part) for part in parts.values()])
    for name, key in partition_keys(list(parts)).items():
        if name not in raw.columns:  # Polars writes the key into the files too
            raw.columns[name] = pa.chunked_array([key.take(owners)])
    return raw


def data_files(folder: Location) -> list[str]:
    """Return the paths of a folder's parts within it, in the order of their rows."""
    entries = folder.filesystem.get_file_info(fs.FileSelector(folder.path, recursive=True))
    _refuse_logged_table(folder, [entry.path for entry in entries])
    sizes = {entry.path[len(folder.path) :].lstrip("/"): entry.size for entry in entries if entry.is_file}
    paths = sorted(path for path, size in sizes.items() if size and not HIDDEN.search(path))
    paths = committed(folder, paths, list(sizes), _folders_above(folder))
    if not paths:
        raise InputError(f"{folder} is a folder with no data files. Name a file, or a folder of parts.")
    return paths


def partition_keys(paths: list[str]) -> dict[str, pa.Array]:
    """Return each partition column's value for each of these paths."""
    keys = [dict(unquote(name).split("=", 1) for name in path.split("/")[:-1] if "=" in name) for path in paths]
    return {name: _key([key.get(name) for key in keys]) for name in dict.fromkeys(name for key in keys for name in key)}


def _folders_above(folder: Location) -> list[Location]:
    """Return the folders of which this one is a partition. One of them may hold the table's log."""
    above = []
    while "=" in (name := PurePosixPath(folder.path).name) or name == "data":
        above.append(folder := folder.parent)
    return above


def _refuse_logged_table(folder: Location, paths: list[str]) -> None:
    """Refuse a table whose log says which files count, since the others hold deleted rows. A partition is no better."""
    nearby = list(paths)
    for root in _folders_above(folder):
        for log in ("_delta_log", ".hoodie", "metadata"):
            with suppress(OSError):  # a role may be limited to the folder itself
                nearby += [f"{log}/{name}" for name in (root / log).names()]
    for kind, pattern in LOGS.items():
        if any(re.search(pattern, path) for path in nearby):
            remedy = "Export the table to plain Parquet, or read it with its own library and pass the frame."
            if kind == "Delta Lake":
                remedy = "Give the table's own folder, which is the one that holds _delta_log."
            raise InputError(
                f"{folder} holds files of a table in the {kind} format, which keeps deleted and replaced rows among "
                f"them. {remedy}"
            )


def _joined(folder: Location, parts: list[RawTable]) -> RawTable:
    first = parts[0]
    check_same_columns([(part.name, part.columns) for part in parts])  # PyArrow would fill a difference with gaps
    for name in first.columns:
        kinds = {part.columns[name].type for part in parts} - {pa.null()}
        if len({(pa.types.is_timestamp(kind), getattr(kind, "tz", None)) for kind in kinds}) > 1:
            for part in parts:  # as text, each time keeps its zone or its lack of one
                if is_dated(part.columns[name]):
                    part.columns[name] = part.columns[name].cast(pa.string())
    try:
        table = pa.concat_tables([pa.table(part.columns) for part in parts], promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise InputError(f"The files in {folder} differ in a column's type: {error}. Make them agree.") from error
    rows, files = numbered_on(parts)
    return replace(
        first,
        name=str(folder),
        columns=dict(zip(table.column_names, table.columns, strict=True)),
        rows=rows,
        parts=files,
        warnings=[warning for part in parts for warning in part.warnings][:5],
    )


def _key(values: list[str | None]) -> pa.Array:
    """Return a partition's values as integers if that changes no spelling, and as categories if numbers would merge."""
    key = pa.array([None if value == "__HIVE_DEFAULT_PARTITION__" else value for value in values], pa.string())
    if pc.all(pc.match_substring_regex(key, INTEGER)).as_py():
        return key.cast(pa.int64())
    return key.dictionary_encode() if len(pc.ascii_ltrim(key, "0").unique()) < len(key.unique()) else key
