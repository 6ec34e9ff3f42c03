"""Choose the rows of a prepared folder that the driver holds. The choice depends on a row's number and label alone."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dist_cs.read import subsets
from dist_cs.read.hashing import uniform
from dist_cs.shards.folder import POSITION, Prepared
from dist_cs.shards.rows import RowMaker
from dist_cs.shards.scanning import Scanner

Array = NDArray[Any]

MOST_LABELLED = 300_000  # rows, beyond which the driver holds a sample in which the rarer class gets up to half
SAMPLE = 100_000  # rows from which the scaling is learnt, unless they have more than _SAMPLE_CELLS
_SAMPLE_CELLS = 2**22
_DRAW = 4  # keeps these draws apart from the others that use a row's number


class Census(NamedTuple):
    """Counts of all the rows that there are by the moment."""

    labels: Array  # unlabelled, other and costly
    subsets: Array
    verdicts: Array  # that were given for each class


class Drawn(NamedTuple):
    maker: RowMaker  # with the meaning of a missing label settled
    census: Census
    positions: Array  # sorted
    stands_for: Array


def draw(maker: RowMaker, scanner: Scanner) -> Drawn:
    """Count the labels, and draw each class with its own chance."""
    scanner, line = replace(scanner, prepared=maker.prepared), maker.line
    unsettled = line is not None and line.delay is not None and not line.positives_only and not maker.schema.unlabelled
    if line is not None and unsettled:
        maker = replace(maker, line=replace(line, unlabelled="unknown"))
    census = _census(maker, scanner)
    if line is not None and unsettled and census.verdicts[1] and not census.verdicts[0]:
        maker = replace(maker, line=replace(line, unlabelled="innocent"))
        census = _census(maker, scanner)
    found = scanner.each_run(_draw_in_run, maker, _chances(maker, *census.labels.tolist()))
    return Drawn(maker, census, *map(np.concatenate, zip(*found, strict=True)))


def _census(maker: RowMaker, scanner: Scanner) -> Census:
    return Census(*(np.sum(counts, axis=0) for counts in zip(*scanner.each_run(_count_in_run, maker), strict=True)))


def _chances(maker: RowMaker, unlabelled: int, other: int, costly: int) -> Array:
    """Return the chance of an unlabelled row, of one of the other class, and of a costly one."""
    prepared, line, most = maker.prepared, maker.line, MOST_LABELLED
    columns = max(prepared.of_block("features", 0).num_columns, 1)
    sample = min(SAMPLE, _SAMPLE_CELLS // columns)
    # Where all rows fit in, a fit has the scaling, and so the bits, of one on the files.
    fits_in = unlabelled <= sample and other + costly <= most
    even = 1.0 if fits_in else sample / (unlabelled + other + costly)
    if line is not None and line.on_edges and line.horizon is not None:  # each node is held once for each moment
        return np.minimum([even, even, most / 2 / max(costly, 1)], 1.0)
    if maker.schema.positives_only:
        other += unlabelled
    elif prepared.timed and prepared.links and other + costly > most:  # trees alone learn, and from the workers' rows
        most = min(most, SAMPLE)
    places = most - min(other, costly, most // 2)
    chances = [places / max(count, 1) for count in (other, costly)]
    return np.minimum([chances[0] if maker.schema.positives_only else even, *chances], 1.0)


def _count_in_run(prepared: Prepared, blocks: range, maker: RowMaker) -> Census:
    rows = prepared.rows_of(blocks, maker.kinds)
    table = maker.table(rows.filter(maker.exist(rows)))
    given = None if table.timeline is None else table.timeline.verdicts
    return Census(
        np.bincount(table.labels + 1, minlength=3),
        np.bincount(np.empty(0, np.int8) if table.split is None else table.split, minlength=len(subsets.NAMES)),
        np.bincount(np.empty(0, np.int8) if given is None else given.before(table.now).codes, minlength=2),
    )


def _draw_in_run(prepared: Prepared, blocks: range, maker: RowMaker, chances: Array) -> tuple[Array, Array]:
    rows = prepared.rows_of(blocks, maker.kinds)
    table = maker.table(rows := rows.filter(maker.exist(rows)))
    chance = chances[table.labels + 1]
    # The driver must know the span of the times, and that there are rows without a verdict, however few or late.
    times = table.times if table.timed else np.zeros(len(table))
    if table.timed and len(table):
        chance[[times.argmin(), times.argmax()]] = 1.0
    if len(undecided := np.flatnonzero(~table.has_verdict)):
        chance[undecided[times[undecided].argmax()]] = 1.0
    drawn = uniform(rows["row"].to_numpy().astype(np.uint64), _DRAW) < chance
    return rows[POSITION].to_numpy()[drawn], 1 / chance[drawn]
