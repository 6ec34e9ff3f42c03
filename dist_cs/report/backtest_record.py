"""The shape of a backtest's metrics.json, and the table that its report and the terminal share."""

from typing import TYPE_CHECKING, NotRequired, TypedDict

from dist_cs.evaluate.backtest_outcome import Outcome, PeriodMetrics
from dist_cs.report.record import Classes, CostEnds, RunVerdict
from dist_cs.report.words import amount

if TYPE_CHECKING:
    from dist_cs.decision.figures import Segment


class BacktestRun(TypedDict):
    workers: int
    restarts: int
    seconds: float


class BacktestMetrics(TypedDict):
    format_version: int
    version: str
    command: str
    command_line: str
    subject: str
    data: list[str]
    method: str
    preset: str
    seed: int
    classes: Classes
    label_word: str
    cost: CostEnds
    cost_column: str | None
    review_cost: float | None
    threshold: float | None
    budget: int | None
    base_rate: float | None
    horizon: str
    periods: list[PeriodMetrics]
    total: Outcome  # sums, except that AUROC and AUPRC are the means of the periods that have one
    worst_period: str | None  # its start
    by: NotRequired[dict[str, list["Segment"]]]
    verdict: RunVerdict
    run: BacktestRun
    warnings: list[str]


def is_incomplete(outcome: Outcome) -> bool:
    """Say whether some rows have no label yet."""
    return outcome["labelled"] < outcome["rows"]


def period_cells(metrics: BacktestMetrics) -> list[list[str]]:
    """Return the table of periods as text: a heading, a row for each period, and their total.

    A column has the name that it has in periods.parquet.
    """
    total, price = metrics["total"], metrics["review_cost"]
    outcomes: list[tuple[str, Outcome]] = [(period["start"], period) for period in metrics["periods"]]
    rows = []
    for name, outcome in [*outcomes, ("all", total)]:
        cells = {
            "start": name,
            "rows": f"{outcome['rows']:,}",
            "positives": f"{outcome['positives']:,}",
            "queued": f"{outcome['queued']:,}",
            "expected catches": f"{outcome['expected_catches']:,.1f}",
        }
        if total["queued_labelled"] < total["queued"]:
            cells["queued labelled"] = f"{outcome['queued_labelled']:,}"
            cells["expected labelled"] = f"{outcome['expected_labelled']:,.1f}"
        cells["caught"] = f"{outcome['caught']:,}"
        cells["random catches"] = f"{outcome['random_catches']:,.1f}"
        if total["unreachable"]:
            cells["unreachable"] = f"{outcome['unreachable']:,}"
        for title, figure in (("AUROC", outcome["auroc"]), ("AUPRC", outcome["auprc"])):
            cells[title] = "-" if figure is None else f"{figure:.3f}"
        for title, cost in (("cost", outcome["cost"]), ("saving", outcome["saving"])):
            if cost is not None:
                cells[title] = amount(cost, price)
        cells[""] = "" if outcome is total else _remark(outcome, metrics, name)
        rows.append(cells)
    return [list(rows[0]), *(list(cells.values()) for cells in rows)]


def _remark(outcome: Outcome, metrics: BacktestMetrics, start: str) -> str:
    if not outcome["rows"]:
        return "no rows"
    remarks = ["worst"] if start == metrics["worst_period"] else []
    if is_incomplete(outcome):
        remarks.append("labels not all in")
    if outcome["labelled"] and not outcome["positives"]:
        remarks.append("no positives")
    return "; ".join(remarks)
