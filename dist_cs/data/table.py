"""Checked rows: the user's ids, their features, and what is known of their labels."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_cs.data.ordering import in_order_of_time
from dist_cs.errors import InputError, warn
from dist_cs.messages import counted, listed, shown
from dist_cs.read import subsets
from dist_cs.read.clock import Times
from dist_cs.read.columns import is_text, no_columns
from dist_cs.read.job_file import with_job
from dist_cs.read.links import link_names
from dist_cs.read.names import fold
from dist_cs.read.nodes import Fitted, NodeReader
from dist_cs.read.options import Classes, ReadOptions, Schema, Source, takes_options
from dist_cs.read.review import Review
from dist_cs.read.timeline import Timeline, Verdicts
from dist_cs.read.timing import late_labels


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Table:
    """Checked rows, one for each item, in input order. Make one with `Table.read`."""

    ids: pa.Array
    features: pa.Table  # numeric or string columns, null or NaN for a gap; there may be none
    labels: NDArray[np.int8]  # 1 costly, 0 other, -1 unlabelled
    split: NDArray[np.int8] | None = None  # the codes of dist_cs.read.subsets
    classes: Classes | None = None
    schema: Schema = field(default_factory=Schema)
    dates: tuple[str, ...] = ()  # the features that were dates, and are now days since 1970
    dropped: tuple[str, ...] = ()
    aside: dict[str, pa.ChunkedArray] = field(default_factory=dict)  # dropped columns that the decisions still read
    review: Review = field(default_factory=Review)
    numbered: bool = False  # the file had no ids, so they are row numbers
    warnings: tuple[str, ...] = ()
    timeline: Timeline | None = None
    reviewed: NDArray[np.bool_] | None = None  # rows with a dated verdict, which may not be in `labels` yet
    other_kind: NDArray[np.bool_] | None = None  # nodes of a kind that has no labels. They stand in for no class.
    no_test: bool = False  # a fit that makes its own split holds out no test rows
    earlier_subsets: NDArray[np.int8] | None = None  # in a fit that this one will be compared with
    unheld: str = ""  # a digest of the whole prepared graph, if these are only some of its rows

    def __len__(self) -> int:
        return len(self.ids)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Arrow forgets the length of a table with no columns as it is pickled, as it is on its way to a task."""
        vars(self).update(state)
        if not self.features.num_columns:
            vars(self)["features"] = no_columns(len(self))

    def __repr__(self) -> str:
        return f"Table({len(self):,} rows, {self.features.num_columns:,} features)"

    @classmethod
    @takes_options(graph=False)
    def read(cls, path: Source, *, like: Fitted | None = None, **options: Any) -> Table:
        """Read and check a table.

        Args:
            path: A path, a URI, a dict of columns, or a pandas, Polars or Arrow table. So may any other file be,
                or a database's table: `{"source": "bank.sqlite", "table": "payments"}`. This one may be a job file.
            like: A fitted model. Options that are left out are then its own, and the labels may be absent.

        Example:
            >>> table = Table.read({"id": ["a", "b", "c"], "amount": [5, 9, 700], "y": [0, None, 1]}, label="y")
            >>> table.features.column_names, table.labels.tolist()
            (['amount'], [0, -1, 1])
        """
        path, _, options = with_job(path, None, options, graph=False)
        reader = NodeReader.of(like, options, graph=False)
        fields = reader.fields(reader.open(path, "the table"))
        table = Table(**fields, **reader.timing(fields["labels"]), warnings=tuple(reader.warnings))
        return table.check_trusted(options.get("trust")).at_its_moment(reader.read_options)._warned()

    @property
    def times(self) -> Times:
        """Each row's time, for rows that are timed."""
        if self.timeline is None or self.timeline.times is None:
            raise InputError("These rows have no times. Name their column with --time.")
        return self.timeline.times

    @property
    def timed(self) -> bool:
        """Whether each row has a time of its own."""
        return self.timeline is not None and self.timeline.times is not None

    @property
    def dated(self) -> bool:
        """Whether each row has a time that is a date, and so has an hour and a weekday."""
        return self.timeline is not None and self.timed and self.timeline.clock.dated

    @property
    def looks_ahead(self) -> bool:
        """Whether the question is which nodes will be confirmed within a horizon."""
        return self.timeline is not None and self.timeline.on_edges and self.timeline.horizon is not None

    @property
    def now(self) -> float:
        """The moment before which all of this was known."""
        return np.inf if self.timeline is None else self.timeline.now

    @property
    def verdicts(self) -> Verdicts | None:
        """The labels with the times at which they became known, if they have any."""
        return None if self.timeline is None else self.timeline.known

    @property
    def event_times(self) -> Times | None:
        """The times of the rows, or else of the edges, if either have any."""
        return self.times if self.timed else None

    @property
    def time_name(self) -> str:
        """The column that --time names."""
        return self.schema.time_name

    @property
    def trusts_times(self) -> bool:
        return any(map(self.schema.trusts, [*self.schema.time_columns, self.time_name]))

    @cached_property
    def order(self) -> NDArray[np.intp]:
        """Timed rows in order of time. Ids settle ties, or else cells, so the order of the file does not count."""
        return in_order_of_time(self.times, self._contents() if self.numbered else [self.ids])

    def _contents(self) -> list[pa.Array | pa.ChunkedArray]:
        return [*self.features.columns, pa.array(self.labels)]

    @property
    def has_verdict(self) -> NDArray[np.bool_]:
        """Which rows somebody has decided on, even if the verdict does not yet count as an input."""
        return self.labels >= 0 if self.reviewed is None else (self.labels >= 0) | self.reviewed

    @property
    def askable(self) -> NDArray[np.bool_]:
        """Which rows could ever get a label."""
        return np.ones(len(self), bool) if self.other_kind is None else ~self.other_kind

    def as_given(self) -> Self:
        """Return these rows, with their history, links and labels taken as they are, whatever a model's fit had."""
        names = [*self.schema.time_columns, *link_names(self.schema.link), self.schema.label or "label"]
        names += [self.time_name, *self.schema.related] if self.schema.related else []
        return replace(self, schema=self.schema.updated(trust=names))

    def check_trusted(self, given: Any) -> Self:
        """Refuse a name that --trust was given, if it means nothing here."""
        for name in Schema().updated(trust=given).trust:
            if fold(name) not in map(fold, self._trustable()) and not re.fullmatch(r"column\d+", name):
                raise InputError(
                    f"--trust {shown(name)} names no column, link or type of edge. There are "
                    f"{listed(list(dict.fromkeys(self._trustable())), 12)}."
                )
        return self

    def _trustable(self) -> list[str]:
        schema = self.schema
        names = [*self.features.column_names, *self.dropped, *schema.time_columns, schema.label_time]
        return [*filter(None, names), schema.id or "id", schema.label or "label"]

    def label_counts(self) -> tuple[float, int, int]:
        """Count the timed rows whose delay has passed, and the cleared rows and the cases that are known by now."""
        assert self.timeline is not None
        given = self.timeline.verdicts
        labels = self.labels if given is None else given.before(self.now).latest(len(self))[0]
        _, cleared, cases = np.bincount(labels + 1, minlength=3).tolist()
        return float(self.timeline.mature(self.now).sum()), cleared, cases

    def as_of(self, moment: Any) -> Self:
        """Return what was known before a moment: the earlier rows and edges, and the labels that had arrived.

        The moment is a date or, where the times are numbers, a number. Nothing later leaves a trace in the result.
        """
        if self.timeline is None:
            raise InputError("as_of needs times. Name their column with time= as the data is read.")
        if not isinstance(moment, float):  # a float is in the timeline's own unit already
            moment = self.timeline.clock.moment(moment, "--as-of", self.schema)
        return self.before(moment)

    def before(self, moment: float) -> Self:
        """Do what `as_of` does, for a moment in the timeline's own unit."""
        assert self.timeline is not None
        line = self.timeline.before(moment)
        then = replace(self, labels=self.labels_as_of(moment), timeline=line, reviewed=line.reviewed(len(self)))
        return then._cut().among(self.exists(moment))

    def labels_as_of(self, moment: float) -> NDArray[np.int8]:
        """Return each row's latest label from before a moment. A label with no date counts as always known."""
        known = None if self.timeline is None else self.timeline.before(moment).known
        if known is None:
            return self.labels
        labels, _ = known.latest(len(self))
        if self.looks_ahead:
            labels[labels == 0] = -1  # any node may yet be confirmed
        return labels

    def exists(self, moment: float) -> NDArray[np.bool_]:
        """Return which rows there were before a moment."""
        return self.times < moment if self.timed else np.ones(len(self), bool)

    def among(self, kept: NDArray[np.bool_]) -> Self:
        """Return the kept rows alone."""
        if kept.all():
            return self
        return replace(
            self,
            ids=self.ids.filter(kept),
            features=self.features.filter(kept) if self.features.num_columns else no_columns(int(kept.sum())),
            labels=self.labels[kept],
            split=None if self.split is None else self.split[kept],
            aside={name: column.filter(kept) for name, column in self.aside.items()},
            earlier_subsets=None if self.earlier_subsets is None else self.earlier_subsets[kept],
            review=self.review.among(kept),
            reviewed=None if self.reviewed is None else self.reviewed[kept],
            other_kind=None if self.other_kind is None else self.other_kind[kept],
            timeline=self.timeline and self.timeline.among(kept),
        )

    def reordered(self, order: NDArray[np.intp]) -> Self:
        """Return what a fit reads of these rows, in another order."""
        return replace(
            self,
            ids=self.ids.take(order),
            features=self.features.take(order) if self.features.num_columns else self.features,
            labels=self.labels[order],
            split=None if self.split is None else self.split[order],
            timeline=self.timeline and self.timeline.reordered(order),
            aside={},
            earlier_subsets=None,
            review=Review(),
            reviewed=None,
            other_kind=None,
        )

    def _cut(self) -> Self:
        """Return this without the edges from `now` on."""
        return self

    def at_its_moment(self, read_options: ReadOptions) -> Self:
        """Apply time to all that was read: --as-of, or else the end of the data."""
        line, as_of = self.timeline, read_options.as_of
        if line is None:
            return self
        if as_of is not None:
            table = self.as_of(line.clock.moment(as_of, "--as-of", self.schema))
        elif line.on_edges and line.horizon is not None:
            table = self.as_of(line.now)
        elif line.on_edges:
            table = replace(self, labels=self.labels_as_of(line.now), timeline=line.before(line.now))
        else:
            table = replace(self, labels=line.final_labels(self.labels, self.split))
        assert table.timeline is not None
        if not len(table):
            raise InputError(f"Nothing in the data is from before --as-of {as_of}. Give a later one.")
        if line.start is not None and not (table.times >= line.start).any():
            last = line.clock.words(table.times.max())
            raise InputError(f"No row is from --from {read_options.from_} on: the last is of {last}.")
        if as_of is not None:
            return table
        reviewed = line.reviewed(len(self))
        if reviewed is not None and len(table) < len(self):
            reviewed = reviewed[self.exists(line.now)]
        return replace(table, reviewed=reviewed, warnings=(*table.warnings, *late_labels(line, table.timeline)))

    def describe(self) -> str:
        """Say what was understood, in a few lines."""
        lines = [self._size(), self._features()]
        if self.timeline is not None:
            lines += self.timeline.describe()
        if self.dropped:
            lines.append(f"Dropped: {listed(self.dropped, 8)}")
        lines += [self._labels_line(*np.bincount(self.labels + 1, minlength=3)), *self._split_lines()]
        if self.review.allowed is not None:
            only = [option for option in self.schema.only if option]
            lines.append(f"May be queued: {counted(np.count_nonzero(self.review.allowed), 'row')}")
            lines[-1] += f" (only {listed(only)})" if only else ""
            lines[-1] += " (only those of the labelled kind)" if self.schema.other_roles and not only else ""
        return "\n".join(lines)

    def _labels_line(self, unlabelled: int, other: int, costly: int) -> str:
        if not other + costly:
            return "Labels: none"
        if costly and self.schema.positives_only:
            return f"Labels: {costly:,} confirmed cases, {other:,} cleared, {unlabelled:,} unknown"
        names = self.classes or (0, 1)
        return (
            f"Labels: {costly:,} costly ({shown(names[1])}, {costly / (other + costly):.1%} of the labelled), "
            f"{other:,} other ({shown(names[0])}), {unlabelled:,} unlabelled"
        )

    def _split_lines(self) -> list[str]:
        if self.split is None or not self.split.any():
            return []
        sizes = np.bincount(self.split, minlength=len(subsets.NAMES))
        return ["Split: " + ", ".join(f"{n:,} {name}" for name, n in zip(subsets.NAMES, sizes, strict=True) if name)]

    def _size(self) -> str:
        if self.numbered:
            return f'Rows: {len(self):,}, numbered from 0 because no column is named "id" (--id names another)'
        return f"Rows: {len(self):,}"

    def _features(self) -> str:
        columns = dict(zip(self.features.column_names, self.features.columns, strict=True))
        categories = [name for name, column in columns.items() if is_text(column)]
        numbers = len(columns) - len(categories) - len(self.dates)
        kinds = [f"{numbers:,} numeric"] if numbers else []
        for kind, names in (("categorical", categories), ("dates", self.dates)):
            if names:
                kinds.append(f"{kind}: {listed(names)}")
        if gaps := [name for name, column in columns.items() if column.null_count]:
            kinds.append(f"gaps in {counted(len(gaps), 'column')}")
        return f"Features: {len(columns):,} ({'; '.join(kinds)})" if columns else "Features: none"

    def _warned(self) -> Self:
        for message in self.warnings:
            warn(message)
        return self
