"""Put the time options, the times and the labels' dates together, and refuse what does not agree."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.messages import counted
from dist_cs.read.clock import Clock, Times
from dist_cs.read.dates import DAY
from dist_cs.read.options import ReadOptions, Schema
from dist_cs.read.outlier_times import check_label_times
from dist_cs.read.raw_table import RawTable
from dist_cs.read.time_columns import is_unix
from dist_cs.read.timeline import Timeline, Verdicts
from dist_cs.read.zoning import NAME_THE_ZONE


class Timed(NamedTuple):
    """The column that --time names."""

    times: Times
    clock: Clock
    on_edges: bool


class DatedLabels(NamedTuple):
    """The lines of a label file, or of the node file, with the column that --label-time names."""

    raw: RawTable
    rows: NDArray[np.integer]  # the row that each line is about
    codes: NDArray[np.int8]
    times: Times  # NaN for a blank
    clock: Clock


def timeline_of(
    schema: Schema,
    read_options: ReadOptions,
    timed: Timed | None,
    dated: DatedLabels | None,
    labels: NDArray[np.int8] | None,
) -> Timeline | None:
    """Return the timeline of all that was read, if there is one. It ends just after the last row or edge.

    `labels` is None if no file has a column of them.
    """
    _check_options(schema, read_options, timed)
    if timed is None:
        if dated is None:
            return None
        return Timeline(clock=dated.clock, now=math.inf, verdicts=_verdicts(dated, None, None, schema))
    clock, times = timed.clock, None if timed.on_edges else timed.times
    delay = None if schema.label_delay is None else clock.duration(schema.label_delay, "--label-delay")
    horizon = None if schema.horizon is None else clock.duration(schema.horizon, "--horizon")
    if horizon == 0:
        raise InputError("--horizon is 0, within which nothing can happen. Give a longer one.")
    verdicts = None
    if dated is not None:
        _check_label_times(dated, timed, schema, read_options)
        verdicts = _verdicts(dated, timed, delay, schema)
    elif times is not None and delay is not None and labels is not None:
        verdicts = Verdicts.after_delay(times, labels, delay)
    return Timeline(
        clock=clock,
        now=clock.after(float(timed.times.max())),
        times=times,
        on_edges=timed.on_edges,
        verdicts=verdicts,
        delay=delay,
        horizon=horizon,
        start=None if read_options.from_ is None else clock.moment(read_options.from_, "--from", schema),
        unlabelled=schema.unlabelled,
        positives_only=schema.positives_only,
    )


def late_labels(read: Timeline, kept: Timeline, related: bool = False) -> list[str]:
    """Warn of the labels that were left out because they are dated after the last edge, or row of a `related` table."""
    if read.verdicts is None or kept.verdicts is None or len(read.verdicts.times) == len(kept.verdicts.times):
        return []
    count = len(read.verdicts.times) - len(kept.verdicts.times)
    return [
        f"The data ends with its last {'event' if related else 'edge'}, of {read.clock.words(read.now)}, which leaves "
        f"out {counted(count, 'label')} from after that. Their nodes are not queued. To count such labels as "
        "inputs, give a later --as-of."
    ]


def _check_options(schema: Schema, read_options: ReadOptions, timed: Timed | None) -> None:
    on_rows = timed is not None and not timed.on_edges
    if schema.label_delay is not None and not on_rows:
        raise InputError(
            "--label-delay counts from a row's own time, so it needs --time to name a column of the rows. With timed "
            "edges, give each label its date with --label-time."
        )
    if schema.unlabelled is not None and (schema.positives_only or not on_rows):
        raise InputError(
            "--unlabelled is about timed rows and their --label-delay, and does not go with --positives-only. Without "
            'times, a blank label is unknown, unless --negative "" makes it the other class.'
        )
    if schema.unlabelled == "innocent" and schema.label_delay is None:
        raise InputError("--unlabelled innocent needs --label-delay, to say when a row with no label becomes innocent.")
    if read_options.from_ is not None and not on_rows:
        raise InputError("--from picks rows by their own time, so it needs a fit with --time on a column of the rows.")
    if schema.horizon is not None and timed is None:
        raise InputError("--horizon needs times. Name their column with --time.")
    if schema.horizon is not None and not on_rows and schema.label_time is None:
        raise InputError("--horizon needs to know when each case was confirmed. Name that column with --label-time.")
    if read_options.as_of is not None and timed is None and schema.label_time is None:
        raise InputError("--as-of needs times. Name their column with --time.")


def unix_warnings(schema: Schema, timed: Timed | None, dated: DatedLabels | None) -> list[str]:
    """Warn where times with no zone were taken for UTC, because those in the other column are Unix times."""
    if timed is None or dated is None or (name := _without_zone(dated, timed, schema)) is None:
        return []
    return [f'The times in column "{name}" have no zone, and were read in UTC, as Unix times are. {NAME_THE_ZONE}']


def _without_zone(dated: DatedLabels, timed: Timed, schema: Schema) -> str | None:
    """Return which of the two columns of times has no zone, if the other has one."""
    if schema.time_zone or np.isnan(dated.times).all() or (dated.clock.zone is None) == (timed.clock.zone is None):
        return None
    return schema.time if timed.clock.zone is None else schema.label_time


def _check_label_times(dated: DatedLabels, timed: Timed, schema: Schema, read_options: ReadOptions) -> None:
    """Refuse the times of labels that cannot be set beside those of the rows or edges."""
    raw, name, clock = dated.raw, str(schema.label_time), timed.clock
    labels, events = np.where(dated.codes >= 0, dated.times, np.nan), timed.times
    if np.isnan(labels).all():
        return
    if dated.clock != clock:
        kinds = ("plain numbers", "dates")
        raise InputError(
            f'{raw.name}: column "{name}" holds {kinds[dated.clock.dated]}, but "{schema.time}" holds '
            f"{kinds[clock.dated]}. Write both in the same way, or give the numbers' format with --date-format."
        )
    if (plain := _without_zone(dated, timed, schema)) is not None:
        zoned = str(schema.time) if plain == name else name
        if not is_unix(zoned, schema):
            raise InputError(
                f'{raw.name}: the times in column "{zoned}" have a time zone, but those in "{plain}" have none. '
                f"{NAME_THE_ZONE}"
            )
    if read_options.as_of is not None:
        moment = clock.moment(read_options.as_of, "--as-of", schema)
        labels, events = np.where(labels < moment, labels, np.nan), events[events < moment]
    if len(events) and not schema.lenient and not schema.trusts(name):
        check_label_times(labels, events, raw.at, name, clock)


def _late_in_the_day(labels: Times, events: Times, clock: Clock) -> Times:
    """Move each label that has only a date to the end of its local day, since it may have come at any hour.

    Midnight stands for a date until some label shows a time of day, and matters once some row or edge does. Neither
    test looks past the label's own day, so later data cannot move an earlier label.
    """
    days = [clock.local(times) // DAY * DAY for times in (labels, events)]
    first_label, first_event = (
        times[times > clock.from_local(day)].min(initial=np.inf)
        for times, day in zip((labels, events), days, strict=True)
    )
    ends = clock.from_local(days[0] + DAY)
    return np.where((labels < first_label) & (ends > first_event), ends - 1e-3, labels)


def _verdicts(dated: DatedLabels, timed: Timed | None, delay: float | None, schema: Schema) -> Verdicts:
    raw, blank = dated.raw, np.isnan(dated.times)
    given = dated.codes >= 0
    if timed is not None and timed.on_edges and schema.horizon is not None:
        given &= ~blank | (dated.codes == 1)  # a node that was never confirmed needs no date
    lines = np.flatnonzero(given)
    rows, times, blank = dated.rows[lines], dated.times[lines], blank[lines]
    if timed is not None and timed.clock.dated and not blank.all():
        written_in = timed.clock.zone and (schema.time_zone or timed.clock.zone)
        times = _late_in_the_day(times, timed.times, replace(timed.clock, zone=written_in))
    if timed is not None and not timed.on_edges:
        if delay is not None:
            times = np.where(blank, timed.times[rows] + delay, times)
        if (early := times < timed.times[rows]).any():
            at = int(early.argmax())
            raise InputError(
                f"{raw.at(lines[at])}: the label is dated {timed.clock.words(times[at])}, which is before its row's "
                f"time, {timed.clock.words(timed.times[rows[at]])} ({early.sum():,} in all). A label cannot be known "
                "before its row: check --label-time, and that both columns are in one time zone."
            )
    if (undated := np.isnan(times)).any():
        remedy = ", or give --label-delay to stand in for the blanks" if timed and not timed.on_edges else ""
        raise InputError(
            f'{raw.at(lines[undated.argmax()])}: the label has a blank time in column "{schema.label_time}", as have '
            f"{undated.sum():,} in all. Fill it in{remedy}."
        )
    order = np.lexsort((times, rows))
    rows, times, lines = rows[order], times[order], lines[order]
    codes, twice = dated.codes[lines], (rows[1:] == rows[:-1]) & (times[1:] == times[:-1])
    if (clashes := twice & (codes[1:] != codes[:-1])).any():
        at = int(clashes.argmax())
        raise InputError(
            f"{raw.at(lines[at])}: the same id has another label with the same time in "
            f"{raw.beside(lines[at + 1])}, so neither is the latest. Keep one of the two."
        )
    return Verdicts.of(rows, times, codes)
