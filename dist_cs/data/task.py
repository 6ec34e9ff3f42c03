"""What a fit may learn from. Of timed data that is the past alone, so no model can see its test period."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Generic, TypeVar, cast

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.data.checks import split_warnings
from dist_cs.data.graph import Graph
from dist_cs.data.leaks import Leak, judge, leaks_in, leaks_in_edges
from dist_cs.data.moments import MOST_MOMENTS, Moment, earlier_moments, moment_of
from dist_cs.data.ordering import in_order_of_time
from dist_cs.data.periods import labels_to_learn, split_by_time, validation_start
from dist_cs.data.related_leaks import leaks_in_children, leaks_in_parents
from dist_cs.data.spellings import spelling_warnings
from dist_cs.data.split_rule import SplitRule
from dist_cs.data.splits import resolve_split
from dist_cs.data.table import Table
from dist_cs.data.unconfirmed import thinned, with_pseudo_negatives
from dist_cs.errors import InputError
from dist_cs.read.clock import Times
from dist_cs.read.review import Review
from dist_cs.read.subsets import LATER, NONE, TRAIN, VALID

Rows = TypeVar("Rows", bound=Table)


@dataclass(frozen=True)
class TrainingSet(Generic[Rows]):
    rows: Rows  # all that the fit looks at
    subsets: NDArray[np.int8]  # of those rows
    split: NDArray[np.int8]  # of the rows that were given, which without time are the same
    warnings: list[str]

    # Under a horizon, the rows are the graph at several earlier moments.
    moments: Times | None = None  # each row's
    test: Moment | None = None

    # Under --positives-only, the unconfirmed among the rows have the other class's label.
    kept: float = 1.0  # the share of those that train or validate, of all that could
    rule: SplitRule | None = None  # for the rows that these are a sample of, if some of those could have trained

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
    check_unlabelled(table)
    _refuse_known_outcomes(table)
    training = _split(table, seed)
    warnings = judge(_leaks(table, training), table.schema.trust, refuse=refuse_leaks)
    warnings += spelling_warnings(table.with_link_values()) if isinstance(table, Graph) else []
    return replace(training, warnings=warnings + training.warnings)


def check_unlabelled(table: Table) -> None:
    """Refuse timed rows whose labels do not show what a missing one means."""
    if not table.timed or table.schema.unlabelled is not None or table.schema.positives_only:
        return
    rows, cleared, cases = table.label_counts()
    if 0 < cleared < cases and 2 * (cleared + cases) < rows:
        delay = "" if table.schema.label_delay is not None else " and --label-delay"
        raise InputError(
            f"Only {cases + cleared:,} rows have a label: {cases:,} cases and {cleared:,} cleared. What is a row with "
            f"no label? If a case would have been reported by now, give --unlabelled innocent{delay}. If the labelled "
            "rows are a fair sample, give --unlabelled unknown."
        )


def _refuse_known_outcomes(table: Table) -> None:
    line = table.timeline
    if line is not None and line.on_edges and line.verdicts is not None and not table.looks_ahead:
        raise InputError(
            f"The {table.timed_things} and the labels are dated, but without --horizon a case would be scored on "
            "all that it did, even after it was caught, which gives it away. Give --horizon, such as 30d, to ask which "
            "nodes will be confirmed next."
        )


def _leaks(table: Table, training: TrainingSet[Rows]) -> Iterator[Leak]:
    rows = training.rows
    yield from leaks_in(rows, training.subsets, rows.times if rows.timed else training.moments)
    if not isinstance(table, Graph):
        return
    yield from leaks_in_parents(cast(Graph, rows), training.subsets, rows.times if rows.timed else training.moments)
    if not table.looks_ahead:
        seen = np.where(np.isin(training.subsets, (TRAIN, VALID)), rows.labels, np.int8(-1))
        yield from leaks_in_edges(cast(Graph, rows), seen)
        yield from leaks_in_children(cast(Graph, rows), seen)
    elif table.verdicts is not None:
        # A column that was filled in afterwards marks every case, and not only those of the next horizon.
        labels, times = table.verdicts.latest(len(table))
        ever = np.where(table.askable, labels == 1, -1).astype(np.int8)
        yield from leaks_in_edges(table, ever, np.where(labels == 1, times, np.inf))
        yield from leaks_in_children(table, ever, np.where(labels == 1, times, np.inf))
        marked = pc.is_in(rows.ids, table.ids.filter(labels == 1)).to_numpy(zero_copy_only=False)
        cases = replace(cast(Graph, rows), labels=marked.astype(np.int8))
        yield from leaks_in(cases, training.subsets, training.moments)
        yield from leaks_in_parents(cases, training.subsets, training.moments)


def _split(table: Rows, seed: int) -> TrainingSet[Rows]:
    if table.no_test and table.split is not None:
        raise InputError("--no-test is about the split that dist-cs makes, but a split was given. Leave out one.")
    if table.schema.positives_only:
        return _of_confirmed(table, seed)
    if table.looks_ahead:
        return cast(TrainingSet[Rows], _of_moments(cast(Graph, table)))
    if not table.timed:
        split = resolve_split(table, seed)
        warnings = split_warnings(table, split) + _time_warnings(table)
        return TrainingSet(table, split, split, warnings, rule=SplitRule.of(table, split, seed, table.now))
    if table.timeline is not None and table.timeline.horizon is not None:
        raise InputError(
            "--horizon is for timed edges or tables, and for the periods of `dist-cs backtest`. For timed rows, say "
            "how long a label takes with --label-delay."
        )
    table = replace(table, timeline=table.timeline and table.timeline.settled())
    split, start = split_by_time(table)
    earlier = table.exists(start)
    past, subsets = replace(table.before(start), labels=labels_to_learn(table, start)[earlier]), split[earlier]
    warnings = split_warnings(past, subsets) + _time_warnings(table)
    return TrainingSet(past, subsets, split, warnings, rule=SplitRule.of(table, split, seed, start))


def _of_confirmed(table: Rows, seed: int) -> TrainingSet[Rows]:
    training = _split(with_pseudo_negatives(table, seed), seed)
    rows = training.rows
    order = rows.order if rows.timed else np.arange(len(rows))
    split = subsets = np.empty_like(training.subsets)
    subsets[order], kept = thinned(rows.labels[order], training.subsets[order], seed)
    if table.looks_ahead:
        split = training.split
    elif table.timed:
        assert table.timeline is not None
        split, past = training.split.copy(), table.exists(rows.now)
        split[past] = subsets
        # No pseudo-negative may be an input of a later row.
        rows = replace(rows, timeline=table.timeline.before(rows.now).among(past))
    if rows.stands_for is not None:
        others, cases = (rows.stands_for[rows.labels == label].mean() for label in (0, 1))
        kept *= float(cases / others)
    rule = training.rule and replace(training.rule, learns=False)
    return replace(training, rows=rows, subsets=subsets, split=split, kept=kept, rule=rule)


def _of_moments(graph: Graph) -> TrainingSet[Graph]:
    if graph.split is not None:
        raise InputError(
            "With --horizon the periods make the split, and any other would run against time. Leave it out."
        )
    graph = replace(graph, review=Review())  # it is about today's queue, and not those of earlier moments
    tests = 0 if graph.no_test else 1
    times = earlier_moments(graph, 2 + tests, MOST_MOMENTS + tests)
    learnt = [moment_of(graph, time).labelled for time in times[: len(times) - tests]]
    rows, of_row = graph.side_by_side(learnt), np.repeat(times[: len(learnt)], list(map(len, learnt)))
    asked = rows.labels >= 0
    what = f"the nodes at {len(learnt)} earlier moments"
    cut = validation_start(of_row[asked], rows.labels[asked], what, rows.weights_of(asked))
    subsets = np.select([~asked, of_row < cut], [NONE, TRAIN], VALID).astype(np.int8)
    split = np.where(graph.labels == 1, LATER, NONE).astype(np.int8)
    test = moment_of(graph, times[-1]) if tests else None
    return TrainingSet(rows, subsets, split, split_warnings(rows, subsets) + _time_warnings(graph), of_row, test)


def _time_warnings(table: Table) -> list[str]:
    line, warnings = table.timeline, []
    if line is None:
        return []
    if table.timed and line.verdicts is None and isinstance(table, Graph):
        warnings.append(
            "No label is an input to later rows, since nothing says when it became known. Known cases on the same "
            "link are often the best evidence: allow them with --label-delay or --label-time."
        )
    if line.on_edges and not table.looks_ahead and table.split is None:
        warnings.append(
            f"The split is random, though the {table.timed_things} are timed, so the test figures may flatter a "
            "model that is to find later cases. For a split by time, date the labels with --label-time and give "
            "--horizon."
        )
    if line.on_edges and table.features.num_columns:
        warnings.append(
            f"The columns of the {'rows' if table.schema.related else 'node file'} have no date, so they are taken as "
            "known throughout. If one changes once a case is found, such as a status or a final balance, leave it out "
            "with --drop."
        )
    return warnings
