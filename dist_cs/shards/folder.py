"""The folder of a prepared graph.

`index/` is an archive that describes the graph and holds a checksum of every other file. It is written last and in one
step, so the folder is the old graph or the new one at every moment, on an object store too. The other files are in a
subfolder that the index names:

    N.ids       each row of block N: its `id`, its `row` in the input, its numbers of arcs, and any `time`
    N.features  those rows' typed feature columns
    N.values    their value of each link, as text
    N.labels    their label as text, if the labels had no dates and were a column of the rows or a large file
    N.splits    the code of their subset, if the split was such a column or file
    N.shared    the values that several rows hold. In the block, these nodes follow the rows.
    N.edges     every edge at the block's nodes, once for each of its ends that is among them
    N.ties      the same for the arcs that links make
    classes     each different label in the blocks, as it was written and as `text`, and how many `rows` have it
    labels, splits  any others, as they were written, by id. Beside N.splits, `splits` only names the column.
    relatedN    each related table, as it was written

All are Parquet, and a kind of file that would be empty in every block is left out.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dist_cs.data.digests import digest
from dist_cs.errors import InputError
from dist_cs.read.columns import no_columns
from dist_cs.read.links import LinkFacts
from dist_cs.read.options import Schema
from dist_cs.read.sources import is_server
from dist_cs.store.archive import is_archive, read_state, write_state
from dist_cs.store.location import PARTIAL_NAME, Location, Place, reading, writing
from dist_cs.store.records import from_state, to_state

INDEX, WORK = "index", "work"
BEGUN = f"{WORK}/done/inputs"  # marks a preparation that has started
LABELS, SPLITS, CLASSES, RELATED = "labels", "splits", "classes", "related"
GRAPH_FILE = re.compile(r"(\d+\.[a-z]+|labels|splits|classes|related\d+)-[0-9a-f]{12}\.parquet")
_KIND = "prepared graph"
MOST_NODES = 2**31 - 1  # a position is 32 bits wide
_RUN_ROWS = 2**18  # that are looked at together

#: The columns of an edge file. `node` counts within the block, and `other` is a position. The last three may be absent.
NODE, OTHER, INCOMING, WEIGHT, TYPE, TIME = "node", "other", "incoming", "weight", "type", "time"
ARC_COUNTS = ("out", "in")
POSITION = "position"  # of a row that has been read
ROLES = "roles"  # for each type of edge, a bit if the row is a source and then one if it is a target
FEATURE = "feature/"  # keeps a feature's name apart from ours where they travel together
VALUE = "value/"  # does the same for a link's
LABEL, SPLIT = "label/", "split/"  # and for the labels and the subsets
COLUMN = "column/"  # starts the name of each of the user's edge columns

#: The two kinds of file that hold arcs. A link edge's type is its link's place if it leads from a row to its value.
#: If it leads to a timed row from one of the last that held the value, the number of links is added.
EDGES, LINK_EDGES = "edges", "ties"
_PREFIXES = {"features": FEATURE, "values": VALUE, LABELS: LABEL, SPLITS: SPLIT}

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class EdgeFacts:
    count: int = 0
    arcs: int = 0  # the different ones, both ways if undirected
    isolated: int = 0  # rows
    weighted: bool = False
    types: list[str] = field(default_factory=list)  # an edge file holds places in this list
    columns: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class TimeFacts:
    dated: bool
    on_edges: bool
    first: float
    last: float
    as_of: float | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Prepared:
    """What the index says."""

    folder: Location
    files: str  # the subfolder, which is named after the input
    annotations: str  # a digest of the files of labels and splits
    starts: Ints  # the first position of each block, then the node count
    row_starts: Ints  # the number of rows before each block, then in all
    checksums: dict[str, str]
    schema: Schema
    split: str | None  # the column of the split that was given
    dropped: list[str]
    numbered: bool  # the rows had no ids
    edges: EdgeFacts
    links: list[LinkFacts]
    link_edges: int
    time: TimeFacts | None
    warnings: list[str]

    @classmethod
    def open(cls, place: Place) -> Self:
        folder = Location.of(place)
        kind, state = read_state(folder / INDEX) if is_prepared(folder) else ("", {})
        if kind != _KIND:
            raise InputError(f"{folder} is not a prepared graph. Make one with `dist-cs prepare`.")
        return replace(from_state(cls, state | {"folder": None}), folder=folder)

    def save(self) -> None:
        write_state(self.folder / INDEX, _KIND, to_state(vars(self) | {"folder": None}))

    def remove_other_files(self) -> None:
        """Remove what an earlier graph of the same input left in the subfolder, such as its labels."""
        ours = {_file_name(name, checksum) for name, checksum in self.checksums.items()}
        for name in set((self.folder / self.files).names()) - ours:
            if GRAPH_FILE.fullmatch(name) or PARTIAL_NAME.fullmatch(name):
                (self.folder / self.files / name).remove()

    @property
    def nodes(self) -> int:
        return int(self.starts[-1])

    @property
    def rows(self) -> int:
        return int(self.row_starts[-1])

    @property
    def blocks(self) -> range:
        return range(len(self.starts) - 1)

    @property
    def timed(self) -> bool:
        """Whether each row has a time of its own."""
        return self.time is not None and not self.time.on_edges

    @property
    def whole(self) -> "Prepared":
        """The folder with nothing filtered out."""
        return self

    @property
    def view(self) -> tuple[Any, ...]:
        """What is filtered out, in terms that are equal for equal filters."""
        return ()

    @property
    def content(self) -> str:
        """A digest of the rows and the edges, without the labels and the split."""
        ours = [
            one for name, one in self.checksums.items() if name[0].isdigit() and not name.endswith((LABELS, SPLITS))
        ]
        ours += [one for name, one in self.checksums.items() if name.startswith(RELATED)]
        return digest([pa.array(ours)])

    @property
    def is_graph(self) -> bool:
        return bool(self.edges.count or self.links)

    @property
    def edge_types(self) -> list[str]:
        """The types of which there are edges. Edges without types have the empty one."""
        return self.edges.types or [""]

    def holds(self, positions: Ints) -> NDArray[np.bool_]:
        """Mark the nodes that timed edges show to be there yet."""
        return np.ones(len(positions), bool)

    def runs(self, blocks: range, rows: int = 0) -> list[range]:
        """Divide some blocks into runs that are worth looking at together, or else of about so many rows."""
        step = max(1, max(rows, _RUN_ROWS) * len(self.blocks) // self.nodes)
        return [blocks[at : at + step] for at in range(0, len(blocks), step)]

    def rows_of(self, blocks: range, kinds: Iterable[str] = _PREFIXES) -> pa.Table:
        """Return the rows of some blocks: their ids and positions, and what the files of these kinds hold."""
        tables = []
        for block in blocks:
            positions = self.starts[block] + np.arange(self.rows_in(block))
            beside = {kind: self.of_block(kind, block) for kind in kinds}
            tables.append(_joined(self.read(f"{block}.ids"), positions, beside))
        return pa.concat_tables(tables)

    def rows_at(self, positions: Ints, kinds: Iterable[str] = _PREFIXES) -> pa.Table:
        """Return the same for the rows at these positions."""
        return _joined(self.at("ids", positions), positions, {kind: self.at(kind, positions) for kind in kinds})

    def rows_in(self, block: int) -> int:
        return int(self.row_starts[block + 1] - self.row_starts[block])

    def numbers(self, positions: Ints) -> Ints:
        """Number the nodes at these positions, with all the rows before the values of links."""
        block = self.starts.searchsorted(positions, "right") - 1
        as_row = self.row_starts[block] + positions - self.starts[block]
        return np.where(as_row < self.row_starts[block + 1], as_row, self.rows + positions - self.row_starts[block + 1])

    def positions(self, numbers: Ints) -> Ints:
        """Undo `numbers`."""
        block = self.row_starts[:-1].searchsorted(numbers, "right") - 1
        as_row = self.starts[block] + numbers - self.row_starts[block]
        block = (self.starts - self.row_starts)[:-1].searchsorted(numbers - self.rows, "right") - 1
        return np.where(numbers < self.rows, as_row, numbers - self.rows + self.row_starts[block + 1])

    def by_block(self, positions: Ints) -> Iterator[tuple[int, Ints]]:
        """Yield each block that holds some of these positions, with their places in the list."""
        blocks = self.starts.searchsorted(positions, "right") - 1
        order = np.argsort(blocks, kind="stable")
        found, firsts = np.unique(blocks[order], return_index=True)
        return zip(found.tolist(), np.split(order, firsts[1:]), strict=False)

    def at(self, kind: str, positions: Ints) -> pa.Table:
        """Return what the blocks' files of a kind, such as "ids", hold at these positions."""
        if not self.has(f"0.{kind}"):
            return no_columns(len(positions))
        tables, order = [self.read(f"0.{kind}")[:0]] if not len(positions) else [], [np.empty(0, np.int64)]
        for block, places in self.by_block(positions):
            first = self.starts[block] + (self.rows_in(block) if kind == "shared" else 0)
            tables.append(self.read(f"{block}.{kind}").take(positions[places] - first))
            order.append(places)
        return pa.concat_tables(tables).combine_chunks().take(np.argsort(np.concatenate(order)))

    def of_block(self, kind: str, block: int) -> pa.Table:
        """Return a block's features or values, of which there may be none."""
        return self.read(f"{block}.{kind}") if self.has(f"{block}.{kind}") else no_columns(self.rows_in(block))

    def caching(self, files: int) -> Self:
        """Return this graph with a memory of the last few files that it has read."""
        cached = copy(self)
        object.__setattr__(cached, "read", lru_cache(files)(self.read))
        return cached

    def has(self, name: str) -> bool:
        return name in self.checksums

    def read(self, name: str) -> pa.Table:
        """Return the table of a name such as "3.ids", once its file has matched its checksum."""
        file = self.folder / self.files / _file_name(name, self.checksums[name])
        with reading(file):
            content = file.read()
        if hashlib.sha256(content).hexdigest() != self.checksums[name]:
            raise InputError(
                f"{file} is damaged: it does not match its checksum. Restore it, or prepare the graph again."
            )
        return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)


def _joined(ids: pa.Table, positions: Ints, beside: Mapping[str, pa.Table]) -> pa.Table:
    rows = ids.append_column(POSITION, pa.array(positions, pa.int64()))
    for kind, table in beside.items():
        for name, column in zip(table.column_names, table.columns, strict=True):
            rows = rows.append_column(_PREFIXES[kind] + name, column)
    return rows


def prefixed(table: pa.Table, prefix: str) -> pa.Table:
    """Return the columns whose names start with a prefix, without it."""
    names = [name for name in table.column_names if name.startswith(prefix)]
    chosen = table.select(names)
    return chosen.rename_columns([name.removeprefix(prefix) for name in names]) if names else chosen


def write_table(folder: Location, name: str, table: pa.Table) -> dict[str, str]:
    """Write one of the graph's files, and return its entry among the checksums."""
    stream = pa.BufferOutputStream()
    pq.write_table(table, stream, use_dictionary=False, write_statistics=False)
    content = stream.getvalue()
    checksum = hashlib.sha256(content).hexdigest()
    with writing(folder):
        (folder / _file_name(name, checksum)).write(content)
    return {name: checksum}


def is_prepared(place: object) -> bool:
    """Say whether a source is a prepared folder. One whose preparation was cut short is refused."""
    if not isinstance(place, str | os.PathLike | Location) or not str(place) or is_server(place):
        return False
    folder = Location.of(place)
    with suppress(OSError):  # whoever reads the source says why it cannot be read
        if not folder.is_folder():
            return False
        if is_archive(folder / INDEX):
            return True
        if is_archive(folder / BEGUN):
            raise InputError(f"{folder} is not wholly prepared. Run the same `dist-cs prepare` again, with --resume.")
    return False


def _file_name(name: str, checksum: str) -> str:
    """A file that holds something else has another name, so no file of the old graph is ever written over."""
    return f"{name}-{checksum[:12]}.parquet"
