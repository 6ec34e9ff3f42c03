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
    cases = []
    for number in np.unique(numbers)[:SHOWN].tolist():
        mine = numbers == number
        saving = None if saved is None else float(saved[mine].sum())
        rows, members = queue.filter(mine), queued[mine]
        listed = zip(members.tolist(), rows["id"][:LISTED_ROWS].to_pylist(), strict=False)
        cited = {row: cited_by(view, reasons.get(id, []), rows["id"].type) for row, id in listed}
        cases.append(Case(number, rows, saving, ring_of(view, members, queued, cited)))
    return cases
