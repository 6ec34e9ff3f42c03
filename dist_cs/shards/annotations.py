"""The labels and the split that `prepare` is given. They are kept by id as they were written, beside the blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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
from dist_cs.shards.folder import LABELS, SPLITS
from dist_cs.shards.nodes import ANNOTATION, LINE, AnnotationColumns, NodePart, first_lines


@dataclass
class Annotations:
    schema: Schema
    split: str | None
    raw_tables: dict[str, RawTable] = field(default_factory=dict)  # the labels and the splits
    warnings: list[str] = field(default_factory=list)
    stamp: str = ""  # a digest of those that came in files of their own

    @classmethod
    def of(cls, schema: Schema, read_options: ReadOptions, *, has_nodes: bool) -> Self:
        """Read the files of labels and of splits, so that a fault in one shows before the work."""
        if read_options.labels is not None and schema.label is None:
            schema = schema.updated(label="label")
        annotations, reader = cls(schema, read_options.split), NodeReader(schema, read_options, None)
        if read_options.labels is not None:
            annotations.raw_tables[LABELS], _ = reader.open_beside(read_options.labels, "the label table", schema.label)
        if read_options.splits is not None:
            annotations.raw_tables[SPLITS], _ = reader.open_beside(
                read_options.splits, "the split table", read_options.split
            )
        if not has_nodes and annotations.columns.required:
            raise InputError("With no node file, labels and splits need files of their own: --labels and --splits.")
        annotations.warnings = reader.warnings
        annotations.stamp = digest(
            column.cast(pa.large_string()) for raw in annotations.raw_tables.values() for column in raw.columns.values()
        )
        annotations._check()
        return annotations

    @property
    def columns(self) -> AnnotationColumns:
        """The columns of the node file that are no features. Those that no other file replaces must be there."""
        of_labels = [name for name in (self.schema.label, self.schema.label_time) if name is not None]
        of_splits = [] if self.split is None else [self.split]
        required = [
            *(() if LABELS in self.raw_tables else of_labels),
            *(() if SPLITS in self.raw_tables else of_splits),
        ]
        return AnnotationColumns(required, [*of_labels, *of_splits], bool(self.raw_tables))

    def collect(self, spill: SpillStore, parts: Sequence[NodePart]) -> None:
        """Gather what the node file's parts hold, so that a message can still name the part and the row."""
        if not (names := self.columns.required):
            return
        filled = [(part["name"], spill.get(f"marks/{index}")) for index, part in enumerate(parts) if part["rows"]]
        starts = list(accumulate((int(np.max(rows[LINE].to_numpy(), initial=0)) for _, rows in filled[:-1]), initial=0))
        lines = np.concatenate([rows[LINE].to_numpy() + start for (_, rows), start in zip(filled, starts, strict=True)])
        where = [(start, name) for (name, _), start in zip(filled, starts, strict=True)]
        columns = {name: joined_column([rows[ANNOTATION + name] for _, rows in filled]) for name in names}
        pieces = [rows["id"] for _, rows in filled]
        if any(part["numbered"] for part in parts):
            firsts = [first for first, part in zip(first_lines(parts), parts, strict=True) if part["rows"]]
            pieces = [pc.add(piece, first) for piece, first in zip(pieces, firsts, strict=True)]
        ids = {self.schema.id or "id": pa.chunked_array(pieces)}
        for key, own in ((LABELS, (self.schema.label, self.schema.label_time)), (SPLITS, (self.split,))):
            if kept := {name: columns[name] for name in own if name is not None and name in columns}:
                self.raw_tables[key] = RawTable(filled[0][0], ids | kept, lines, parts=where)
        self._check()

    def labelled_ids(self) -> pa.Array | None:
        if (raw := self.raw_tables.get(LABELS)) is None:
            return None
        return present_ids(raw, raw.require(self.schema.id or "id", ""))

    def tables(self) -> dict[str, pa.Table]:
        return {name: pa.table(raw.columns) for name, raw in self.raw_tables.items()}

    def _check(self) -> None:
        labels, splits = self.raw_tables.get(LABELS), self.raw_tables.get(SPLITS)
        if labels is not None and (name := labels.find(self.schema.label or "")):
            read_labels(labels, name, self.schema)
        if splits is not None and (name := splits.find(self.split or "")):
            read_subsets(splits, name)
