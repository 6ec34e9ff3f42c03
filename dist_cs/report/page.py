"""report.html: the verdict in plain words, the queue to work from, and then the figures behind them."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.cases.case import Case
from dist_cs.report import charts, markup, ring, words
from dist_cs.report.figures import figure_table, segment_tables
from dist_cs.report.judged import Judged
from dist_cs.report.marks import LabelFile
from dist_cs.report.queue import HELD, case_cards, queue_rows, script_data
from dist_cs.report.record import Metrics, RelianceMetrics, given_cost

Card = tuple[str, str]  # a figure, and its words

_RELIED_ON = 12  # inputs
_SLIGHT = 0.005  # of the reliance

_STAGE_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "valid_auroc": ("Validation AUROC", "{:.3f}".format),
    "change": ("Against the best before", "{:+.3f}".format),
    "weight": ("Weight", "{:.2f}".format),
    "kept": ("Kept", markup.yes_or_no),
    "epochs": ("Epochs", str),
    "sweeps": ("Sweeps", str),
    "converged": ("Converged", markup.yes_or_no),
    "chosen": ("Chosen", lambda point: ", ".join(f"{name}={value:.3g}" for name, value in point.items())),
}


def render(
    metrics: Metrics,
    scores: pa.Table,
    queue: pa.Table,
    labels: LabelFile,
    cases: Sequence[Case] = (),
    explain_command: str = "",
) -> str:
    """`metrics` and `queue` are the contents of metrics.json and flagged.csv, and `scores` those that were judged."""
    judged, rows = Judged.of(metrics, scores), queue_rows(queue, grouped=bool(cases))
    plots = [charts.cost_chart(metrics, judged)] if len(judged) else []
    if judged.measured:
        plots += [charts.precision_chart(metrics, even := judged.evened()), charts.calibration_chart(metrics, even)]
    return markup.render(
        "report.html",
        script="queue.js" if rows else None,
        metrics=metrics,
        words=words,
        queue_cards=_queue_cards(metrics),
        queue_notes=_queue_notes(metrics, queue),
        test_cards=_test_cards(metrics),
        costs=words.mistakes(metrics),
        queue=script_data(metrics, queue, rows, labels),
        held=HELD,
        cases=case_cards(metrics, cases, rows),
        case_count=pc.max(queue["case"]).as_py() if cases else 0,
        ring=ring,
        explain_command=explain_command,
        plots=plots,
        figure_table=figure_table(metrics),
        segments=segment_tables(metrics.get("by", {})),
        reliance=_reliance(metrics),
        stages=_stages(metrics),
        convergence=charts.convergence_chart(metrics),
    )


def _is_doubted(metrics: Metrics) -> bool:
    """Say whether luck may explain the results. The page then boasts of no saving."""
    return metrics["verdict"]["finding"] in ("unclear", "no better than chance")


def _queue_cards(metrics: Metrics) -> list[Card]:
    queued, price = metrics["queued"], metrics["review_cost"]
    cards = [
        (f"{queued:,}", f"to review, of {words.rows(metrics['rows'])} scored"),
        (words.expected(metrics["expected_catches"]), f"of them are expected to be {metrics['label_word']}"),
    ]
    if price is not None:
        cards.append((words.money(queued * price), f"for these reviews, at {words.money(price)} each"))
    return cards


def _queue_notes(metrics: Metrics, queue: pa.Table) -> list[str]:
    notes, cost, price = words.change(metrics), given_cost(metrics), metrics["review_cost"]
    if not len(queue):
        return notes
    own = f"The first {words.rows(len(queue))}" if len(queue) < metrics["queued"] else "The queue"
    if (cost or metrics["cost_column"]) and not _is_doubted(metrics):
        saving = Judged.expected(metrics, queue).saving()
        verb = "save" if saving >= 0 else "lose"
        notes.append(f"{own} should {verb} {words.worth(abs(saving), price)}, against doing nothing.")
    if "flag_holds" in queue.column_names:
        holding = pc.sum(queue["flag_holds"]).as_py()
        notes.append(f"At every cost in the given interval, {holding:,} of the {len(queue):,} should pay.")
    return notes


def _test_cards(metrics: Metrics) -> list[Card]:
    test, word, mistakes = metrics["splits"]["test"], metrics["label_word"], metrics["mistakes"]
    if not test["n"]:
        return []
    cards = [
        (f"{test['caught']:,} of {test['positives']:,}", f"{word} test rows were caught"),
        (f"{test['caught']:,} of {test['flagged']:,}", "flags on test rows were right"),
    ]
    if mistakes and mistakes["measured"] and mistakes["flagging_none"] > 0:
        change = mistakes["these_flags"] / mistakes["flagging_none"] - 1
        if change > 0.01 or not _is_doubted(metrics):
            cards.append((f"{abs(change):.0%}", f"{'higher' if change > 0 else 'lower'} cost than doing nothing"))
    return cards


def _reliance(metrics: Metrics) -> list[RelianceMetrics]:
    felt = (one for one in metrics["reliance"] or () if one["share"] >= _SLIGHT)
    return sorted(felt, key=lambda one: -one["share"])[:_RELIED_ON]


def _stages(metrics: Metrics) -> list[list[str]]:
    """Return a heading and a row for each stage, with only the columns that some stage has."""
    rows: list[dict[str, Any]] = []
    best = None
    for stage in metrics["stages"]:
        score = stage.get("valid_auroc")
        rows.append({**stage, "change": None if score is None or best is None else score - best})
        best = best if score is None else max(score, best or 0)
    columns = {key: one for key, one in _STAGE_COLUMNS.items() if any(row.get(key) not in (None, {}) for row in rows)}
    cells = [
        [row["name"], *("" if row.get(key) is None else show(row[key]) for key, (_, show) in columns.items())]
        for row in rows
    ]
    return [["Stage", *(title for title, _ in columns.values())], *cells] if cells else []
