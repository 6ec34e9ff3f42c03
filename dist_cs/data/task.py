"""What is predicted: the class of rows, the class of timed rows, or the nodes that are confirmed within a horizon.

A task turns data into the examples of a fit. Where time counts those are the past alone, so no model can see its test
period.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, TypeVar, cast

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.data.checks import split_warnings
from dist_cs.data.digests import timed_hashes
from dist_cs.data.graph import Graph
from dist_cs.data.leaks import Leak, judge, leaks_in, leaks_in_edges
from dist_cs.data.moments import MOST_MOMENTS, Moment, earlier_moments, moment_of, outcomes_after
from dist_cs.data.ordering import in_order_of_time
from dist_cs.data.periods import labels_to_learn, split_by_time, validation_start
from dist_cs.data.related_leaks import leaks_in_children, leaks_in_parents
from dist_cs.data.spellings import spelling_warnings
from dist_cs.data.split_rule import SplitRule
from dist_cs.data.splits import resolve_split
from dist_cs.data.table import Table
from dist_cs.data.unconfirmed import completed_split, thinned, with_pseudo_negatives
from dist_cs.errors import InputError
from dist_cs.read.clock import Times
from dist_cs.read.hashing import Hashes, scrambled, text_hashes
from dist_cs.read.options import Schema
from dist_cs.read.review import Review
from dist_cs.read.subsets import LATER, NONE, TEST, TRAIN, VALID

Rows = TypeVar("Rows", bound=Table)
Codes = NDArray[np.int8]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class TrainingSet(Generic[Rows]):
    rows: Rows  # all that the fit looks at
    subsets: Codes  # of those rows
    split: Codes  # of the rows that were given, which without time are the same
    warnings: list[str]
    until: float | None = None  # where the split is by time: the fit learns nothing from this moment on
    rule: SplitRule | None = None  # for the rows that these are a sample of, if some of those could have trained

    # Under a horizon, the rows are the graph at several earlier moments.
    moments: Times | None = None  # each row's
    test: Moment | None = None

    # Under --positives-only, the unconfirmed among the rows have the other class's label.
    kept: float = 1.0  # the share of those that train or validate, of all that could

    def in_order(self) -> TrainingSet[Rows]:
        """Put timed rows and edges in order of time, so that the order of their files leaves no trace in a fit."""
        if self.moments is not None:
            order = in_order_of_time(self.moments, [self.rows.ids])
            return replace(
                self, rows=self.rows.reordered(order), subsets=self.subsets[order], moments=self.moments[order]
            )
        if not self.rows.timed or (np.diff(order := self.rows.order) > 0).all():
            return self
        return replace(self, rows=self.rows.reordered(order), subsets=self.subsets[order])


def training_set_of(table: Rows, seed: int, *, refuse_leaks: bool = True) -> TrainingSet[Rows]:
    """Split a table or a graph, or refuse one that cannot be split, or whose inputs give the label away."""
    task = table.task
    task.check(table)
    if table.no_test and table.split is not None:
        raise InputError("--no-test is about the split that dist-cs makes, but a split was given. Leave out one.")
    training = task.examples_of_confirmed(table, seed) if task.positives_only else task.examples(table, seed)
    warnings = judge(task.leaks(table, training), table.schema.trust, refuse=refuse_leaks)
    warnings += spelling_warnings(table.with_link_values()) if isinstance(table, Graph) else []
    return replace(training, warnings=warnings + training.warnings)


@dataclass(frozen=True)
class Task(ABC):
    """The question that a model answers. Data has it as `task`, and a fitted model as `task_`."""

    positives_only: bool
    """Whether the labels only list confirmed cases, so that a row with none may be of either class."""

    by_time: ClassVar[bool] = True
    """Whether a fit learns from the past and is tested on what follows. Labels are then inputs by their dates."""

    @staticmethod
    def of(schema: Schema, *, timed: bool, looks_ahead: bool) -> Task:
        if timed:
            return TimedTask(schema.positives_only, schema.label_delay, schema.unlabelled)
        return HorizonTask(schema.positives_only, schema.horizon) if looks_ahead else StaticTask(schema.positives_only)

    @property
    @abstractmethod
    def queues_trained_rows(self) -> bool:
        """Whether the scores of the rows that trained are used. They must come from models that did not see them."""

    @abstractmethod
    def check(self, table: Table) -> None:
        """Refuse data whose labels do not fit the question."""

    @abstractmethod
    def examples(self, table: Rows, seed: int) -> TrainingSet[Rows]:
        """Return what a fit learns from, given labels of both classes."""

    @abstractmethod
    def hashes(self, table: Table, rows: np.ndarray) -> Hashes:
        """Return the hashes by which some examples are drawn into samples. The order of a timed file does not count."""

    @abstractmethod
    def passed_over(self, table: Table, split: Codes, *, tests_apart: bool) -> Mask:
        """Mark the rows that a list of confirmed cases could have held. A row that is new has not had that chance."""

    def examples_of_confirmed(self, table: Rows, seed: int) -> TrainingSet[Rows]:
        """Return the examples of a list of cases, with a sample of the unconfirmed rows as the other class."""
        plain = replace(table, schema=replace(table.schema, positives_only=False))
        training = self._thinned(self.examples(self._with_pseudo_negatives(plain, seed), seed), table, seed)
        rows, kept = training.rows, training.kept
        if rows.stands_for is not None:
            others, cases = (rows.stands_for[rows.labels == label].mean() for label in (0, 1))
            kept *= float(cases / others)
        return replace(training, kept=kept, rule=training.rule and replace(training.rule, learns=False))

    def leaks(self, table: Table, training: TrainingSet[Any]) -> Iterator[Leak]:
        """Yield the inputs that give the label away."""
        rows, subsets = training.rows, training.subsets
        yield from _column_leaks(rows, subsets, rows.times if rows.timed else None)
        if isinstance(rows, Graph):
            seen = np.where(np.isin(subsets, (TRAIN, VALID)), rows.labels, np.int8(-1))
            yield from leaks_in_edges(rows, seen)
            yield from leaks_in_children(rows, seen)

    def usual_rows(self, table: Table, training: TrainingSet[Any]) -> Table:
        """Return the rows of a fit with which later ones are compared."""
        return cast(Table, training.rows)

    def has_outcome(self, table: Table) -> Mask:
        """Mark the rows by which a model can be judged."""
        return np.asarray((table.labels >= 0) | self.positives_only)

    def _with_pseudo_negatives(self, table: Rows, seed: int) -> Rows:
        return table

    def _thinned(self, training: TrainingSet[Rows], table: Rows, seed: int) -> TrainingSet[Rows]:
        subsets, kept = thinned(training.rows.labels, training.subsets, seed)
        return replace(training, subsets=subsets, kept=kept)


@dataclass(frozen=True)
class StaticTask(Task):
    """Which rows are costly? Each has one label for all time, though the edges may have times."""

    by_time = False
    queues_trained_rows = True

    def check(self, table: Table) -> None:
        if (line := table.timeline) is not None and line.on_edges and line.verdicts is not None:
            raise InputError(
                f"The {table.timed_things} and the labels are dated, but without --horizon a case would be scored on "
                "all that it did, even after it was caught, which gives it away. Give --horizon, such as 30d, to ask "
                "which nodes will be confirmed next."
            )

    def examples(self, table: Rows, seed: int) -> TrainingSet[Rows]:
        split = resolve_split(table, seed)
        warnings = split_warnings(table, split)
        if table.timeline is not None and table.timeline.on_edges:
            if table.split is None:
                warnings.append(
                    f"The split is random, though the {table.timed_things} are timed, so the test figures may flatter "
                    "a model that is to find later cases. For a split by time, date the labels with --label-time and "
                    "give --horizon."
                )
            warnings += _undated_warnings(table)
        return TrainingSet(table, split, split, warnings, rule=SplitRule.of(table, seed))

    def hashes(self, table: Table, rows: np.ndarray) -> Hashes:
        return text_hashes(table.ids.take(rows))

    def passed_over(self, table: Table, split: Codes, *, tests_apart: bool) -> Mask:
        if not (np.isin(split, (TRAIN, VALID)) & (table.labels == 1)).any():  # the list's cases are among the rest
            return np.zeros(len(table), bool)
        return ~np.isin(split, (LATER, TEST) if tests_apart or table.split is not None else LATER)

    def _with_pseudo_negatives(self, table: Rows, seed: int) -> Rows:
        return with_pseudo_negatives(table, completed_split(table, seed))

    def _thinned(self, training: TrainingSet[Rows], table: Rows, seed: int) -> TrainingSet[Rows]:
        training = super()._thinned(training, table, seed)
        return replace(training, split=training.subsets)


@dataclass(frozen=True)
class TimedTask(Task):
    """Which rows are costly? Each is judged at its own time, by what was known before it."""

    delay: str | float | None
    """How long after its row a label is known, as the user wrote it."""
    unlabelled: str | None
    """What a row with no label is after that, if a flag or a fit has settled it."""

    @property
    def queues_trained_rows(self) -> bool:
        return self.positives_only

    def check(self, table: Table) -> None:
        if self.unlabelled is not None or self.positives_only:
            return
        rows, cleared, cases = table.label_counts()
        if 0 < cleared < cases and 2 * (cleared + cases) < rows:
            delay = "" if self.delay is not None else " and --label-delay"
            raise InputError(
                f"Only {cases + cleared:,} rows have a label: {cases:,} cases and {cleared:,} cleared. What is a row "
                f"with no label? If a case would have been reported by now, give --unlabelled innocent{delay}. If the "
                "labelled rows are a fair sample, give --unlabelled unknown."
            )

    def examples(self, table: Rows, seed: int) -> TrainingSet[Rows]:
        if table.line.horizon is not None:
            raise InputError(
                "--horizon is for timed edges or tables, and for the periods of `dist-cs backtest`. For timed rows, "
                "say how long a label takes with --label-delay."
            )
        table = replace(table, timeline=table.line.settled())
        split, start = split_by_time(table)
        earlier = table.exists(start)
        past, subsets = replace(table.before(start), labels=labels_to_learn(table, start)[earlier]), split[earlier]
        warnings = split_warnings(past, subsets)
        if table.line.verdicts is None and isinstance(table, Graph):
            warnings.append(
                "No label is an input to later rows, since nothing says when it became known. Known cases on the same "
                "link are often the best evidence: allow them with --label-delay or --label-time."
            )
        moments = float(table.times[split == VALID].min()), start, table.now
        return TrainingSet(past, subsets, split, warnings, start, SplitRule.of(table, seed, moments))

    def hashes(self, table: Table, rows: np.ndarray) -> Hashes:
        return timed_hashes(table, rows) if table.numbered else text_hashes(table.ids.take(rows))

    def passed_over(self, table: Table, split: Codes, *, tests_apart: bool) -> Mask:
        return np.isin(split, (TRAIN, VALID))  # from the test period on, a score uses nothing that came after its row

    def _with_pseudo_negatives(self, table: Rows, seed: int) -> Rows:
        if table.line.verdicts is None:
            return with_pseudo_negatives(table, table.split)
        line = replace(table.line, delay=table.line.delay or 0.0, unlabelled="innocent", positives_only=False)
        return replace(table, timeline=line, labels=line.final_labels(table.labels, table.split))

    def _thinned(self, training: TrainingSet[Rows], table: Rows, seed: int) -> TrainingSet[Rows]:
        rows, subsets, split = training.rows, np.empty_like(training.subsets), training.split.copy()
        subsets[rows.order], kept = thinned(rows.labels[rows.order], training.subsets[rows.order], seed)
        split[past := table.exists(rows.now)] = subsets
        # No pseudo-negative may be an input of a later row.
        rows = replace(rows, timeline=table.line.before(rows.now).among(past))
        return replace(training, rows=rows, subsets=subsets, split=split, kept=kept)

    def asked_in(self, table: Table, start: float, end: float) -> Mask:
        """Mark the rows that a backtest scores in one period."""
        return (table.times >= start) & (table.times < end)

    def outcomes(self, later: Table, start: float) -> tuple[Codes, Mask]:
        """Return what came of a period's rows, and which of them count. An unconfirmed row of a list is no catch."""
        labels = np.maximum(later.labels, 0) if self.positives_only else later.labels
        return np.where(later.line.mature(later.now), labels, -1), np.ones(len(later), bool)


@dataclass(frozen=True)
class HorizonTask(Task):
    """Which nodes will be confirmed within the horizon? The examples are the graph at earlier moments."""

    horizon: str | float | None
    """As the user wrote it."""

    queues_trained_rows = False

    def check(self, table: Table) -> None:
        """Reading has made sure that the labels have dates."""

    def examples(self, table: Rows, seed: int) -> TrainingSet[Rows]:
        if table.split is not None:
            raise InputError(
                "With --horizon the periods make the split, and any other would run against time. Leave it out."
            )
        graph = cast(Graph, replace(table, review=Review()))  # which is about today's queue, and no earlier one
        tests = 0 if graph.no_test else 1
        times = earlier_moments(graph, 2 + tests, MOST_MOMENTS + tests)
        learnt = [moment_of(graph, time).labelled for time in times[: len(times) - tests]]
        rows, of_row = graph.side_by_side(learnt), np.repeat(times[: len(learnt)], list(map(len, learnt)))
        asked = rows.labels >= 0
        what = f"the nodes at {len(learnt)} earlier moments"
        cut = validation_start(of_row[asked], rows.labels[asked], what, rows.weights_of(asked))
        subsets = np.select([~asked, of_row < cut], [NONE, TRAIN], VALID).astype(np.int8)
        split = np.where(graph.labels == 1, LATER, NONE).astype(np.int8)
        until, test = (times[-1], moment_of(graph, times[-1])) if tests else (graph.now, None)
        warnings = split_warnings(rows, subsets) + _undated_warnings(graph)
        return TrainingSet(cast(Rows, rows), subsets, split, warnings, until, moments=of_row, test=test)

    def hashes(self, table: Table, rows: np.ndarray) -> Hashes:
        return scrambled(rows)  # a node is there once for each moment, and the rows have been put in order

    def passed_over(self, table: Table, split: Codes, *, tests_apart: bool) -> Mask:
        return np.zeros(len(table), bool)

    def leaks(self, table: Table, training: TrainingSet[Any]) -> Iterator[Leak]:
        rows = training.rows
        yield from _column_leaks(rows, training.subsets, training.moments)
        if isinstance(table, Graph) and table.verdicts is not None:
            # A column that was filled in afterwards marks every case, and not only those of the next horizon.
            labels, times = table.verdicts.latest(len(table))
            ever = np.where(table.askable, labels == 1, -1).astype(np.int8)
            yield from leaks_in_edges(table, ever, np.where(labels == 1, times, np.inf))
            yield from leaks_in_children(table, ever, np.where(labels == 1, times, np.inf))
            marked = pc.is_in(rows.ids, table.ids.filter(labels == 1)).to_numpy(zero_copy_only=False)
            yield from _column_leaks(replace(rows, labels=marked.astype(np.int8)), training.subsets, training.moments)

    def usual_rows(self, table: Table, training: TrainingSet[Any]) -> Table:
        return table

    def asked_in(self, table: Table, start: float, end: float) -> Mask:
        """Mark the nodes that a backtest scores in one period."""
        return table.exists(start)

    def outcomes(self, later: Table, start: float) -> tuple[Codes, Mask]:
        """Return what came of a period's nodes, and which of them count."""
        labels = outcomes_after(later, start)
        return labels, labels >= 0


def _column_leaks(rows: Table, subsets: Codes, times: Times | None) -> Iterator[Leak]:
    yield from leaks_in(rows, subsets, times)
    if isinstance(rows, Graph):
        yield from leaks_in_parents(rows, subsets, times)


def _undated_warnings(table: Table) -> list[str]:
    if not table.features.num_columns:
        return []
    return [
        f"The columns of the {'rows' if table.schema.related else 'node file'} have no date, so they are taken as "
        "known throughout. If one changes once a case is found, such as a status or a final balance, leave it out "
        "with --drop."
    ]
