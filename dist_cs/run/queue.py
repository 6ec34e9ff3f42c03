"""The review queue, with the reasons for its rows."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from dist_cs.cases.case import Reasons
from dist_cs.data.table import Table
from dist_cs.decision.estimator import Estimator
from dist_cs.report import words
from dist_cs.report.queue import HELD

log = logging.getLogger(__name__)

Explain = Callable[[Sequence[Any], int], pa.Table]
"""Gives so many of the reasons that raised the scores of some ids, as `Estimator.explain` does."""

LISTED = 3  # of each kind, for each row
SLIGHT = 0.001  # in log odds: a smaller effect is no reason
_DWARFED = 0.05  # of the first reason's effect: nor is one that is smaller than this


def reasoned_queue(
    model: Estimator, table: Table, queue: pa.Table, explained: int | None, explain: Explain | None = None
) -> tuple[pa.Table, Reasons]:
    """Return the rows of flagged.csv, whose `reasons` say what raised each one's log odds most, and those reasons.

    The first `explained` rows get them, or else as many as the report holds.
    """
    ids = queue["id"][: HELD if explained is None else explained].to_pylist()
    reasons = defaultdict(list)
    if ids:
        more = f". To give them for all {len(queue):,}, add --reasons {len(queue)}" * (len(ids) < len(queue))
        log.info("Finding the reasons for %s of the queue%s", words.rows(len(ids)), more)
        found = explain(ids, LISTED) if explain else model.explain(table, ids, top=LISTED, raising=True)
        for reason in found.to_pylist():
            reasons[reason["id"]].append(reason)
    listed = {one: list(_listed(reasons[one])) for one in ids}
    texts = ["; ".join(map(_with_effect, listed[one])) or "no one thing raises this score" for one in ids]
    return queue.append_column("reasons", pa.array(texts + [None] * (len(queue) - len(ids)), pa.string())), listed


def _listed(reasons: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    kinds: Counter[str] = Counter()
    for reason in reasons:
        kinds[reason["kind"]] += 1
        if reason["effect"] >= max(SLIGHT, _DWARFED * reasons[0]["effect"]) and kinds[reason["kind"]] <= LISTED:
            yield reason


def _with_effect(reason: dict[str, Any]) -> str:
    return f"{reason['words']} ({reason['effect']:+.{2 if reason['effect'] >= 0.01 else 3}f})"
