"""The review queue, with the reasons for its rows."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from dist_cs.data.table import Table
from dist_cs.decision.estimator import Estimator
from dist_cs.report import words

log = logging.getLogger(__name__)

Explain = Callable[[Sequence[Any], int], pa.Table]
"""Gives so many of the reasons that raised the scores of some ids, as `Estimator.explain` does."""

LISTED = 3  # of each kind, for each row
SLIGHT = 0.001  # in log odds: a smaller effect is no reason
_DWARFED = 0.05  # of the first reason's effect: nor is one that is smaller than this


def reasoned_queue(
    model: Estimator, table: Table, queue: pa.Table, explained: int | None, explain: Explain | None = None
) -> pa.Table:
    """The rows of flagged.csv. `reasons` names what raised a row's log odds most, and by how much.

    Only the first `explained` rows get any, unless that is None.
    """
    ids = queue["id"][:explained].to_pylist()
    reasons = defaultdict(list)
    if ids:
        log.info("Finding the reasons for %s of the queue", words.rows(len(ids)))
        found = explain(ids, LISTED) if explain else model.explain(table, ids, top=LISTED, raising=True)
        for reason in found.to_pylist():
            reasons[reason["id"]].append(reason)
    texts = ["; ".join(_raising(reasons[one])) or "no one thing raises this score" for one in ids]
    return queue.append_column("reasons", pa.array(texts + [None] * (len(queue) - len(ids)), pa.string()))


def _raising(reasons: list[dict[str, Any]]) -> Iterator[str]:
    listed: Counter[str] = Counter()
    for reason in reasons:
        kind, effect = reason["kind"], reason["effect"]
        listed[kind] += 1
        if effect >= max(SLIGHT, _DWARFED * reasons[0]["effect"]) and listed[kind] <= LISTED:
            yield f"{reason['words']} ({effect:+.{2 if effect >= 0.01 else 3}f})"
