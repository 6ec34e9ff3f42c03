"""Some rows of a prepared graph as an ordinary table, on the driver or on a worker."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.data.kinds import of_labelled_kind
from dist_cs.data.table import Table
from dist_cs.read.dates import DAY
from dist_cs.read.edge_sets import Roles
from dist_cs.read.names import match
from dist_cs.read.options import ReadOptions, Schema
from dist_cs.read.raw_table import RawTable
from dist_cs.read.review import Review, ReviewReader, review_columns
from dist_cs.read.timeline import Timeline, Verdicts
from dist_cs.shards.folder import FEATURE, ROLES, TIME, VALUE, Prepared, prefixed
from dist_cs.store.location import Place

Array = NDArray[Any]


def fetch(prepared: Prepared, positions: Array) -> pa.Table:
    """Return all that the folder holds of the rows at these positions, but for their arcs."""
    return joined(*(prepared.at(kind, positions) for kind in ("ids", "features", "values")))


def joined(ids: pa.Table, features: pa.Table, values: pa.Table) -> pa.Table:
    for prefix, table in ((FEATURE, features), (VALUE, values)):
        for name, column in zip(table.column_names, table.columns, strict=True):
            ids = ids.append_column(prefix + name, column)
    return ids


def roles_of_rows(prepared: Prepared, rows: pa.Table) -> Roles:
    """Return the roles that fetched rows play in the edges. Folders of format 2 do not say."""
    if ROLES not in rows.column_names:
        return {}
    names = [f"{name} {end}".strip() for name in prepared.edges.types or [""] for end in ("source", "target")]
    return {name: rows[ROLES].to_numpy() >> bit & 1 > 0 for bit, name in enumerate(names)}


def places_among(positions: Array, wanted: Array) -> Array:
    """Return the place of each wanted position among distinct `positions`, or their number if it is not there."""
    return np.asarray(
        pc.index_in(pa.array(wanted, pa.int64()), pa.array(positions, pa.int64())).fill_null(len(positions))
    )


@dataclass(frozen=True, eq=False)
class Dating:
    """The timeline of the whole graph. It has no row's time, and its verdicts are by position."""

    line: Timeline

    def without_verdicts(self) -> "Dating":
        return Dating(replace(self.line, verdicts=None))

    def at(self, positions: Array, times: Array | None) -> Timeline:
        """Return the timeline of the rows at these positions."""
        verdicts = self.line.verdicts
        if verdicts is not None:
            rows = places_among(positions, verdicts.rows)
            theirs = rows < len(positions)
            verdicts = Verdicts.of(rows[theirs], verdicts.times[theirs], verdicts.codes[theirs])
        return replace(self.line, times=times, verdicts=verdicts)


@dataclass(frozen=True, eq=False)
class RowMaker:
    """Turns rows as `fetch` returns them into a table."""

    prepared: Prepared
    schema: Schema
    split: str | None  # the name of its column
    exclude: pa.Table | None  # the ids, read once
    line: Timeline | None  # with neither times nor verdicts

    def table(self, rows: pa.Table, labels: NDArray[np.int8]) -> Table:
        """Return the rows, less the columns that this fit leaves out. They have no split, and no labels' times."""
        features, schema = prefixed(rows, FEATURE), self.schema
        names = features.column_names
        dropped = [found for name in schema.drop if (found := match(name, names))]
        annotations = [match(name, names) for name in (schema.label, schema.label_time, self.split) if name]
        kept = [name for name in names if name not in (*dropped, *annotations)]
        line = self.line
        if line is not None and self.prepared.timed:
            line = replace(line, times=rows[TIME].to_numpy())
            if line.innocent_by_default:
                labels = np.where((labels < 0) & line.mature(line.now), np.int8(0), labels)
        return Table(
            ids=rows["id"].combine_chunks(),
            features=features.select(kept),
            labels=labels,
            dates=tuple(name for name in self.prepared.schema.dates if name in kept),
            dropped=(*self.prepared.dropped, *dropped),
            aside={name: features[name] for name in dropped},
            timeline=line,
        )

    def review(self, rows: pa.Table, since: Place | None, saved: Schema | None, warnings: list[str]) -> Review:
        """Return what the options of the queue say of these rows. Faults are refused unless `saved`."""
        schema = self.schema
        columns: dict[str, pa.ChunkedArray] = {}
        if review_columns(schema):
            for table in (prefixed(rows, FEATURE), prefixed(rows, VALUE)):
                columns |= dict(zip(table.column_names, table.columns, strict=True))
            for name in columns.keys() & self.prepared.schema.dates:
                seconds = pc.round(pc.multiply(columns[name], float(DAY))).cast(pa.int64())
                columns[name] = seconds.cast(pa.timestamp("s", schema.zone_of(name)))
            if self.line is not None and self.prepared.timed:
                columns[schema.time or ""] = pa.chunked_array([self.line.clock.column(rows[TIME].to_numpy())])
            columns.setdefault(schema.id or "id", rows["id"])
        raw = RawTable(str(self.prepared.folder), columns, range(len(rows)))
        reader = ReviewReader(raw, rows["id"].combine_chunks(), schema, saved, warnings)
        review = reader.read(ReadOptions(), numbered=False)
        if schema.other_roles and not schema.only:
            review = review.narrowed(
                of_labelled_kind(roles_of_rows(self.prepared, rows), schema.other_roles, len(rows))
            )
        if self.exclude is None and since is None:
            return review
        # Most of the listed ids are those of other rows, which is nothing to warn of.
        listed = replace(reader, schema=replace(schema, only=(), keep=(), by=()), warnings=[])
        lists = listed.read(ReadOptions(exclude=self.exclude, since=since), numbered=False)
        allowed = [one for one in (review.allowed, lists.allowed) if one is not None]
        lists = replace(lists, kept=review.kept, segments=review.segments)
        return replace(lists, allowed=np.logical_and.reduce(allowed) if allowed else None)
