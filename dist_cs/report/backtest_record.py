"""The shape of a backtest's metrics.json, and the sentences that its report and the terminal share."""

from typing import TypedDict

from dist_cs.evaluate.backtest_outcome import Outcome, PeriodMetrics
from dist_cs.messages import counted
from dist_cs.report.record import Classes, CostEnds
from dist_cs.report.words import expected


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
    cost: CostEnds
    cost_column: str | None
    threshold: float | None
    budget: int | None
    base_rate: float | None
    horizon: str
    periods: list[PeriodMetrics]
    total: Outcome  # sums, except that AUROC and AUPRC are the means of the periods that have one
    run: BacktestRun
    warnings: list[str]


def findings(metrics: BacktestMetrics) -> list[str]:
    """Say what the reviews caught, and what the counts leave out."""
    total = metrics["total"]
    sentences = [
        f"In {counted(len(metrics['periods']), 'period')} of {metrics['horizon']}, "
        f"{counted(total['queued_labelled'], 'review')} caught {total['caught']:,} of "
        f"{counted(total['positives'], 'case')}. The models expected {expected(total['expected_labelled'])}, and "
        f"flagging at random would catch {expected(total['random_catches'])}."
    ]
    if total["unreachable"]:
        sentences.append(
            f"Not counted: {counted(total['unreachable'], 'case')} on nodes that had no edge when their period began."
        )
    if unlabelled := total["rows"] - total["labelled"]:
        sentences.append(
            f"Not counted: {counted(unlabelled, 'row')} with no label, or still within the delay, "
            f"{total['queued'] - total['queued_labelled']:,} of them queued."
        )
    return sentences


def period_cells(metrics: BacktestMetrics) -> list[list[str]]:
    """Return the table of periods as text: a heading, a row for each period, and their total."""
    total = metrics["total"]
    outcomes: list[tuple[str, Outcome]] = [(period["start"], period) for period in metrics["periods"]]
    rows = []
    for name, outcome in [*outcomes, ("all", total)]:
        cells = {
            "from": name,
            "caught": f"{outcome['caught']:,}",
            "expected": f"{outcome['expected_labelled']:,.1f}",
            "at random": f"{outcome['random_catches']:,.1f}",
            "cases": f"{outcome['positives']:,}",
            "queued": f"{outcome['queued']:,}",
            "rows": f"{outcome['rows']:,}",
            "AUROC": _figure(outcome["auroc"], ".3f"),
            "AUPRC": _figure(outcome["auprc"], ".3f"),
        }
        if total["unreachable"]:
            cells["unreachable"] = f"{outcome['unreachable']:,}"
        if total["cost"] is not None:
            cells["cost"] = _figure(outcome["cost"], ",.0f")
        if any(_remark(period) for period in metrics["periods"]):
            cells[""] = _remark(outcome)
        rows.append(cells)
    return [list(rows[0]), *(list(cells.values()) for cells in rows)]


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _remark(outcome: Outcome) -> str:
    if not outcome["rows"]:
        return "no rows"
    if not outcome["labelled"]:
        return "no labels"
    return "" if outcome["positives"] else "no positives"
