"""The first cases of a queue, with all that a page shows of them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dist_cs.cases.graph_view import GraphView
from dist_cs.cases.rings import Ring, ring_of

SHOWN = 6


@dataclass(frozen=True)
class Case:
    number: int
    rows: pa.Table
    """Its rows of the queue, by rank."""
    saving: float | None
    """What reviewing them all should save, in false alarms, if there is a cost."""
    ring: Ring


def top_cases(view: GraphView, queue: pa.Table, saved: np.ndarray | None) -> list[Case]:
    """Return the first cases of a queue that has its `case` column. A plain table has none to show."""
    if not view.edge_types:
        return []
    numbers, queued = np.asarray(queue["case"]), view.find(queue["id"])
    cases = []
    for number in np.unique(numbers)[:SHOWN].tolist():
        mine = numbers == number
        saving = None if saved is None else float(saved[mine].sum())
        cases.append(Case(number, queue.filter(mine), saving, ring_of(view, queued[mine], queued)))
    return cases
