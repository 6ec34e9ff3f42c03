"""Checked rows: the user's ids, their features, and what is known of their labels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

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

if TYPE_CHECKING:
    from dist_cs.data.split_rule import SplitRule
    from dist_cs.data.task import Task


class Dataset:
    """Rows that no process holds whole. An estimator is given their `sample`, and reaches the rest through it."""

    sample: Table


def held(rows: Any) -> Any:
    """Return the rows that this process works with: the sample of a dataset, and anything else as it is."""
    return rows.sample if isinstance(rows, Dataset) else rows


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
    # These are set if the rows are a sample of a prepared folder.
    unheld: str = ""  # a digest of all its rows and edges
    unheld_labels: str = ""  # and of all its labels, unless every labelled row is here
    stands_for: NDArray[np.float64] | None = None  # how many of its rows each stands for, which may be none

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
    def task(self) -> Task:
        """What is to be predicted of these rows."""
        from dist_cs.data.task import Task  # which builds on this module

        return Task.of(self.schema, timed=self.timed, looks_ahead=self.looks_ahead)

    @property
    def line(self) -> Timeline:
        """The timeline, where there must be one."""
        if self.timeline is None:
            raise InputError("--as-of needs times. Name their column with --time.")
        return self.timeline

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
        return self.timed and self.line.clock.dated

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
    def timed_things(self) -> str:
        """What gives times to rows that have none, in words."""
        return "related tables" if self.schema.related and self.schema.time is None else "edges"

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

    def weights_of(self, rows: NDArray[Any] | slice = slice(None)) -> NDArray[np.float64] | None:
        """Return how many rows each of these stands for, or None if each stands for itself alone."""
        return None if self.stands_for is None or (self.stands_for[rows] == 1).all() else self.stands_for[rows]

    def count(self, rows: NDArray[np.bool_]) -> int:
        """Count the rows that the marked ones stand for."""
        return int(np.count_nonzero(rows)) if self.stands_for is None else round(self.stands_for[rows].sum())

    def with_split(self, split: NDArray[np.int8] | None, rule: SplitRule | None) -> Self:
        """Return these rows under the split of a fit. Its rule is for the rows that a sample leaves out."""
        return replace(self, split=split)

    def without_labels(self) -> Self:
        """Return these rows with none of them known. Their verdicts stay in the timeline, as inputs."""
        return replace(self, labels=np.full(len(self), -1, np.int8), reviewed=None)

    def including(self, ids: Sequence[Any]) -> Self:
        """Return these rows with those of some ids too, if they are a sample that lacks them."""
        return self

    def places(self) -> NDArray[np.intp]:
        """Return the place of each of these rows among all that they stand for, in input order."""
        return np.arange(len(self))

    def held_as(self, other: Table) -> Self:
        """Return these rows or, if they are a sample, the same ones as another sample of their folder."""
        return self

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

    def label_counts(self) -> tuple[int, int, int]:
        """Count the timed rows whose delay has passed, and the cleared rows and the cases that are known by now."""
        given = self.line.verdicts
        labels = self.labels if given is None else given.before(self.now).latest(len(self))[0]
        return self.count(self.line.mature(self.now)), self.count(labels == 0), self.count(labels == 1)

    def as_of(self, moment: Any) -> Self:
        """Return what was known before a moment: the earlier rows and edges, and the labels that had arrived.

        The moment is a date or, where the times are numbers, a number. Nothing later leaves a trace in the result.
        """
        return self.before(self._moment(moment))

    def _moment(self, given: Any) -> float:
        """A float is in the timeline's own unit already."""
        line = self.line
        return given if isinstance(given, float) else line.clock.moment(given, "--as-of", self.schema)

    def before(self, moment: float) -> Self:
        """Do what `as_of` does, for a moment in the timeline's own unit."""
        return self.labelled_at(moment)._cut().among(self.exists(moment))

    def labelled_at(self, moment: float | None) -> Self:
        """Return all these rows, with the labels that were known before a moment, or else by the end of the data."""
        line = self.line
        if moment is None and not line.on_edges:
            return replace(self, labels=line.final_labels(self.labels, self.split), reviewed=line.reviewed(len(self)))
        then = line.before(line.now if moment is None else moment)
        reviewed = (line if moment is None else then).reviewed(len(self))
        return replace(self, labels=self.labels_as_of(then.now), timeline=then, reviewed=reviewed)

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
            stands_for=None if self.stands_for is None else self.stands_for[kept],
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
            stands_for=None if self.stands_for is None else self.stands_for[order],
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
        moment = None if as_of is None else line.clock.moment(as_of, "--as-of", self.schema)
        table = self.labelled_at(moment)
        if moment is not None or self.looks_ahead:
            table = table._cut().among(self.exists(table.now))
        if not len(table):
            raise InputError(f"Nothing in the data is from before --as-of {as_of}. Give a later one.")
        table.check_start(read_options)
        if as_of is not None:
            return table
        return replace(table, warnings=(*table.warnings, *late_labels(line, table.line, bool(self.schema.related))))

    def check_start(self, read_options: ReadOptions) -> None:
        """Refuse a --from that leaves no row to rank."""
        line = self.timeline
        if line is not None and line.start is not None and not (self.times >= line.start).any():
            raise InputError(
                f"No row is from --from {read_options.from_} on: the last is of {line.clock.words(self.times.max())}."
            )

    def describe(self) -> str:
        """Say what was understood, in a few lines."""
        lines = [self._size(), self._features()]
        if self.timeline is not None:
            lines += self.timeline.describe(self.timed_things)
        if self.dropped:
            lines.append(f"Dropped: {listed(self.dropped, 8)}")
        labels, sizes = self.counts()
        lines.append(self._labels_line(*labels.tolist()))
        if sizes[1:].any():
            named = zip(subsets.NAMES, sizes, strict=True)
            lines.append("Split: " + ", ".join(f"{size:,} {name}" for name, size in named if name))
        if self.review.allowed is not None:
            only = [option for option in self.schema.only if option]
            lines.append(f"May be queued: {counted(self.count(self.review.allowed), 'row')}")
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

    def counts(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Count the unlabelled, the other and the costly rows, and those of each subset."""
        split = np.empty(0, np.int8) if self.split is None else self.split
        return np.bincount(self.labels + 1, minlength=3), np.bincount(split, minlength=len(subsets.NAMES))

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
