"""The labels and the split that `prepare` is given.

A plain column of labels stays with its rows, in the blocks. Anything else is kept by id as it was written, beside them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.data.digests import digest
from dist_cs.engine.spill import SpillStore
from dist_cs.errors import InputError
from dist_cs.read.ids import present_ids
from dist_cs.read.labels import read_labels, read_subsets
from dist_cs.read.nodes import NodeReader
from dist_cs.read.options import ReadOptions, Schema
from dist_cs.read.raw_table import RawTable
from dist_cs.read.several import joined_column
from dist_cs.shards.folder import CLASSES, LABELS, SPLITS
from dist_cs.shards.nodes import ANNOTATION, LINE, AnnotationColumns, NodePart, first_lines
from dist_cs.shards.related import written_tables


@dataclass
class Annotations:
    schema: Schema
    split: str | None
    raw_tables: dict[str, RawTable] = field(default_factory=dict)  # the labels and the splits
    warnings: list[str] = field(default_factory=list)
    classes: RawTable | None = None  # the different labels of each part, if the labels stay with their rows
    related: dict[str, pa.Table] = field(default_factory=dict)  # under the names of their files
    stamp: str = ""  # a digest of those that came in files of their own

    @classmethod
    def of(cls, schema: Schema, read_options: ReadOptions, *, has_nodes: bool) -> Self:
        """Read the files of labels and of splits, so that a fault in one shows before the work."""
        if read_options.labels is not None and schema.label is None:
            schema = schema.updated(label="label")
        schema, related = written_tables(read_options.tables, schema)
        annotations, reader = cls(schema, read_options.split, related=related), NodeReader(schema, read_options, None)
        if read_options.labels is not None:
            annotations.raw_tables[LABELS], _ = reader.open_beside(read_options.labels, "the label table", schema.label)
        if read_options.splits is not None:
            annotations.raw_tables[SPLITS], _ = reader.open_beside(
                read_options.splits, "the split table", read_options.split
            )
        if not has_nodes and (annotations.columns.required or annotations.columns.label):
            raise InputError("With no node file, labels and splits need files of their own: --labels and --splits.")
        annotations.warnings = reader.warnings
        annotations.stamp = digest(
            column.cast(pa.large_string()) for raw in annotations.raw_tables.values() for column in raw.columns.values()
        )
        if related:
            columns = [
                column for table in related.values() for column in (pa.array(table.column_names), *table.columns)
            ]
            annotations.stamp = digest([pa.array([annotations.stamp]), *columns])
        annotations._check()
        return annotations

    @property
    def columns(self) -> AnnotationColumns:
        """The columns of the node file that are no features. Those that no other file replaces must be there."""
        of_labels = [name for name in (self.schema.label, self.schema.label_time) if name is not None]
        of_splits = [] if self.split is None else [self.split]
        label = None if LABELS in self.raw_tables or self.schema.label_time is not None else self.schema.label
        required = [
            *(() if LABELS in self.raw_tables or label else of_labels),
            *(() if SPLITS in self.raw_tables else of_splits),
        ]
        return AnnotationColumns(required, [*of_labels, *of_splits], bool(self.raw_tables), label)

    def collect(self, spill: SpillStore, parts: Sequence[NodePart]) -> None:
        """Gather what the node file's parts hold, so that a message can still name the part and the row."""
        names, label = self.columns.required, self.columns.label
        if label is not None:
            home, found, lines, where = _gathered(spill, "classes", parts)
            columns = {name: joined_column([rows[name] for rows in found]) for name in ("label", "text", "rows")}
            self.classes = RawTable(home, columns, lines, parts=where)
            listed = replace(self.classes, columns={label: columns["label"]})
            read_labels(listed, label, self.schema, times=columns["rows"].to_numpy())
        if not names:
            return
        home, found, lines, where = _gathered(spill, "marks", parts)
        columns = {name: joined_column([rows[ANNOTATION + name] for rows in found]) for name in names}
        pieces = [rows["id"] for rows in found]
        if any(part["numbered"] for part in parts):
            firsts = [first for first, part in zip(first_lines(parts), parts, strict=True) if part["rows"]]
            pieces = [pc.add(piece, first) for piece, first in zip(pieces, firsts, strict=True)]
        ids = {self.schema.id or "id": pa.chunked_array(pieces)}
        for key, own in ((LABELS, (self.schema.label, self.schema.label_time)), (SPLITS, (self.split,))):
            if kept := {name: columns[name] for name in own if name is not None and name in columns}:
                self.raw_tables[key] = RawTable(home, ids | kept, lines, parts=where)
        self._check()

    def labelled_ids(self) -> pa.Array | None:
        if (raw := self.raw_tables.get(LABELS)) is None:
            return None
        return present_ids(raw, raw.require(self.schema.id or "id", ""))

    def tables(self) -> dict[str, pa.Table]:
        tables = {name: pa.table(raw.columns) for name, raw in self.raw_tables.items()} | self.related
        if self.classes is not None:  # how the rows were divided into parts must leave no trace
            summed = pa.table(self.classes.columns).group_by(["text", "label"]).aggregate([("rows", "sum")])
            tables[CLASSES] = summed.rename_columns({"rows_sum": "rows"}).sort_by("text").combine_chunks()
        return tables

    def _check(self) -> None:
        labels, splits = self.raw_tables.get(LABELS), self.raw_tables.get(SPLITS)
        if labels is not None and (name := labels.find(self.schema.label or "")):
            read_labels(labels, name, self.schema)
        if splits is not None and (name := splits.find(self.split or "")):
            read_subsets(splits, name)


def _gathered(
    spill: SpillStore, kind: str, parts: Sequence[NodePart]
) -> tuple[str, list[pa.Table], np.ndarray, list[tuple[int, str]]]:
    """Return the first part's name, what each part spilled, and the `rows` and `parts` of a raw table of it all."""
    names = [part["name"] for part in parts if part["rows"]]
    found = [spill.get(f"{kind}/{index}") for index, part in enumerate(parts) if part["rows"]]
    starts = list(accumulate((int(np.max(rows[LINE].to_numpy(), initial=0)) for rows in found[:-1]), initial=0))
    lines = np.concatenate([rows[LINE].to_numpy() + start for rows, start in zip(found, starts, strict=True)])
    return names[0], found, lines, list(zip(starts, names, strict=True))
