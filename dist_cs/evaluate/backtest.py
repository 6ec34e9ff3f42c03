"""Step through past periods: fit on what was known at the start of each, and score that period."""

import logging
import re
import warnings
from collections.abc import Callable, Generator
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
from sklearn.base import clone

from dist_cs.data.graph import Graph
from dist_cs.data.moments import moment_of
from dist_cs.data.table import Dataset, Table, held
from dist_cs.data.task import HorizonTask, Rows, TimedTask, training_set_of
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.expectations import expectation_warnings
from dist_cs.decision.leads import Leads
from dist_cs.decision.scoring import Judging
from dist_cs.engine.keeping import keep_workers
from dist_cs.engine.runtime import local_cores, on_cluster, ray_session
from dist_cs.engine.tasks import fan_out, in_task, worker_count
from dist_cs.errors import DistCSWarning, InputError, warn
from dist_cs.evaluate.backtest_figures import outcome_in_parts, outcome_of, periods_table
from dist_cs.evaluate.backtest_outcome import Outcome, PeriodMetrics
from dist_cs.messages import counted
from dist_cs.read.timeline import Timeline
from dist_cs.shards.sample import TableSample
from dist_cs.store.location import Location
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
    """The columns of scores.parquet. If workers have written that file, these are a weighted sample of its rows."""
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
    outcome: Outcome
    warnings: list[str]
    run: dict[str, Any]


def backtest(model: Estimator, data: Table | Dataset, *, periods: int) -> Backtest:
    """Fit a copy of a model at the start of each past period, and score that period with it.

    The result's `periods` and `scores` are Arrow tables, with the columns of periods.parquet and scores.parquet.

    Args:
        model: An estimator, which is left unfitted. Its `workers` and `address` say where the periods run.
        data: A Table, Graph or PreparedGraph that was read with `time`, and with `horizon` as the length of a period.
        periods: How many of the last periods to score.

    Example:
        >>> from dist_cs import CIHL, Table
        >>> rows = {"day": list(range(400)), "x": [0, 1, 2, 3, 2] * 80, "y": [0, 0, 1, 0, 0] * 80}
        >>> data = Table.read(rows, label="y", time="day", label_delay=0, horizon=50)
        >>> len(backtest(CIHL(budget=5, trees=10), data, periods=2).periods)
        2
    """
    result = run_periods(model, held(data), periods)
    for message in result.warnings:
        warn(message)
    return result


def run_periods(model: Estimator, data: Table, count: int, parts: Callable[[], Location] | None = None) -> Backtest:
    """Run a backtest, and return its warnings without giving them.

    The workers of a prepared folder write the scores into the folder that `parts` gives, if it is there.
    """
    periods = _plan(data, count, model.seed)
    model.policy().row_costs(data)
    busy, clock = [period for period in periods if _has_rows(data, period)], data.line.clock
    run = {"workers": 1, "restarts": 0}
    scored: dict[_Period, _PeriodScores] = {}
    with closing(
        _in_turn(model, data, busy, parts() if parts else None, run)
        if isinstance(data, TableSample)
        else _side_by_side(model, data, busy, run)
    ) as results:
        for at, result in results:
            scored[busy[at]] = result
            log.info("Scored the period from %s (%d of %d)", clock.words(busy[at].start), len(scored), len(busy))

    scores = pa.concat_tables(scored[period].scores for period in busy)
    nothing = outcome_of(scores.slice(0, 0), model.policy())
    figures: list[PeriodMetrics] = [
        {
            "start": clock.words(period.start),
            "end": clock.words(period.end),
            **(scored[period].outcome if period in scored else nothing),
        }
        for period in periods
    ]
    table = periods_table(clock.column(np.array([period.start for period in periods])), figures)
    notes = _once_each({clock.words(period.start): scored[period].warnings for period in busy})
    return Backtest(table, scores, figures, list(map(worded, notes + expectation_warnings(scores))), **run)


_Results = Generator[tuple[int, _PeriodScores], None, None]


def _side_by_side(model: Estimator, data: Table, periods: list[_Period], run: dict[str, int]) -> _Results:
    """Give each period to a worker, which holds all the data."""
    settings, size = model.get_params(), len(data) + (data.held_arcs().nnz if isinstance(data, Graph) else 0)
    workers = run["workers"] = min(
        worker_count(settings["workers"], settings["address"], large=size >= _LARGE), len(periods)
    )

    def count_restart() -> None:
        run["restarts"] += 1

    log.info("Fitting a model for each of %s, on %s", counted(len(periods), "period"), counted(workers, "worker"))
    shared = clone(model).set_params(workers=1, address=None), data
    yield from fan_out(
        _score_alone, shared, periods, workers=workers, address=settings["address"], on_retry=count_restart
    )


def _in_turn(
    model: Estimator, data: TableSample, periods: list[_Period], parts: Location | None, run: dict[str, int]
) -> _Results:
    """Fit one period after another, on the workers that hold the data between them."""
    log.info("Fitting a model for each of %s", counted(len(periods), "period"))
    settings = model.get_params()
    if not on_cluster(data.scanner.address):  # on the private Ray below, tasks would need the workers' CPUs
        data = replace(data, scanner=replace(data.scanner, here=True))
    on_ray = (settings["workers"] or 1) > 1 or on_cluster(settings["address"])
    cpus = (settings["workers"] or 1) * (settings.get("threads") or 1)
    with ray_session(settings["address"], cpus=max(cpus, local_cores())) if on_ray else nullcontext(), keep_workers():
        for at, period in enumerate(periods):
            result = _score_on_workers(model, data, period, parts, at)
            run["workers"], run["restarts"] = result.run["workers"], run["restarts"] + result.run["restarts"]
            yield at, result


def _plan(data: Table, count: int, seed: int) -> list[_Period]:
    """Return the periods in order, or refuse a backtest that could not be finished."""
    _check(data, count)
    data.task.check(data)
    line = data.line
    assert line.horizon is not None
    periods: list[_Period] = []
    for back in range(count):
        period = _Period(line.now - (back + 1) * line.horizon, line.now - back * line.horizon)
        try:
            if _has_rows(data, period):
                training_set_of(_to_fit(data.before(period.start)), seed)
        except InputError as error:
            remedy = f" Or give --periods {back}, which leaves this period out." if back else ""
            raise InputError(f"{_cannot_train(line, period)} {error}{remedy}") from None
        periods.insert(0, period)
    if any(_has_rows(data, period) for period in periods):
        # A mark on every case looks like a good sign to a period that knows only some of the cases.
        training_set_of(_to_fit(data.before(line.now)), seed)
    else:
        raise InputError(
            f"No row falls between {line.clock.words(periods[0].start)} and {line.clock.words(line.now)}: the last is "
            f"of {line.clock.words(data.times.max())}. Give an earlier --as-of."
        )
    return periods


def _check(data: Table, count: int) -> None:
    if not isinstance(data, Table) or data.event_times is None:
        raise InputError("A backtest needs times. Name their column with --time.")
    line = data.line
    if line.horizon is None:
        raise InputError("A backtest needs the length of a period. Give it as --horizon.")
    if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
        raise InputError(f"--periods {count!r} is not a number of periods. Give a whole number, 1 or more.")
    if data.split is not None:
        raise InputError("In a backtest the periods make the split. Leave out --split and --splits.")
    if line.start is not None:
        raise InputError("In a backtest each period ranks its own rows. Leave out --from, and choose with --periods.")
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


def _task(data: Table) -> TimedTask | HorizonTask:
    return cast(TimedTask | HorizonTask, data.task)


def _has_rows(data: Table, period: _Period) -> bool:
    return not data.timed or bool(_task(data).asked_in(data, *period).any())


def _to_fit(then: Rows) -> Rows:
    """Return what `fit --as-of` would read. For timed rows the horizon is only a period's length, so it goes."""
    if then.timed:
        then = replace(then, timeline=replace(then.line, horizon=None), schema=replace(then.schema, horizon=None))
    return replace(then, no_test=True, warnings=())


def _score_alone(shared: tuple[Estimator, Table], period: _Period) -> _PeriodScores:
    model, data = shared
    return _score(model, period, _to_fit(data.as_of(period.start)), None, data)


def _score_on_workers(
    model: Estimator, data: TableSample, period: _Period, parts: Location | None, place: int
) -> _PeriodScores:
    then, ended = _to_fit(data.as_of(period.start)), None
    if then.timed:  # nobody reads the scores of the fit's own rows
        line = replace(then.line, start=float(then.times.max()))
        then = replace(then, timeline=line, history_until=period.end)
        ended = data.as_of(period.end)  # on a cluster, drawing it later would stop the fit's workers
    return _score(model, period, then, ended, data, parts, place)


def _score(
    model: Estimator,
    period: _Period,
    then: Table,
    ended: Table | None,
    data: Table,
    parts: Location | None = None,
    place: int = 0,
) -> _PeriodScores:
    """Fit on the data as it was `then`, and score a period, which has this `place` among those that write `parts`.

    `ended` is the data at the end of the period, if that is at hand.
    """
    model = clone(model)
    if in_task() and "threads" in model.get_params():
        model.set_params(threads=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DistCSWarning)
        try:
            model.fit(then)
        except InputError as error:
            raise InputError(f"{_cannot_train(data.line, period)} {error}") from None
        run, unreachable = dict(model.run_), 0 if data.timed else moment_of(cast(Graph, data), period.start).unreachable
        if data.timed:
            del then
            scoring = model.scoring(_rows_of(period, model, data.as_of(period.end) if ended is None else ended))
        else:
            scoring = model.scoring(then).of_fit()
        later, tally = data.among(_task(data).asked_in(data, *period)), partial(outcome_of, policy=model.policy())
        scores, tallies = scoring.judged(Judging(later, partial(_with_outcomes, period), tally, place), parts)
        outcome = outcome_in_parts(tallies, scores, unreachable)
    notes = [str(one.message) for one in caught if issubclass(one.category, DistCSWarning)]
    return _PeriodScores(scores, outcome, notes, run)


def _rows_of(period: _Period, model: Estimator, ended: Table) -> Table:
    """Return a period's rows as they came in, given the data as of its end."""
    then = ended.as_given()  # a pause in it is no missing export
    line = replace(then.line, start=period.start, horizon=None, unlabelled=model.schema_.unlabelled)
    # Earlier labels arrive through the timeline. A row's own comes after its review, so it makes no row known.
    return replace(then, timeline=line).without_labels()


def _with_outcomes(period: _Period, leads: Leads, later: Table) -> pa.Table:
    """Return a period's scores as test rows, with the labels that the same rows have `later`."""
    line, scores = later.line, leads.scores
    labels, asked = _task(later).outcomes(later, period.start)
    if leads.rows.review.allowed is not None:  # a row that may not be queued is neither a catch nor a miss
        asked &= leads.rows.review.allowed
    columns = {"label": pa.array(labels, pa.int8(), mask=labels < 0), "split": pa.repeat("test", len(scores))}
    scores = pa.table({name: columns.get(name, scores[name]) for name in scores.column_names})
    return scores.append_column("period", line.clock.column(np.full(len(scores), period.start))).filter(asked)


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
