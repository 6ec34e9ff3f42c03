"""The labels and the split that `prepare` is given.

A plain column of labels or of subsets stays with its rows, in the blocks, and the workers put a large file of either
there too. Anything else is kept by id as it was written, beside the blocks.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.data.digests import digest
from dist_cs.engine.spill import SpillStore
from dist_cs.errors import InputError
from dist_cs.read.formats.parts import Part, parts_of
from dist_cs.read.ids import present_ids
from dist_cs.read.labels import read_labels, read_subsets
from dist_cs.read.nodes import NodeReader
from dist_cs.read.options import ReadOptions, Schema, Source
from dist_cs.read.raw_table import RawTable
from dist_cs.read.several import sources_of
from dist_cs.shards.folder import CLASSES, LABELS, SPLITS, Prepared, write_table
from dist_cs.shards.joining import LargeFile, coded_classes, stacked
from dist_cs.shards.nodes import ANNOTATION, LINE, AnnotationColumns, NodePart, first_lines
from dist_cs.shards.plan import Phases, Plan
from dist_cs.shards.related import written_tables
from dist_cs.store.location import Location

LARGE_BYTES = 2**21  # of a file of labels or of subsets, from which the workers join it
_ROLES = {LABELS: "the label table", SPLITS: "the split table"}


@dataclass
class Annotations:
    schema: Schema
    split: str | None
    raw_tables: dict[str, RawTable] = field(default_factory=dict)  # the labels and the splits
    unread: dict[str, tuple[Source, list[Part]]] = field(default_factory=dict)  # those in large files, with their parts
    large: dict[str, LargeFile] = field(default_factory=dict)  # those of them that the workers have read
    warnings: list[str] = field(default_factory=list)
    classes: RawTable | None = None  # the different labels of each part, if the labels stay with their rows
    related: dict[str, pa.Table] = field(default_factory=dict)  # under the names of their files
    stamp: str = ""  # a digest of those that came in files of their own

    @classmethod
    def of(cls, schema: Schema, read_options: ReadOptions, *, has_nodes: bool) -> Self:
        """Read small files of labels and of splits, so that a fault in one shows before the work."""
        if read_options.labels is not None and schema.label is None:
            schema = schema.updated(label="label")
        schema, related = written_tables(read_options.tables, schema)
        annotations = cls(schema, read_options.split, related=related)
        for kind in _ROLES:
            if (source := getattr(read_options, kind)) is None:
                continue
            parts = [] if kind == LABELS and schema.label_time is not None else _parts(source, schema)
            if sum(part.size for part in parts) >= LARGE_BYTES:
                annotations.unread[kind] = source, parts
            else:
                annotations._read_here(kind, source)
        if not has_nodes and (annotations.columns.required or annotations.columns.label or annotations.columns.split):
            raise InputError("With no node file, labels and splits need files of their own: --labels and --splits.")
        annotations.stamp = digest(
            column.cast(pa.large_string()) for raw in annotations.raw_tables.values() for column in raw.columns.values()
        )
        if related:
            columns = [
                column for table in related.values() for column in (pa.array(table.column_names), *table.columns)
            ]
            annotations.stamp = digest([pa.array([annotations.stamp]), *columns])
        for kind, (_, parts) in annotations.unread.items():
            files = [repr((kind, part.place, part.size, part.changed)) for part in parts]
            annotations.stamp = digest([pa.array([annotations.stamp, *files])])
        return annotations

    def read_large(self, phases: Phases, plan: Plan) -> None:
        """Have the workers read the large files. One with more columns is kept whole, since a fit may name any."""
        for kind, (source, parts) in self.unread.items():
            if (
                file := LargeFile.read(phases, plan, kind, str(Location.of(source)), parts, self._column(kind))
            ) is None:
                self._read_here(kind, source)
            else:
                self.large[kind] = file
                self.warnings += file.warnings[:1]

    def _read_here(self, kind: str, source: Source) -> None:
        reader = NodeReader(self.schema, ReadOptions(), None, self.warnings)
        self.raw_tables[kind], _ = reader.open_beside(source, _ROLES[kind], self._column(kind))
        self._check(kind)

    def _column(self, kind: str) -> str | None:
        return self.schema.label if kind == LABELS else self.split

    @property
    def columns(self) -> AnnotationColumns:
        """The columns of the node file that are no features. Those that no other file replaces must be there."""
        of_labels = [name for name in (self.schema.label, self.schema.label_time) if name is not None]
        of_splits = [] if self.split is None else [self.split]
        beside = self.raw_tables.keys() | self.unread.keys()
        label = None if LABELS in beside or self.schema.label_time is not None else self.schema.label
        required, split = [] if LABELS in beside or label else of_labels, None if SPLITS in beside else self.split
        return AnnotationColumns(required, [*of_labels, *of_splits], bool(beside), label, split)

    def collect(self, spill: SpillStore, parts: Sequence[NodePart]) -> None:
        """Gather what the node file's parts hold, so that a message can still name the part and the row."""
        names, label = self.columns.required, self.columns.label
        if label is not None:
            self.classes = _gathered(spill, "classes", parts)
            coded_classes(self.classes, LABELS, label, self.schema)
        if not names:
            return
        raw = self.raw_tables[LABELS] = _gathered(spill, "marks", parts)
        raw.columns = {self.schema.id or "id": raw.columns["id"]} | {
            name: raw.columns[ANNOTATION + name] for name in names
        }
        self._check(LABELS)

    def labelled_ids(self, plan: Plan) -> tuple[str, list[str]]:
        """Return the name of any file of labels, and those of the spilled files that hold its ids by bucket."""
        if (file := self.large.get(LABELS)) is not None:
            return file.classes.name, [f"queries/labelled/{index}" for index in file.spilled]
        if (raw := self.raw_tables.get(LABELS)) is None:
            return "", []
        plan.put_queries("labels", present_ids(raw, raw.require(self.schema.id or "id", "")))
        return raw.name, ["queries/labels"]

    def write(
        self,
        phases: Phases,
        plan: Plan,
        prepared: Prepared,
        nodes: Sequence[NodePart],
        positions: np.ndarray,
        home: str,
    ) -> None:
        """Add to the folder, and to its index, all that its blocks do not hold yet."""
        tables = {name: pa.table(raw.columns) for name, raw in self.raw_tables.items()} | self.related
        classes, split = None if self.classes is None else pa.table(self.classes.columns), self.columns.split
        for kind, file in self.large.items():
            counted, warnings = file.join(phases, plan, prepared, nodes, positions, home)
            prepared.warnings.extend(warnings)
            if kind == LABELS:
                classes = counted
            else:
                split = file.column
        if classes is not None:  # how the rows were divided into parts must leave no trace
            summed = classes.group_by(["text", "label"]).aggregate([("rows", "sum")])
            tables[CLASSES] = summed.rename_columns({"rows_sum": "rows"}).sort_by("text").combine_chunks()
        if split is not None:
            tables[SPLITS] = pa.table(dict.fromkeys((self.schema.id or "id", split), pa.array([], pa.string())))
        for name, table in tables.items():
            prepared.checksums.update(write_table(prepared.folder / prepared.files, name, table))

    def _check(self, kind: str) -> None:
        raw = self.raw_tables[kind]
        if (name := raw.find(self._column(kind) or "")) is None:
            return
        if kind == LABELS:
            read_labels(raw, name, self.schema)
        else:
            read_subsets(raw, name)


def _parts(source: Source, schema: Schema) -> list[Part]:
    """Return the parts of a source that is one file or folder. Any other has none that a worker could read."""
    first, *others = sources_of(source, may_be_ids=schema.positives_only)
    return parts_of(first) if not others and isinstance(first, str | os.PathLike | Location) and str(first) else []


def _gathered(spill: SpillStore, kind: str, parts: Sequence[NodePart]) -> RawTable:
    """Return what all the parts of the node file have spilled. Rows without ids get their numbers in the whole."""
    found = []
    for index, (part, first) in enumerate(zip(parts, first_lines(parts), strict=True)):
        if not part["rows"]:
            continue
        rows = pa.Table.from_batches([spill.get(f"{kind}/{index}")])
        if part["numbered"] and "id" in rows.column_names:
            rows = rows.set_column(0, "id", pc.add(rows["id"], first))
        found.append((part["name"], rows, int(np.max(rows[LINE].to_numpy(), initial=0))))
    return stacked(found)
