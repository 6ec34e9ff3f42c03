"""Some rows of a prepared graph as an ordinary table, on the driver or on a worker."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.data.kinds import of_labelled_kind
from dist_cs.data.split_rule import SplitRule
from dist_cs.data.table import Table
from dist_cs.engine.group import Group, PerWorker
from dist_cs.engine.worker import PartitionWorker
from dist_cs.errors import InputError
from dist_cs.read.dates import DAY
from dist_cs.read.edge_sets import Roles
from dist_cs.read.names import match
from dist_cs.read.options import ReadOptions, Schema
from dist_cs.read.raw_table import RawTable
from dist_cs.read.review import Review, ReviewReader, review_columns
from dist_cs.read.timeline import Timeline, Verdicts
from dist_cs.shards.folder import FEATURE, POSITION, ROLES, TIME, VALUE, Prepared, prefixed
from dist_cs.shards.labels import Labelling
from dist_cs.shards.moments import Earlier
from dist_cs.shards.scanning import Scanner
from dist_cs.store.location import Place

Array = NDArray[Any]


def roles_of_rows(prepared: Prepared, rows: pa.Table) -> Roles:
    """Return the roles that fetched rows play in the edges. Folders of format 2 do not say."""
    if ROLES not in rows.column_names:
        return {}
    names = [f"{name} {end}".strip() for name in prepared.edges.types or [""] for end in ("source", "target")]
    return {name: rows[ROLES].to_numpy() >> bit & 1 > 0 for bit, name in enumerate(names)}


@dataclass(frozen=True, eq=False)
class RowMaker:
    """Turns rows as `Prepared.rows_of` returns them into a table. It is small, but for labels that files have given."""

    prepared: Prepared
    schema: Schema
    labelling: Labelling
    content: str  # the digest of the folder's rows and edges
    split: str | None  # the name of its column
    exclude: pa.Table | None  # the ids, read once
    line: Timeline | None  # of all the data, with neither times nor verdicts
    moment: float | None = None  # from which on nothing is known
    rule: SplitRule | None = None  # of a fit whose split is in force
    hides_labels: bool = False  # as `Table.without_labels` does

    @property
    def kinds(self) -> tuple[str, ...]:
        """The files of a block that `table` needs beside the ids."""
        return self.labelling.kinds

    @property
    def now(self) -> float:
        return self.moment if self.moment is not None else self.line.now if self.line else np.inf

    def within(self, low: int, high: int) -> Self:
        """Return this for the rows of one worker, which are at the positions from `low` up to `high`."""
        return replace(self, labelling=self.labelling.within(low, high))

    def per_worker(self, group: Group) -> PerWorker:
        return PerWorker(self.within(*pair) for pair in pairwise(group.bounds))

    def tables(self, worker: PartitionWorker, *kinds: str) -> Iterator[tuple[Array, Table]]:
        """Yield a worker's rows in runs: their places in its tables, and a table with these `kinds` of file too."""
        blocks = range(worker.blocks[0].number, worker.blocks[-1].number + 1)
        for run in self.prepared.runs(blocks):
            rows = self.prepared.rows_of(run, (*self.kinds, *kinds))
            yield rows[POSITION].to_numpy() - self.prepared.starts[blocks.start], self.table(rows)

    def table(self, rows: pa.Table) -> Table:
        """Return the rows with their labels as of the moment, less the columns that this fit leaves out."""
        features, schema = prefixed(rows, FEATURE), self.schema
        names = features.column_names
        dropped = [found for name in schema.drop if (found := match(name, names))]
        annotations = [match(name, names) for name in (schema.label, schema.label_time, self.split) if name]
        kept = [name for name in names if name not in (*dropped, *annotations)]
        labels, split, verdicts = self.labelling.of(rows)
        line = self.line and replace(self.line, verdicts=verdicts)
        if line is not None and self.prepared.timed:
            times = rows[TIME].to_numpy()
            if verdicts is None and line.delay is not None and self.labelling.has_labels:
                verdicts = Verdicts.after_delay(times, labels, line.delay)
            line = replace(line, times=times, verdicts=verdicts)
        roles = roles_of_rows(self.prepared, rows) if schema.other_roles else None
        table = Table(
            ids=rows["id"].combine_chunks(),
            features=features.select(kept),
            labels=labels,
            split=split,
            schema=schema,
            dates=tuple(name for name in self.prepared.schema.dates if name in kept),
            dropped=(*self.prepared.dropped, *dropped),
            aside={name: features[name] for name in dropped},
            numbered=self.prepared.numbered,
            timeline=line,
            other_kind=None if roles is None else ~of_labelled_kind(roles, schema.other_roles, len(rows)),
            unheld=self.content,
        )
        table = table if line is None else table.labelled_at(self.moment)
        table = table if self.rule is None else replace(table, split=self.rule.subsets_of(table))
        return table.without_labels() if self.hides_labels else table

    def exist(self, rows: pa.Table) -> NDArray[np.bool_]:
        """Mark the rows that are there by the moment."""
        if self.prepared.timed:
            return np.asarray(rows[TIME].to_numpy() < self.now)
        return self.prepared.holds(rows[POSITION].to_numpy())

    def ranked(self, rows: pa.Table) -> NDArray[np.bool_]:
        """Mark the rows that are there, and not before --from."""
        start = None if self.line is None else self.line.start
        return self.exist(rows) if start is None else self.exist(rows) & (rows[TIME].to_numpy() >= start)

    def at(self, moment: float | None, scanner: Scanner) -> Self:
        """Return this at an earlier moment, or else at the end of the data."""
        then, line = replace(self, moment=moment), self.line
        if line is None or self.prepared.time is None:
            return then
        if moment is None and not (line.on_edges and line.horizon is not None):
            return then
        judged = self.labelling.judged_before(then.now)
        if self.labelling.texts is not None and line.on_edges:
            judged = np.concatenate(
                replace(scanner, prepared=self.prepared.whole).each_run(_labelled_in_run, self.labelling)
            )
        prepared = Earlier.of(scanner, then.now, judged)
        if line.on_edges and not prepared.edges.count:
            raise InputError(f"No edge is from before {line.clock.words(then.now)}. Give a later --as-of.")
        return replace(then, prepared=prepared)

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
        review = replace(review, earlier=lists.earlier, earlier_count=lists.earlier_count)
        return review if lists.allowed is None else review.narrowed(lists.allowed)


def _labelled_in_run(prepared: Prepared, blocks: range, labelling: Labelling) -> Array:
    rows = prepared.rows_of(blocks, labelling.kinds)
    return np.asarray(rows[POSITION].to_numpy()[labelling.of(rows)[0] >= 0])
