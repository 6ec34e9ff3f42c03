"""Gather and write the page of `explain --out`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.cases.graph_view import GraphView, Nodes
from dist_cs.cases.history import Event, events, histories
from dist_cs.cases.rings import cited_by, ring_of
from dist_cs.data.graph import Graph
from dist_cs.data.table import Table
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.leads import Leads, kept_columns
from dist_cs.errors import InputError
from dist_cs.features.amounts import choose_amounts
from dist_cs.report.row_page import MOST_ROWS, Explained, RowPage, render_rows, shown_reasons
from dist_cs.run.cases import numbered, view_of
from dist_cs.run.finished import FinishedRun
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


@dataclass(frozen=True)
class Evidence:
    """All that a page is made from. `run` is there if these are its rows, and its queue is then the one that counts."""

    model: Estimator
    table: Table
    leads: Leads
    run: FinishedRun | None

    def write(self, file: Location, rows: pa.Table, reasons: pa.Table, subject: str, warnings: Sequence[str]) -> None:
        """Write a page on `rows`, which are some of the scores."""
        table, view = self.table, view_of(self.table, self.leads.scores)
        queue = self.run.queue if self.run else numbered(self.model, view, self.leads.table())[0]
        explained = [self._explained(view, queue, row, reasons.to_pylist()) for row in rows.to_pylist()]
        source = "The rank and the queue are those of these files and flags, as `dist-cs predict` would give them."
        if self.run:
            source = f"The rank, the queue and the case are those of the run: {self.run.metrics['command_line']}."
            warnings = list(dict.fromkeys([*warnings, *self.run.metrics["warnings"]]))
        amounts = list(choose_amounts(table)) if isinstance(table, Graph) and table.timed else []
        clock = table.line.clock if table.timed else None
        page = RowPage(subject, source, view.class_words, warnings, clock, amounts, self.model.review_cost)
        with writing(file):
            file.parent.make_folder()
            file.write(render_rows(explained, page).encode(errors="replace"))

    def _explained(
        self, view: GraphView, queue: pa.Table, row: dict[str, Any], every: list[dict[str, Any]]
    ) -> Explained:
        reasons, id = (
            shown_reasons([one for one in every if one["id"] == row["id"]]),
            pa.array([row["id"]], queue["id"].type),
        )
        node, queued, cases = view.find(id), view.find(queue["id"]), np.asarray(queue["case"])
        places = np.flatnonzero(queued == node[0]).tolist()
        case = int(cases[places[0]]) if places else None
        mates = queue["id"].filter((cases == case) & (queued != node[0])).to_pylist() if places else []
        kept = {
            name: cells.take(pc.index_in(id, self.table.ids))[0].as_py()
            for name, cells in kept_columns(self.table).items()
        }

        def verdicts(nodes: Nodes) -> tuple[np.ndarray, np.ndarray]:
            return self._verdicts(view, nodes)

        (itself,), timed = (
            events(view, node, float(np.nan_to_num(view.facts(node).time[0], nan=np.inf)), verdicts),
            self.table.timed,
        )
        cited, ring = cited_by(view, {int(node[0]): reasons}, id.type), None
        if any(not (timed and kind.link) for kind in view.edge_types) or cited[int(node[0])].neighbours:
            ring = ring_of(view, node, queued, cited)
        past = list(histories(view, int(node[0]), verdicts)) if timed else []
        standing = self._standing(view, row, itself, case)
        return Explained(
            row, itself, kept, reasons, standing, mates, ring, past, (places[0] + 1, len(queue)) if places else None
        )

    def _standing(self, view: GraphView, row: dict[str, Any], itself: Event, case: int | None) -> str:
        """Say whether a row is queued, and what it is known to be."""
        label = itself.latest if row["label"] is None else row["label"]
        said = "It is not in the queue."
        if case is not None:
            said = f"It is queued for review, in case {case:,}." if view.edge_types else "It is queued for review."
        elif row["known"]:
            said = f"It is not in the queue, since it is known {view.class_words[label]}."
        if label < 0:
            return said
        when = ""
        if self.table.timeline is not None and not math.isnan(itself.known_at):
            when = f", as of {self.table.timeline.clock.words(itself.known_at)}"
        if row["known"]:
            return said + f" That is confirmed{when}." * bool(when)
        return f"{said} It is confirmed {view.class_words[label]}{when}. Its score does not rest on that label."

    def _verdicts(self, view: GraphView, nodes: Nodes) -> tuple[np.ndarray, np.ndarray]:
        """Return some rows' latest labels, even those that are not yet due, and when they became known."""
        table, rows = self.table, nodes
        if table.verdicts is None:
            return view.facts(nodes).label, np.full(len(nodes), np.nan)
        if table.unheld:
            ids = pa.array(view.names(nodes)).cast(table.ids.type)
            table = table.including(ids.to_pylist())
            rows = np.asarray(pc.index_in(ids, table.ids))
        assert table.verdicts is not None
        labels, times = table.verdicts.latest(len(table))
        return labels[rows], times[rows]
