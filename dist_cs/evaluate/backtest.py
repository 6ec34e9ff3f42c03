"""Step through past periods: fit on what was known at the start of each, and score that period."""

import logging
import re
import warnings
from contextlib import closing
from dataclasses import dataclass, replace
from numbers import Integral
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
from sklearn.base import clone

from dist_cs.data.graph import Graph
from dist_cs.data.moments import moment_of
from dist_cs.data.table import Table
from dist_cs.data.training_set import check_unlabelled, training_set_of
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.expectations import expectation_warnings
from dist_cs.engine.tasks import fan_out, in_task, worker_count
from dist_cs.errors import DistCSWarning, InputError, warn
from dist_cs.evaluate.backtest_figures import outcome_of, periods_table
from dist_cs.evaluate.backtest_outcome import PeriodMetrics
from dist_cs.messages import counted
from dist_cs.read.timeline import Timeline
from dist_cs.wording import worded

log = logging.getLogger(__name__)

_LARGE = 20_000  # rows and arcs, from which the periods repay starting Ray
_NUMBER_OR_QUOTED = re.compile(r'("[^"]*")|\d[\d,.]*')


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """What each period's model would have caught."""

    periods: pa.Table
    """The columns of periods.parquet."""
    scores: pa.Table
    """The columns of scores.parquet."""
    figures: list[PeriodMetrics]
    """The periods as metrics.json holds them."""
    warnings: list[str]
    workers: int
    restarts: int


class _Period(NamedTuple):
    start: float
    end: float


class _PeriodScores(NamedTuple):
    scores: pa.Table
    unreachable: int
    warnings: list[str]


def backtest(model: Estimator, data: Table, *, periods: int) -> Backtest:
    """Fit a copy of a model at the start of each past period, and score that period with it.

    The result's `periods` and `scores` are Arrow tables, with the columns of periods.parquet and scores.parquet.

    Args:
        model: An estimator, which is left unfitted. Its `workers` and `address` say where the periods run.
        data: A Table or a Graph that was read with `time`, and with `horizon` as the length of a period.
        periods: How many of the last periods to score.

    Example:
        >>> from dist_cs import CIHL, Table
        >>> rows = {"day": list(range(400)), "x": [0, 1, 2, 3, 2] * 80, "y": [0, 0, 1, 0, 0] * 80}
        >>> data = Table.read(rows, label="y", time="day", label_delay=0, horizon=50)
        >>> len(backtest(CIHL(budget=5, trees=10), data, periods=2).periods)
        2
    """
    result = run_periods(model, data, periods)
    for message in result.warnings:
        warn(message)
    return result


def run_periods(model: Estimator, data: Table, count: int) -> Backtest:
    """Run a backtest, and return its warnings without giving them."""
    periods = _plan(data, count, model.seed)
    model.policy().row_costs(data)
    busy = [period for period in periods if _has_rows(data, period)]
    clock, settings = _timeline(data).clock, model.get_params()
    size = len(data) + (data.arcs.nnz if isinstance(data, Graph) else 0)
    workers = min(worker_count(settings["workers"], settings["address"], large=size >= _LARGE), len(busy))
    restarts = 0

    def count_restart() -> None:
        nonlocal restarts
        restarts += 1

    log.info("Fitting a model for each of %s, on %s", counted(len(busy), "period"), counted(workers, "worker"))
    shared = clone(model).set_params(workers=1, address=None), data
    tasks = fan_out(_score, shared, busy, workers=workers, address=settings["address"], on_retry=count_restart)
    scored: dict[_Period, _PeriodScores] = {}
    with closing(tasks):
        for at, result in tasks:
            scored[busy[at]] = result
            log.info("Scored the period from %s (%d of %d)", clock.words(busy[at].start), len(scored), len(busy))

    scores = pa.concat_tables(scored[period].scores for period in busy)
    nothing = _PeriodScores(scores.slice(0, 0), 0, [])
    figures: list[PeriodMetrics] = []
    for period in periods:
        own = scored.get(period, nothing)
        outcome = outcome_of(own.scores, own.unreachable, model.policy())
        figures.append({"start": clock.words(period.start), "end": clock.words(period.end), **outcome})
    table = periods_table(clock.column(np.array([period.start for period in periods])), figures)
    notes = _once_each({clock.words(period.start): scored[period].warnings for period in busy})
    return Backtest(table, scores, figures, list(map(worded, notes + expectation_warnings(scores))), workers, restarts)


def _plan(data: Table, count: int, seed: int) -> list[_Period]:
    """Return the periods in order, or refuse a backtest that could not be finished."""
    line = _timeline(data)
    _check(data, count)
    check_unlabelled(data)
    assert line.horizon is not None
    periods: list[_Period] = []
    for back in range(count):
        period = _Period(line.now - (back + 1) * line.horizon, line.now - back * line.horizon)
        try:
            if _has_rows(data, period):
                training_set_of(_known_at(data, period.start), seed)
        except InputError as error:
            remedy = f" Or give --periods {back}, which leaves this period out." if back else ""
            raise InputError(f"{_cannot_train(line, period)} {error}{remedy}") from None
        periods.insert(0, period)
    if any(_has_rows(data, period) for period in periods):
        # A mark on every case looks like a good sign to a period that knows only some of the cases.
        training_set_of(_known_at(data, line.now), seed)
    else:
        raise InputError(
            f"No row falls between {line.clock.words(periods[0].start)} and {line.clock.words(line.now)}: the last is "
            f"of {line.clock.words(data.times.max())}. Give an earlier --as-of."
        )
    return periods


def _check(data: Table, count: int) -> None:
    line = _timeline(data)
    if line.horizon is None:
        raise InputError("A backtest needs the length of a period. Give it as --horizon.")
    if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
        raise InputError(f"--periods {count!r} is not a number of periods. Give a whole number, 1 or more.")
    if data.split is not None:
        raise InputError("In a backtest the periods make the split. Leave out --split and --splits.")
    if line.start is not None:
        raise InputError("In a backtest each period ranks its own rows. Leave out --from, and choose with --periods.")
    assert data.event_times is not None
    span, words = line.now - float(data.event_times.min()), line.clock.span_words
    if line.horizon >= span:
        raise InputError(
            f"The horizon of {words(line.horizon)} is longer than the data, which spans {words(span)}. Give a shorter "
            "--horizon, or more history."
        )
    if count >= span / line.horizon:
        raise InputError(
            f"{count:,} periods of {words(line.horizon)} reach back before the data, which spans {words(span)}, and "
            "the first needs history to learn from. Give fewer --periods, a shorter --horizon, or more history."
        )


def _has_rows(data: Table, period: _Period) -> bool:
    return not data.timed or bool(_within(data, period).any())


def _within(data: Table, period: _Period) -> np.ndarray:
    return (data.times >= period.start) & (data.times < period.end)


def _known_at(data: Table, moment: float) -> Table:
    """Return what `fit --as-of` would read. For timed rows the horizon is only a period's length, so it goes."""
    then = data.as_of(moment)
    line, schema = _timeline(then), then.schema
    if data.timed:
        line, schema = replace(line, horizon=None), replace(schema, horizon=None)
    return replace(then, timeline=line, schema=schema, no_test=True, warnings=())


def _score(shared: tuple[Estimator, Table], period: _Period) -> _PeriodScores:
    """Fit and score one period. This is the task that a worker runs."""
    model, data = clone(shared[0]), shared[1]
    if in_task() and "threads" in model.get_params():
        model.set_params(threads=1)
    line, unreachable = _timeline(data), 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DistCSWarning)
        try:
            model.fit(_known_at(data, period.start))
        except InputError as error:
            raise InputError(f"{_cannot_train(line, period)} {error}") from None
        if data.timed:
            scores, review = _rows_of(period, model, data), data.review.among(_within(data, period))
        else:
            moment = moment_of(cast(Graph, data), period.start)
            scores, unreachable = moment.judged(model.scores_), moment.unreachable
            review = moment.graph.review.among(moment.outcomes >= 0)
    if review.allowed is not None:  # a row that may not be queued is neither a catch nor a miss
        scores = scores.filter(review.allowed)
    notes = [str(one.message) for one in caught if issubclass(one.category, DistCSWarning)]
    starts = line.clock.column(np.full(len(scores), period.start))
    return _PeriodScores(scores.append_column("period", starts), unreachable, notes)


def _rows_of(period: _Period, model: Estimator, data: Table) -> pa.Table:
    """Score a period's rows as they came in, and add the labels of those whose delay has passed by now."""
    then = data.as_of(period.end).as_given()  # a pause in it is no missing export
    line = replace(_timeline(then), start=period.start, horizon=None, unlabelled=model.schema_.unlabelled)
    # Earlier labels arrive through the timeline. A row's own comes after its review, so it makes no row known.
    scores = model.score_table(replace(then, timeline=line, labels=np.full(len(then), -1, np.int8), reviewed=None))
    own = _within(data, period)
    labels, mature = data.labels[own], _timeline(data).mature(data.now)[own]
    if data.schema.positives_only:  # a review of a row that was never confirmed counts as a miss
        labels = np.maximum(labels, 0)
    columns = {"label": pa.array(labels, mask=(labels < 0) | ~mature), "split": pa.repeat("test", len(scores))}
    return pa.table({name: columns.get(name, scores[name]) for name in scores.column_names})


def _once_each(by_period: dict[str, list[str]]) -> list[str]:
    """Return each kind of warning once. Of those that differ only in their numbers, the latest period's stands."""
    kinds: dict[str, dict[str, str]] = {}
    for start, messages in by_period.items():
        for message in messages:
            kinds.setdefault(_NUMBER_OR_QUOTED.sub(r"\1", message), {})[start] = message
    notes = []
    for alike in kinds.values():
        start, message = list(alike.items())[-1]
        if list(alike.values()) != [message] * len(by_period):
            others = f", and likewise in {counted(len(alike) - 1, 'earlier one')}" if len(alike) > 1 else ""
            message = f"In the period from {start}{others}: {message}"
        notes.append(message)
    return notes


def _cannot_train(line: Timeline, period: _Period) -> str:
    return f"No model can be fitted for the period from {line.clock.words(period.start)}."


def _timeline(data: Table) -> Timeline:
    if not isinstance(data, Table) or data.timeline is None or not (data.timed or data.timeline.on_edges):
        raise InputError("A backtest needs times. Name their column with --time.")
    return data.timeline
