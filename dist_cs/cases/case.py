"""The first cases of a queue, with all that a page shows of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dist_cs.cases.graph_view import GraphView
from dist_cs.cases.rings import Ring, cited_by, ring_of

SHOWN = 6
LISTED_ROWS = 4  # of a case, which stand beside its picture with their reasons

Reasons = Mapping[Any, list[dict[str, Any]]]
"""By id, the reasons that the queue lists."""


@dataclass(frozen=True)
class Case:
    number: int
    rows: pa.Table
    """Its rows of the queue, by rank."""
    saving: float | None
    """What reviewing them all should save, in false alarms, if there is a cost."""
    ring: Ring


def top_cases(view: GraphView, queue: pa.Table, saved: np.ndarray | None, reasons: Reasons) -> list[Case]:
    """Return the first cases of a queue that has its `case` column. A plain table has none to show."""
    if not view.edge_types:
        return []
    numbers, queued = np.asarray(queue["case"]), view.find(queue["id"])
    shown = {number: np.flatnonzero(numbers == number) for number in np.unique(numbers)[:SHOWN].tolist()}
    listed = [place for mine in shown.values() for place in mine[:LISTED_ROWS].tolist()]
    theirs = {int(queued[place]): reasons.get(queue["id"][place].as_py(), []) for place in listed}
    cited, cases = cited_by(view, theirs, queue["id"].type), []
    for number, mine in shown.items():
        saving = None if saved is None else float(saved[mine].sum())
        own = {row: cited[row] for row in queued[mine[:LISTED_ROWS]].tolist()}
        cases.append(Case(number, queue.take(mine), saving, ring_of(view, queued[mine], queued, own)))
    return cases
