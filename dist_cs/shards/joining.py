"""The tasks that join a large file of labels or of subsets to the rows by id, and write it into their blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.engine.spill import batch, partition_by
from dist_cs.errors import InputError
from dist_cs.messages import counted, listed, shown
from dist_cs.read.agreement import check_same_columns
from dist_cs.read.columns import decoded
from dist_cs.read.formats.parts import Part
from dist_cs.read.ids import present_ids
from dist_cs.read.labels import distinct_labels, read_labels, read_subsets
from dist_cs.read.nodes import ADD_THE_IDS, NodeReader, spread
from dist_cs.read.options import ReadOptions, Schema
from dist_cs.read.raw_table import RawTable
from dist_cs.read.several import joined_column
from dist_cs.read.subsets import NONE
from dist_cs.shards.folder import LABELS, NODE, Prepared, write_table
from dist_cs.shards.nodes import LINE, NodePart, classes_of, nodes_in_bucket
from dist_cs.shards.plan import Phases, Plan, keys_of
from dist_cs.shards.writing import BlockAssignment

Array = NDArray[Any]


class _ReadPart(NamedTuple):
    name: str
    column: str
    classes: pa.Table  # as `classes_of` gives them
    last: int  # the number of its last line
    warnings: list[str]


class _Unknown(NamedTuple):
    """The rows of one bucket that name no node."""

    rows: int
    ids: list[str]  # the first few
    line: int  # of the first
    where: str


@dataclass(frozen=True)
class LargeFile:
    """A file that has one column beside its ids. No process holds more of it than a part or a bucket."""

    kind: str
    """`LABELS` or `SPLITS`."""
    column: str
    spilled: list[int]
    """The parts that have rows."""
    classes: RawTable
    """The different values of each of those parts, as `classes_of` gives them."""
    codes: NDArray[np.int8]
    """What each of them means."""
    warnings: list[str]

    @classmethod
    def read(
        cls, phases: Phases, plan: Plan, kind: str, source: str, parts: Sequence[Part], column: str | None
    ) -> "LargeFile | None":
        """Spill each part by bucket, and check its values. Return None if the file has other columns, or no rows."""
        shared, items = (plan, kind, column), list(enumerate(parts))
        (first,) = phases.tasks(_read_part, shared, items[:1])
        if first is None:
            return None
        found = [first, *phases.tasks(_read_part, shared, items[1:])]
        filled = {index: part for index, part in enumerate(found) if part is not None and part.last}
        if None in found or not filled:
            return None
        read = list(filled.values())
        check_same_columns([(part.name, [part.column]) for part in read])
        classes, name = stacked([(part.name, part.classes, part.last) for part in read]), read[0].column
        classes.name = source
        codes = coded_classes(classes, kind, name, plan.schema)
        return cls(kind, name, list(filled), classes, codes, [message for part in read for message in part.warnings])

    @property
    def texts(self) -> pa.ChunkedArray:
        """A blank cell is the empty text, since --negative may name it. Null stands for a row that is not listed."""
        return self.classes.columns["text"].fill_null("")

    def join(
        self, phases: Phases, plan: Plan, prepared: Prepared, nodes: Sequence[NodePart], positions: Array, home: str
    ) -> tuple[pa.Table, list[str]]:
        """Add a file to each block. Return how many rows got each value, and any warning."""
        runs = min(len(prepared.blocks), plan.buckets)
        assignment = BlockAssignment.in_runs(plan.spill, prepared.starts, runs)
        found = phases.tasks(_join_bucket, (self, plan, nodes, positions, assignment), range(plan.buckets))
        # The rows after --as-of are gone, but a file may still name them.
        skips = plan.schema.unknown_ids == "skip" or (prepared.timed and plan.as_of is not None)
        warnings = self._skipped([some for some in found if some is not None], home, skips=skips)
        counts = np.zeros(len(self.codes), np.int64)
        for checksums, some in phases.tasks(_write_run, (self, plan, prepared, assignment), range(runs)):
            prepared.checksums.update(checksums)
            counts += some
        classes = pa.table({"label": self.classes.columns["label"], "text": self.texts, "rows": counts})
        return classes.filter(counts > 0), warnings

    def _skipped(self, unknown: list[_Unknown], home: str, *, skips: bool) -> list[str]:
        if not unknown:
            return []
        unknown.sort(key=lambda some: some.line)
        count, total = sum(some.rows for some in unknown), pc.sum(self.classes.columns["rows"]).as_py()
        ids = [id for some in unknown for id in some.ids][:3]
        rows, fault = f"{count:,} of {counted(total, 'row')}", f"an id that {home} lacks, such as {listed(ids)}"
        if skips and count < total:
            return [f"{self.classes.name}: skipped {rows} for naming {fault}."]
        remedy = ADD_THE_IDS if count < total else "Write the ids in the same way."
        raise InputError(f"{unknown[0].where}: the id {shown(ids[0])} is unknown. {rows} name {fault}. {remedy}")


def stacked(parts: Sequence[tuple[str, pa.Table, int]]) -> RawTable:
    """Return some rows of each part as one table, whose messages still name the part and the row.

    A part comes as its name, its rows with their `LINE`, and a line after which it has none.
    """
    names, tables, lasts = zip(*parts, strict=True)
    starts = list(accumulate(lasts[:-1], initial=0))
    lines = np.concatenate([rows[LINE].to_numpy() + start for rows, start in zip(tables, starts, strict=True)])
    columns = {name: joined_column([rows[name] for rows in tables]) for name in tables[0].schema.names if name != LINE}
    return RawTable(names[0], columns, lines, parts=list(zip(starts, names, strict=True)))


def coded_classes(classes: RawTable, kind: str, name: str, schema: Schema) -> NDArray[np.int8]:
    """Check the different values of a column of labels or of subsets, and return the code of each."""
    values = replace(classes, columns={name: classes.columns["label"]})
    if kind == LABELS:
        return read_labels(values, name, schema, times=classes.columns["rows"].to_numpy()).codes
    return read_subsets(values, name)


def _read_part(shared: tuple[Plan, str, str | None], item: tuple[int, Part]) -> _ReadPart | None:
    (plan, kind, column), (index, part) = shared, item
    reader = NodeReader(plan.schema, ReadOptions(), None)
    raw, id = reader.open_beside(part, "", column)
    others = [name for name in raw.columns if name != id]
    if len(others) != 1 or (column is not None and raw.find(column) != others[0]):
        return None
    (name,) = others
    if not len(raw):
        return _ReadPart(raw.name, name, pa.table({}), 0, [])
    (distinct_labels if kind == LABELS else read_subsets)(raw, name)  # refuses a column of something else
    ids, values, lines = present_ids(raw, id), decoded(raw.columns[name]), np.asarray(raw.rows)
    if kind == LABELS and plan.implies_nodes:
        plan.put_queries(f"labelled/{index}", ids)
    keys, text = keys_of(ids), values.cast(pa.string()).fill_null("").combine_chunks()
    rows = batch(key=keys, text=text, **{LINE: lines})
    plan.spill.put(f"given-{kind}/{index}", partition_by(rows, plan.bucket_of(keys), plan.buckets))
    return _ReadPart(raw.name, name, classes_of(values, lines), int(lines[-1]), reader.warnings)


def _join_bucket(
    shared: tuple[LargeFile, Plan, Sequence[NodePart], Array, BlockAssignment], bucket: int
) -> _Unknown | None:
    """Send to each node's block the place of its value among the file's classes."""
    file, plan, parts, positions, assignment = shared
    pieces = [plan.spill.get(f"given-{file.kind}/{index}", bucket) for index in file.spilled]
    lines = [piece[LINE].to_numpy() + start for piece, (start, _) in zip(pieces, file.classes.parts, strict=True)]
    given, nodes = pa.Table.from_batches(pieces), nodes_in_bucket(plan, parts, bucket)
    raw = replace(file.classes, columns={name: given[name] for name in ("key", "text")}, rows=np.concatenate(lines))
    keys, unknown = nodes["key"].combine_chunks(), None
    rows = pc.index_in(given["key"], keys).fill_null(-1).to_numpy()
    if len(absent := np.flatnonzero(rows < 0)):
        examples = given["key"].take(absent).unique()[:3].to_pylist()
        unknown = _Unknown(len(absent), examples, int(raw.rows[absent[0]]), raw.at(absent[0]))
        raw.keep(rows >= 0)
        rows = rows[rows >= 0]
    classes = pc.index_in(raw.columns["text"], file.texts.combine_chunks()).to_numpy()
    none, what = (-1, "label") if file.kind == LABELS else (NONE, "split")
    codes = file.codes[classes]
    holds = spread(raw, rows, codes, none, keys, what)[rows] == codes  # of an id's rows, a blank one gives way
    chosen = np.full(len(keys), -1, np.int32)
    chosen[rows[holds]] = classes[holds]
    moved = pa.table({NODE: positions[nodes["number"].to_numpy()], "class": chosen})
    assignment.partition_by(f"moved-{file.kind}/{bucket}", moved.filter(chosen >= 0))
    return unknown


def _write_run(shared: tuple[LargeFile, Plan, Prepared, BlockAssignment], run: int) -> tuple[dict[str, str], Array]:
    file, plan, prepared, assignment = shared
    moved = assignment.by_block([f"moved-{file.kind}/{bucket}" for bucket in range(plan.buckets)], run)
    checksums: dict[str, str] = {}
    counts = np.zeros(len(file.codes), np.int64)
    for block, given in zip(range(*assignment.runs[run : run + 2]), moved, strict=True):
        classes = np.full(prepared.rows_in(block), -1, np.int32)
        classes[given[NODE].to_numpy()] = given["class"].to_numpy()
        counts += np.bincount(classes[classes >= 0], minlength=len(counts))
        if file.kind == LABELS:
            table = pa.table({"text": file.texts.take(pa.array(classes, mask=classes < 0))})
        else:
            table = pa.table({"code": np.append(file.codes, np.int8(NONE))[classes]})
        checksums |= write_table(prepared.folder / prepared.files, f"{block}.{file.kind}", table)
    return checksums, counts
