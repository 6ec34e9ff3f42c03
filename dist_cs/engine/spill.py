"""Tables that one round of tasks partitions into buckets for the next, in a folder or in this process's memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_cs.store.location import Location, reading, writing


class SpillStore(Protocol):
    """Each file in it is written once, and holds a piece for every bucket."""

    def put(self, name: str, pieces: list[pa.RecordBatch]) -> None: ...

    def get(self, name: str, bucket: int = 0) -> pa.RecordBatch: ...

    def clear(self, folder: str) -> None: ...


@dataclass(frozen=True)
class FolderSpillStore:
    """Arrow files, of which a task fetches only its own bucket's bytes."""

    folder: Location

    def put(self, name: str, pieces: list[pa.RecordBatch]) -> None:
        file, content = self.folder / name, pa.BufferOutputStream()
        with pa.ipc.new_file(content, pieces[0].schema) as writer:
            for piece in pieces:
                writer.write_batch(piece)
        with writing(file):
            file.parent.make_folder()
            file.write(content.getvalue())

    def get(self, name: str, bucket: int = 0) -> pa.RecordBatch:
        file = self.folder / name
        with reading(file), file.filesystem.open_input_file(file.path) as stream:
            return pa.ipc.open_file(stream).get_batch(bucket)

    def clear(self, folder: str) -> None:
        with writing(self.folder):
            (self.folder / folder).remove()


@dataclass(frozen=True)
class MemorySpillStore:
    """It serves only tasks that run in this process."""

    files: dict[str, list[pa.RecordBatch]] = field(default_factory=dict)

    def put(self, name: str, pieces: list[pa.RecordBatch]) -> None:
        self.files[name] = pieces

    def get(self, name: str, bucket: int = 0) -> pa.RecordBatch:
        return self.files[name][bucket]

    def clear(self, folder: str) -> None:
        for name in [name for name in self.files if name.startswith(f"{folder}/")]:
            del self.files[name]


def partition_by(rows: pa.RecordBatch, buckets: NDArray[np.integer], count: int) -> list[pa.RecordBatch]:
    """Return each bucket's rows, in their given order."""
    order = np.argsort(buckets.astype(np.uint16 if count <= 2**16 else np.uint32), kind="stable")
    partitioned, sizes = rows.take(order), np.bincount(buckets, minlength=count)
    none = rows.take(order[:0])  # with an empty slice of text, Arrow would write the offsets of all the rows
    return [
        partitioned.slice(end - size, size) if size else none for end, size in zip(np.cumsum(sizes), sizes, strict=True)
    ]


def gather(spill: SpillStore, names: Iterable[str], bucket: int) -> pa.Table:
    """Return one bucket's rows from all these files, in the order of the files."""
    tables = [pa.Table.from_batches([spill.get(name, bucket)]) for name in names]
    return pa.concat_tables(tables, promote_options="permissive")


def batch(**columns: Any) -> pa.RecordBatch:
    return pa.record_batch(columns)


def whole(table: pa.Table) -> pa.RecordBatch:
    """Return a table as one batch, even if it has no rows."""
    return pa.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)
