"""The labels and the split that `prepare` is given. They are kept by id as they were written, beside the blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.data.digests import digest
from dist_cs.engine.shelves import Shelf
from dist_cs.errors import InputError
from dist_cs.read.ids import present_ids
from dist_cs.read.labels import read_labels, read_parts
from dist_cs.read.nodes import NodeReader
from dist_cs.read.options import Layout, Occasion
from dist_cs.read.several import joined_column
from dist_cs.read.sheet import Sheet
from dist_cs.shards.folder import LABELS, SPLITS
from dist_cs.shards.nodes import LINE, MARK, Marked, NodePart, first_lines


@dataclass
class Marks:
    layout: Layout
    split: str | None
    sheets: dict[str, Sheet] = field(default_factory=dict)  # the labels and the splits
    warnings: list[str] = field(default_factory=list)
    stamp: str = ""  # a digest of those that came in files of their own

    @classmethod
    def of(cls, layout: Layout, occasion: Occasion, *, has_nodes: bool) -> Self:
        """Read the files of labels and of splits, so that a fault in one shows before the work."""
        if occasion.labels is not None and layout.label is None:
            layout = layout.updated(label="label")
        marks, reader = cls(layout, occasion.split), NodeReader(layout, occasion, None)
        if occasion.labels is not None:
            marks.sheets[LABELS], _ = reader.open_beside(occasion.labels, "the label table", layout.label)
        if occasion.splits is not None:
            marks.sheets[SPLITS], _ = reader.open_beside(occasion.splits, "the split table", occasion.split)
        if not has_nodes and marks.columns.required:
            raise InputError("With no node file, labels and splits need files of their own: --labels and --splits.")
        marks.warnings = reader.warnings
        marks.stamp = digest(
            column.cast(pa.large_string()) for sheet in marks.sheets.values() for column in sheet.columns.values()
        )
        marks._check()
        return marks

    @property
    def columns(self) -> Marked:
        """The columns of the node file that are no features. Those that no other file replaces must be there."""
        of_labels = [name for name in (self.layout.label, self.layout.label_time) if name is not None]
        of_splits = [] if self.split is None else [self.split]
        required = [*(() if LABELS in self.sheets else of_labels), *(() if SPLITS in self.sheets else of_splits)]
        return Marked(required, [*of_labels, *of_splits], bool(self.sheets))

    def collect(self, shelf: Shelf, parts: Sequence[NodePart]) -> None:
        """Gather what the node file's parts hold, so that a message can still name the part and the row."""
        if not (names := self.columns.required):
            return
        filled = [(part["name"], shelf.get(f"marks/{index}")) for index, part in enumerate(parts) if part["rows"]]
        starts = list(accumulate((int(np.max(rows[LINE].to_numpy(), initial=0)) for _, rows in filled[:-1]), initial=0))
        lines = np.concatenate([rows[LINE].to_numpy() + start for (_, rows), start in zip(filled, starts, strict=True)])
        where = [(start, name) for (name, _), start in zip(filled, starts, strict=True)]
        columns = {name: joined_column([rows[MARK + name] for _, rows in filled]) for name in names}
        pieces = [rows["id"] for _, rows in filled]
        if any(part["numbered"] for part in parts):
            firsts = [first for first, part in zip(first_lines(parts), parts, strict=True) if part["rows"]]
            pieces = [pc.add(piece, first) for piece, first in zip(pieces, firsts, strict=True)]
        ids = {self.layout.id or "id": pa.chunked_array(pieces)}
        for key, own in ((LABELS, (self.layout.label, self.layout.label_time)), (SPLITS, (self.split,))):
            if kept := {name: columns[name] for name in own if name is not None and name in columns}:
                self.sheets[key] = Sheet(filled[0][0], ids | kept, lines, parts=where)
        self._check()

    def labelled_ids(self) -> pa.Array | None:
        if (sheet := self.sheets.get(LABELS)) is None:
            return None
        return present_ids(sheet, sheet.require(self.layout.id or "id", ""))

    def tables(self) -> dict[str, pa.Table]:
        return {name: pa.table(sheet.columns) for name, sheet in self.sheets.items()}

    def _check(self) -> None:
        labels, splits = self.sheets.get(LABELS), self.sheets.get(SPLITS)
        if labels is not None and (name := labels.find(self.layout.label or "")):
            read_labels(labels, name, self.layout)
        if splits is not None and (name := splits.find(self.split or "")):
            read_parts(splits, name)
