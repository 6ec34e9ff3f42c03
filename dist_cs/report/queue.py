"""The queue as the page's script takes it, and the first cases."""

import re
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.cases.case import LISTED_ROWS, Case
from dist_cs.decision.leads import OWN_COLUMNS
from dist_cs.decision.reason_words import odds_words
from dist_cs.report import words
from dist_cs.report.marks import LabelFile
from dist_cs.report.markup import shortened
from dist_cs.report.record import Metrics

HELD = 5_000  # rows of a queue that the page holds
PAGE = 20  # rows that it shows at a time
_KEPT = 8  # columns
_REASONS = 9  # of a row
_LONGEST_REASON = 200  # characters
_REASON = re.compile(r"(.*?) \((\+\d+\.\d+)\)(?:; |$)", re.DOTALL)


class QueueRow(NamedTuple):
    """The script takes it as a list, in this order."""

    place: int  # in the queue, from 1
    id: str  # as text, since a script's numbers would round a long one
    rank: int
    probability: float
    saving: float | None
    case: int | None
    holds: bool | None
    new: bool
    reasons: list[tuple[str, str]]  # what it is, and what it does to the odds
    kept: list[str | None]


class CaseCard(NamedTuple):
    case: Case
    summary: str
    rows: list[QueueRow]


def kept_names(queue: pa.Table) -> list[str]:
    return [name for name in queue.column_names if name not in OWN_COLUMNS][:_KEPT]


def queue_rows(queue: pa.Table, *, grouped: bool) -> list[QueueRow]:
    """`grouped` says whether the rows have edges or links, without which a case is no more than its row."""
    kept = kept_names(queue)
    return [
        QueueRow(
            place=place,
            id=str(row["id"]),
            rank=row["rank"],
            probability=float(f"{row['probability']:.6g}"),
            saving=round(row["expected_saving"], 2) if "expected_saving" in row else None,
            case=row["case"] if grouped else None,
            holds=row.get("flag_holds"),
            new=row.get("change") == "new",
            reasons=_reasons(row["reasons"] or ""),
            kept=[_kept_cell(row[name]) for name in kept],
        )
        for place, row in enumerate(queue.slice(0, HELD).to_pylist(), 1)
    ]


def script_data(metrics: Metrics, queue: pa.Table, rows: list[QueueRow], labels: LabelFile) -> dict[str, Any]:
    """Return all that templates/queue.js reads. Marks are kept under `key`, which no other queue has."""
    identity = repr([metrics["subject"], labels["header"], labels["classes"], [row.id for row in rows]])
    return {
        "key": f"dist-cs marks {sha256(identity.encode()).hexdigest()[:20]}",
        "page": PAGE,
        "whole": len(rows) == len(queue),
        "kept": [shortened(name, 20) for name in kept_names(queue)],
        "labels": labels,
        "rows": rows,
    }


def case_cards(metrics: Metrics, cases: Sequence[Case], rows: list[QueueRow]) -> list[CaseCard]:
    return [
        CaseCard(case, _summary(metrics, case), [row for row in rows if row.case == case.number][:LISTED_ROWS])
        for case in cases
    ]


def _summary(metrics: Metrics, case: Case) -> str:
    count, catches = len(case.rows), words.expected(pc.sum(case.rows["probability"]).as_py())
    summary = "One row." if count == 1 else f"{words.rows(count)}, about {catches} of them {metrics['label_word']}."
    if case.saving is not None:
        summary += f" A review should save {words.worth(case.saving, metrics['review_cost'])}."
    if (drawn := sum(node.role == "member" for node in case.ring.nodes)) < count:
        summary += f" The picture has {drawn} of them."
    return summary


def _kept_cell(value: object) -> str | None:
    if value is None or value != value:
        return None
    return f"{value:.15g}" if isinstance(value, float) else shortened(value, 80)


def _reasons(text: str) -> list[tuple[str, str]]:
    found = _REASON.findall(text)[:_REASONS] or [(text, "")] * bool(text)
    return [(shortened(reason, _LONGEST_REASON), _odds(effect)) for reason, effect in found]


@cache
def _odds(effect: str) -> str:
    return effect and odds_words(float(effect))
