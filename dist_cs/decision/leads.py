"""Which rows go to review. A row with a label is no lead, unless the queue is a rehearsal."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.data.table import Table
from dist_cs.decision.figures import added_tallies, tally
from dist_cs.decision.scores import candidates, last_lead, may_queue, within_budget

# Why labelled rows are queued as though they had no label.
Rehearsal = Literal["named test rows", "every row labelled"]

# The queue's own columns, whose names a kept column cannot take.
OWN_COLUMNS = (
    *("id", "rank", "probability", "flag", "known", "label", "split", "cost", "expected_saving", "flag_holds"),
    *("change", "case", "reasons"),
)


class Totals(NamedTuple):
    rows: int
    flagged: int
    queued: int
    expected_catches: float
    segments: pa.Table  # the tally of each value of --by

    @classmethod
    def of_parts(cls, parts: list["Totals"]) -> "Totals":
        rows, flagged, queued, catches, segments = zip(*parts, strict=True)
        return cls(sum(rows), sum(flagged), sum(queued), sum(catches), added_tallies(list(segments)))


@dataclass(frozen=True)
class Leads:
    """The queue that follows from some scores."""

    rows: Table  # those that were ranked
    scores: pa.Table
    rehearsal: Rehearsal | None

    # Of a prepared graph, the rows are only those that the driver holds.
    totals: Totals | None = None  # of all its rows
    last_listed: int | None = None  # the rank of the last lead that is among them with all before it
    figured: pa.Table | None = None  # the scores of a sample of all its rows, with their weights

    @property
    def queued(self) -> np.ndarray:
        """Mark the rows of the queue."""
        known, flags = (self.scores[name].to_numpy() for name in ("known", "flag"))
        queued: np.ndarray = flags & may_queue(self.rows, known, rehearsal=self.rehearsal is not None)
        return queued if self.last_listed is None else queued & (self.scores["rank"].to_numpy() <= self.last_listed)

    def table(self) -> pa.Table:
        """Return the queued rows, best first: their scores, `change` if there is an earlier queue, and kept columns."""
        queued, review = self.queued, self.rows.review
        queue = self.scores.filter(queued)
        if review.earlier is not None:
            change = pc.if_else(pa.array(review.earlier[queued]), "still", "new")
            queue = queue.append_column("change", change)
        for name, column in kept_columns(self.rows).items():
            queue = queue.append_column(name, column.filter(queued))
        return queue.sort_by("rank")

    def counts(self) -> Totals:
        """Count the rows, the flags and the queue, and add up the queue's probabilities."""
        if self.totals is not None:
            return self.totals
        flagged, queue = pc.sum(self.scores["flag"], min_count=0).as_py(), self.table()
        segments = tally(self.rows.review.segments, self.scores["flag"].to_numpy(), self.queued)
        return Totals(
            len(self.scores), flagged, len(queue), pc.sum(queue["probability"], min_count=0).as_py(), segments
        )

    def judged(self, budget: int | None) -> pa.Table:
        """Return the scores as the test figures see them: a budget is spent without regard to --only and --exclude."""
        scores = self.scores if self.figured is None else self.figured
        if budget is not None and self.rows.review.allowed is not None:
            rows = candidates(self.rows, self.scores["known"].to_numpy(), rehearsal=self.rehearsal is not None)
            last = last_lead(self.scores["rank"].to_numpy()[rows], budget)
            flags = within_budget(scores["rank"].to_numpy(), scores["known"].to_numpy(), last)
            scores = scores.set_column(scores.column_names.index("flag"), "flag", pa.array(flags))
        return scores


def kept_columns(table: Table) -> dict[str, pa.ChunkedArray]:
    """Return the columns of --keep under their names in the queue."""
    columns = {}
    for name, column in table.review.kept.items():
        title = name
        while title in OWN_COLUMNS or (title != name and title in table.review.kept):
            title = f"kept_{title}"
        columns[title] = column
    return columns


def ranked_rows(table: Table) -> np.ndarray:
    """Mark the rows that get a rank. Those before --from are only their history."""
    if table.timeline is None or table.timeline.start is None:
        return np.ones(len(table), bool)
    return table.times >= table.timeline.start
