"""A related table as a state takes it: each of its rows is an event, and may be a parent."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dist_cs.errors import InputError
from dist_cs.features.formulas import Field
from dist_cs.features.kernel.code import Array
from dist_cs.features.plan import HistoryPlan
from dist_cs.features.related import timeless
from dist_cs.live.columns import ColumnReader, each
from dist_cs.live.runs import TypedRows
from dist_cs.messages import shown
from dist_cs.read.database import OWN
from dist_cs.read.options import TableSchema
from dist_cs.read.related import event_times
from dist_cs.read.single_cells import link_name


class RelatedTable:
    """Its rows must have their key, their time, and those links and columns that the model reads."""

    def __init__(self, name: str, saved: TableSchema, plan: HistoryPlan, dated: bool | None) -> None:
        self.name, self.saved, self._plan = name, saved, plan
        self.streams = [stream for stream in plan.fields if stream.table == name]
        """It has none if the model reads nothing of it. Its rows are logged all the same, for a later model."""
        fields = {field for stream in self.streams for field in plan.fields[stream]}
        self.kinds = {link: kind for link, kind in saved.links.items() if Field("link", link) in fields}
        columns = {name: text for name, text in saved.is_text.items() if any(name == one.name for one in fields)}
        self.reader = ColumnReader(saved.schema, [link for link in self.kinds if link != OWN], columns, dated, True)
        if self.streams:
            self.check_key()

    def check_key(self) -> None:
        if self.saved.schema.id is None:
            raise InputError(
                f'The related table {shown(self.name)} has no "key", which a state needs so that each of its rows '
                "counts once. Give it a column that differs in every row, name that as its key, and fit again."
            )

    def read(self, entries: Sequence[Any]) -> TypedRows:
        self.check_key()
        rows = self.reader.read(entries)
        rows.names = each(_key, rows.names, self.reader.id)
        return rows

    def records(self, rows: TypedRows, keys: Mapping[str, Sequence[int | None]], earlier: int) -> Iterator[Array]:
        """Yield the records of some rows in each stream. So many `earlier` rows of the table have come."""
        if self.saved.schema.time is None:
            as_parents, as_events = timeless(earlier + np.arange(len(rows)))
        else:
            as_parents = np.array(rows.times, np.float64)
            as_events = event_times(self.saved, as_parents)

        def column(name: str) -> Any:
            return as_parents if name == self.saved.schema.time else self.reader.values(rows, name)

        for stream in self.streams:
            yield self._plan.listed(stream, as_parents if stream.role == "parents" else as_events, keys, column)


def _key(name: str) -> str:
    """A key is spelt as the links that hold it are."""
    if (key := link_name(name)) is None:
        raise ValueError("stands for a blank, where a key is needed")
    return key
