"""Gather and write the page of `explain --out`."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.cases.graph_view import GraphView
from dist_cs.cases.rings import ring_of
from dist_cs.data.table import Table
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.leads import Leads, kept_columns
from dist_cs.errors import InputError
from dist_cs.report.row_page import MOST_ROWS, Explained, render_rows
from dist_cs.run.cases import numbered, view_of
from dist_cs.run.folder import OutputFolder
from dist_cs.store.location import Location, Place, file_name, writing


def claim_page(out: Place, rows: int, *, overwrite: bool) -> Location:
    """Refuse now whatever would stop the page from being written later."""
    file = Location.of(out)
    if not file_name(str(out)).lower().endswith((".html", ".htm")) or file.is_folder():
        raise InputError(f"--out {file} must name a page, such as case.html.")
    if rows > MOST_ROWS:
        raise InputError(f"A page holds at most {MOST_ROWS} rows, and --node names {rows:,}. Make several pages.")
    if file.exists() and not overwrite:
        raise InputError(f"{file} exists already. Choose another --out, or add --overwrite.")
    OutputFolder.claim(file.parent, (), overwrite=True)
    return file


def write_page(
    file: Location, model: Estimator, table: Table, leads: Leads, rows: pa.Table, reasons: pa.Table, subject: str
) -> None:
    """Write a page on `rows`, which are some of the scores of `leads`."""
    view = view_of(table, leads.scores)
    queue, _ = numbered(model, view, leads.table())
    kept = kept_columns(table)
    for name, column in kept.items():
        rows = rows.append_column(name, column.take(pc.index_in(rows["id"], table.ids)))
    explained = [_explained(view, queue, row, reasons.to_pylist()) for row in rows.to_pylist()]
    page = render_rows(explained, list(kept), subject).encode(errors="replace")
    with writing(file):
        file.parent.make_folder()
        file.write(page)


def _explained(view: GraphView, queue: pa.Table, row: dict[str, Any], reasons: list[dict[str, Any]]) -> Explained:
    reasons = [reason for reason in reasons if reason["id"] == row["id"]]
    node, queued = view.find(pa.array([row["id"]], queue["id"].type)), view.find(queue["id"])
    cases, in_case = np.asarray(queue["case"]), np.zeros(len(queue), bool)
    standing = "It is not in the queue."
    if row["known"]:
        standing = f"It is not in the queue, since it is known {view.class_words[row['label']]}."
    elif node[0] in queued:
        case = cases[queued == node[0]][0]
        in_case = (cases == case) & (queued != node[0])
        standing = f"It is queued for review, in case {case:,}." if view.edge_types else "It is queued for review."
    ring = None
    if view.edge_types:
        named = pa.array([reason["name"] for reason in reasons if reason["kind"] == "neighbour"], pa.string())
        ring = ring_of(view, node, queued, view.find(named.cast(queue["id"].type)).tolist())
    return Explained(row, reasons, standing, queue["id"].filter(in_case).to_pylist(), ring)
