"""Digests of values, which tell whether two sets of rows are the same without keeping either."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from dist_cs.data.graph import Graph, MemoryGraph
from dist_cs.data.table import Table
from dist_cs.read.columns import is_text
from dist_cs.read.database import Database
from dist_cs.read.hashing import Hashes, scrambled, text_hashes
from dist_cs.read.names import match

Column: TypeAlias = np.ndarray | pa.Array | pa.ChunkedArray


def digest(columns: Iterable[Column]) -> str:
    """Return a digest of the values, however they are cut into chunks. Checkpoints hold these, so it never changes."""
    state = hashlib.sha256()
    for column in columns:
        values = np.ascontiguousarray(column)
        if values.dtype.kind in "mM":  # times have no buffer
            values = values.view(np.int64)
        state.update(json.dumps(values.tolist(), default=str).encode() if values.dtype.hasobject else values.data)
    return f"sha256:{state.hexdigest()}"


def content_digest(table: Table, features: Iterable[str]) -> str:
    """Return a digest of these features and of any edges. Ids, labels and the types that hold numbers do not count."""
    if table.unheld:
        return table.unheld
    return digest(_content(table, features))


def _content(table: Table, features: Iterable[str]) -> Iterator[Column]:
    for name in features:
        if (found := match(name, table.features.column_names)) is None:
            continue
        column = table.features[found]
        yield column if is_text(column) else _numbers(column)
    if isinstance(table, MemoryGraph):
        yield table.arcs.indptr.astype(np.int64, copy=False)
        yield table.arcs.indices.astype(np.int64, copy=False)
        yield table.arcs.data
    yield from beyond_arcs(table)


def timed_hashes(table: Table, rows: np.ndarray) -> Hashes:
    """Return a hash of each of some timed rows that have no ids."""
    hashes = row_hashes(table, table.features.column_names)[rows]
    # Questions of one date about many entities differ in their keys alone.
    for link in table.links if isinstance(table, Graph) and table.database else ():
        hashes = scrambled(hashes ^ _value_hashes(link.values, link.codes[rows]))
    return hashes


def row_hashes(table: Table, features: Iterable[str]) -> Hashes:
    """Return a hash of these features and of the time of each row."""
    columns = [table.features[found] for name in features if (found := match(name, table.features.column_names))]
    hashes = scrambled(table.times.view(np.uint64)) if table.timed else np.zeros(len(table), np.uint64)
    for column in columns:
        if is_text(column):
            cells = text_hashes(column)
        else:  # in single precision, which an export to text and back keeps
            with np.errstate(over="ignore"):
                numbers = column.cast(pa.float64(), safe=False).to_numpy().astype(np.float32)
            cells = np.where(np.isnan(numbers), np.float32(np.nan), numbers).view(np.uint32)
        hashes = scrambled(hashes ^ cells)
    return hashes


def dated_labels(table: Table) -> list[Column]:
    """Return the labels that have times, with those times, and a digest of any that a sample leaves out."""
    unheld = [pa.array([table.unheld_labels])] if table.unheld_labels else []
    return unheld if (known := table.verdicts) is None else [*unheld, known.rows, known.times, known.codes]


def beyond_arcs(table: Table) -> Iterator[Column]:
    """Yield the times, the links and the edges' own values. A plain table or graph has none."""
    if table.timed:
        yield table.times
    if table.unheld:
        yield pa.array([table.unheld])
    if isinstance(table, Graph):
        for link in table.links:
            yield pa.array([link.name, link.kind])
            held = np.bincount(link.codes + 1) > 0  # values that only dropped rows held must not count
            yield (np.cumsum(held) - held[0])[link.codes + 1]
        for edges in table.edge_sets:
            yield from (pa.array([edges.name]), edges.source, edges.target, edges.weights, *edges.columns.columns)
            if edges.times is not None:
                yield table.now - edges.times
        if table.database is not None:
            yield from _related(table.database)


def _related(database: Database) -> Iterator[Column]:
    for name, table in database.tables.items():
        yield pa.array([name, *table.links, *table.schema.links.values(), *table.columns.column_names])
        yield np.array([table.schema.timeless])
        for link, codes in table.links.items():
            yield _value_hashes(database.values[table.schema.links[link]], codes)
        for column in table.columns.columns:
            yield text_hashes(column) if is_text(column) else _numbers(column)


def _value_hashes(values: pa.Array, codes: np.ndarray) -> Hashes:
    return np.append(text_hashes(values), np.uint64(0))[codes]


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    numbers = column.cast(pa.float64(), safe=False).to_numpy()
    return np.where(np.isnan(numbers), np.nan, numbers)  # a gap has many bit patterns
