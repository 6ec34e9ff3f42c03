"""The tables that are related to the rows, as they are held once they have been read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.messages import counted, shown
from dist_cs.read.clock import Times
from dist_cs.read.columns import no_columns
from dist_cs.read.options import TableSchema

ROWS = ""
"""The name of the table whose rows are scored, and the kind of their ids."""
OWN = ""
"""The name of the link that holds a table's own key."""

Codes = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class RelatedRows:
    """The rows of one related table."""

    schema: TableSchema
    links: dict[str, Codes]
    """Each row's place among the values of the link's kind, or -1 for a blank."""
    columns: pa.Table
    """Its time is one of these too."""
    times: Times | None
    """From when each row is a parent."""
    event_times: Times | None
    """After when each counts as a child, which for a bare date is the end of that day."""

    def __len__(self) -> int:
        return len(next(iter(self.links.values())))

    def before(self, moment: float) -> RelatedRows:
        if self.times is None or self.event_times is None or (kept := self.times < moment).all():
            return self
        columns = self.columns.filter(kept) if self.columns.num_columns else no_columns(int(kept.sum()))
        links = {name: codes[kept] for name, codes in self.links.items()}
        return RelatedRows(self.schema, links, columns, self.times[kept], self.event_times[kept])


@dataclass(frozen=True, eq=False)
class Database:
    tables: dict[str, RelatedRows]
    kinds: dict[str, str]
    """Of the rows' own links. It has `OWN` if some link refers to the rows."""
    keys: dict[str, Codes]
    """The rows' own values of those links, numbered as in the tables."""
    values: dict[str, pa.Array]
    """Of each kind."""
    unmatched: dict[tuple[str, str], int] = field(default_factory=dict)
    """For a table and its link, the rows whose key matches no parent."""
    moments: Times | None = None
    """When each row is scored, where untimed rows are there once for each of several moments."""

    @property
    def links(self) -> dict[str, dict[str, str]]:
        """For each table, and for the rows, the kind of each link."""
        return {ROWS: self.kinds} | {name: table.schema.links for name, table in self.tables.items()}

    @property
    def timed(self) -> list[RelatedRows]:
        """The tables that tell the time of rows that have none. A mere parent's may lie in the future."""
        timed = [table for table in self.tables.values() if table.times is not None]
        return [table for table in timed if table.links.keys() - {OWN}] or timed

    @property
    def times(self) -> list[Times]:
        return [table.times for table in self.timed if table.times is not None and len(table)]

    def rows(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> Database:
        """Return the same tables beside some of the rows, or beside all in another order."""
        keys = {name: codes[chosen] for name, codes in self.keys.items()}
        return replace(self, keys=keys, moments=None if self.moments is None else self.moments[chosen])

    def beside(self, columns: Mapping[str, pa.ChunkedArray]) -> Database:
        """Return the same tables beside other rows, which hold this text in each link."""
        values = dict(self.values)
        for link, kind in self.kinds.items():
            known, held = values[kind].cast(pa.large_string()), columns[link].cast(pa.large_string()).drop_null()
            values[kind] = pa.chunked_array([known, *held.chunks]).unique()
        wider = replace(self, values=values)
        return replace(wider, keys={link: wider.codes(kind, columns[link]) for link, kind in self.kinds.items()})

    def codes(self, kind: str, texts: pa.ChunkedArray) -> Codes:
        """Return the number of each of these values of a kind, or -1."""
        places = pc.index_in(texts.cast(pa.large_string()), self.values[kind].cast(pa.large_string()))
        return np.asarray(places.fill_null(-1).to_numpy())

    def holders(self, kind: str, keys: Codes) -> NDArray[np.intp]:
        """Return the place among these keys of each value of a kind, or -1. The last entry is for a blank."""
        holders = np.full(len(self.values[kind]) + 1, -1)
        holders[keys] = np.arange(len(keys))
        holders[-1] = -1
        return holders

    def before(self, moment: float) -> Database:
        return replace(self, tables={name: table.before(moment) for name, table in self.tables.items()})

    def active(self, moment: float) -> NDArray[np.bool_] | None:
        """Mark the rows that an event from before this moment names: by their ids or, if none can, by their links.

        Return None if no timed table holds any of their keys.
        """
        for links in ([OWN], list(self.kinds)):
            found = [
                np.append(self._held(table, link, moment), False)[self.keys[own]]
                for own in links
                for table in self.timed
                for link, kind in table.schema.links.items()
                if kind == self.kinds.get(own)
            ]
            if found:
                return np.asarray(np.logical_or.reduce(found))
        return None

    def describe(self) -> Iterator[str]:
        sizes = (f"{shown(name)} ({counted(len(table), 'row')})" for name, table in self.tables.items())
        yield "Related tables: " + ", ".join(sizes)
        gaps = [
            f"{count:,} in {shown(link)}" + (f" of {shown(table)}" if table != ROWS else "")
            for (table, link), count in self.unmatched.items()
        ]
        if gaps:
            yield "Keys that match no parent: " + ", ".join(gaps)

    def _held(self, table: RelatedRows, link: str, moment: float) -> NDArray[np.bool_]:
        assert table.times is not None
        codes = table.links[link][table.times < moment]
        return np.bincount(codes + 1, minlength=len(self.values[table.schema.links[link]]) + 1)[1:] > 0
