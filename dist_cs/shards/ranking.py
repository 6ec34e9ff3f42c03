"""Exact ranks over all the workers' rows. The driver sorts one stretch of the order at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dist_cs.decision.scores import best_first, ranks
from dist_cs.engine.group import Group, PerWorker
from dist_cs.engine.worker import PartitionWorker

Array = NDArray[Any]

RANKS = "ranks"
KEY = np.dtype([("saving", np.float64), ("margin", np.float64), ("time", np.float64), ("row", np.int64)])
"""A row with a smaller key ranks before another. No two are equal."""

STRETCH = 2**19  # rows that the driver sorts at a time, give or take one step for each worker
_STEP = 2**10  # between the keys from which the stretches are chosen


def hold_keys(worker: PartitionWorker, rows: Array, keys: Array) -> None:
    """Give a worker the keys of those of its own rows that are ranked."""
    order = best_first(*_terms(keys))
    worker.memory["keys"] = keys[order], rows[order]
    worker.table(RANKS, 1, np.int64)


def rank(group: Group) -> None:
    """Fill the workers' tables of ranks, which count from 1, from the keys that they hold."""
    pivots = np.concatenate(group.collect(group.submit(_pivots)))
    between = max(1, STRETCH // _STEP)
    ends = pivots[best_first(*_terms(pivots))][between::between]
    cuts, before = group.collect(group.submit(_cuts, ends)), 0
    for stretch in range(len(ends) + 1):
        spans = PerWorker(slice(*own[stretch : stretch + 2]) for own in cuts)
        pieces = group.collect(group.submit(_keys, spans))
        keys = np.concatenate(pieces)
        places = before + ranks(*_terms(keys))
        group.submit(_take_ranks, spans, PerWorker(np.split(places, np.cumsum(list(map(len, pieces)))[:-1])))
        before += len(keys)
    group.submit(_forget)


def _terms(keys: Array) -> tuple[Array, Array, Array]:
    """Return the margins, the savings and the order of equals, from which a table in memory is ranked too."""
    return -keys["margin"], -keys["saving"], np.lexsort((keys["row"], keys["time"]))


def _pivots(worker: PartitionWorker) -> Array:
    return worker.memory["keys"][0][::_STEP].copy()


def _cuts(worker: PartitionWorker, ends: Array) -> list[int]:
    keys = worker.memory["keys"][0]
    return [0, *keys.searchsorted(ends).tolist(), len(keys)]


def _keys(worker: PartitionWorker, span: slice) -> Array:
    return worker.memory["keys"][0][span]


def _take_ranks(worker: PartitionWorker, span: slice, places: Array) -> None:
    worker.tables[RANKS][worker.memory["keys"][1][span], 0] = places


def _forget(worker: PartitionWorker) -> None:
    del worker.memory["keys"]
