"""Give a run's queue its cases."""

from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.cases.case import Case, Reasons, top_cases
from dist_cs.cases.graph_view import GraphView
from dist_cs.cases.grouping import case_numbers, savings
from dist_cs.cases.in_memory import MemoryView
from dist_cs.data.table import Table
from dist_cs.decision.estimator import Estimator

if TYPE_CHECKING:
    from dist_cs.shards.sample import TableSample


def view_of(table: Table, scores: pa.Table) -> GraphView:
    """Return the scored graph, in which no label shows that the scores hold out."""
    known = pc.is_in(table.ids, scores["id"].filter(scores["known"]).combine_chunks())
    if table.unheld:
        from dist_cs.shards.graph_view import BlockView  # a table's job need not import the engine

        return BlockView(cast("TableSample", table), np.asarray(known))
    return MemoryView(table, np.asarray(known))


def with_cases(model: Estimator, view: GraphView, queue: pa.Table, reasons: Reasons) -> tuple[pa.Table, list[Case]]:
    """Return the queue with its `case` column, and the cases that the report shows."""
    queue, saved = numbered(model, view, queue)
    return queue, top_cases(view, queue, saved, reasons)


def numbered(model: Estimator, view: GraphView, queue: pa.Table) -> tuple[pa.Table, np.ndarray | None]:
    """Return the queue with its `case` column, and what each row's review should save if there is a cost."""
    saved = savings(queue, model.policy().miss, model.policy().unit)
    worth = np.asarray(queue["probability"]) if saved is None else saved
    return queue.append_column("case", pa.array(case_numbers(view, queue["id"], worth), pa.int64())), saved
