"""Whether the queues of a backtest would have paid, and which period went worst."""

import math
from collections.abc import Sequence

from scipy.special import ndtr, pdtrc

from dist_cs.evaluate.backtest_outcome import Outcome, PeriodMetrics
from dist_cs.messages import counted
from dist_cs.report import words
from dist_cs.report.backtest_record import BacktestMetrics, is_incomplete
from dist_cs.report.record import Finding, RunVerdict
from dist_cs.report.verdict import deviations, finding_from

_COMPARABLE = 0.95  # of the largest share of labelled rows that any period has


def worst_period(periods: Sequence[PeriodMetrics]) -> str | None:
    """Return the start of the period that prevented the least share of its loss, or caught the least share.

    A period that lacks many more of its labels than the others do is not compared with them.
    """
    judged = [period for period in periods if period["positives"]]
    fullest = max((period["labelled"] / period["rows"] for period in judged), default=0)
    compared = [period for period in judged if period["labelled"] / period["rows"] >= _COMPARABLE * fullest]
    return min(compared, key=_success)["start"] if len(compared) > 1 else None


def verdict_of(metrics: BacktestMetrics) -> RunVerdict:
    total, word, finding = metrics["total"], metrics["label_word"], _finding(metrics)
    grounds = [
        f"In {counted(len(metrics['periods']), 'period')} of {metrics['horizon']}, "
        f"{counted(total['queued_labelled'], 'review')} would have caught {total['caught']:,} of "
        f"{counted(total['positives'], f'{word} row')}.",
        f"The models expected {words.expected(total['expected_labelled'])} of those reviews to be catches, and as many "
        f"at random would catch {words.expected(total['random_catches'])}.",
        _break_even(total) if total["cost"] is None else _costs(metrics),
        _worst(metrics),
    ]
    return {
        "finding": finding,
        "headline": _headline(total, finding, word),
        "grounds": " ".join(filter(None, grounds)),
        "caveats": _caveats(metrics),
    }


def _success(outcome: Outcome) -> float:
    if outcome["saving"] is not None and outcome["cost_flagging_none"]:
        return outcome["saving"] / outcome["cost_flagging_none"]
    return outcome["caught"] / outcome["positives"]


def _finding(metrics: BacktestMetrics) -> Finding:
    total = metrics["total"]
    if total["auroc"] is None:
        return "not tested"
    each = [
        deviations(period["auroc"], period["labelled"], period["positives"])
        for period in metrics["periods"]
        if period["auroc"] is not None
    ]
    luck = ndtr(-sum(each) / math.sqrt(len(each)))  # Stouffer's way to join tests
    if total["caught"]:
        luck = min(luck, pdtrc(total["caught"] - 1, total["random_catches"]))
    return finding_from(luck, total["auroc"], min(total["positives"], total["labelled"] - total["positives"]))


def _headline(total: Outcome, finding: Finding, word: str) -> str:
    if finding == "not tested":
        return "No period has labels of both classes, so nothing was tested"
    if finding != "better than chance":
        return f"These models {'may be' if finding == 'unclear' else 'were'} no better than chance"
    ours, nothing, everything = total["cost"], total["cost_flagging_none"], total["cost_flagging_all"]
    if ours is None or nothing is None or everything is None:
        return f"These models found {word} rows better than chance"
    if ours < min(nothing, everything):
        return "This would have paid"
    return f"This would not have paid: {'doing nothing' if nothing <= everything else 'flagging all'} cost no more"


def _costs(metrics: BacktestMetrics) -> str:
    total, price = metrics["total"], metrics["review_cost"]
    ours, nothing, everything = (total["cost"] or 0, total["cost_flagging_none"] or 0, total["cost_flagging_all"] or 0)
    return (
        f"Mistakes cost {words.worth(ours, price)}, against {words.amount(nothing, price)} for doing nothing and "
        f"{words.amount(everything, price)} for flagging all."
    )


def _break_even(total: Outcome) -> str:
    """Say at which costs of a miss the flags beat both rules that need no model."""
    if not total["caught"]:
        return "With no catch, it would have paid at no cost of a miss."
    false_alarms, missed = total["queued_labelled"] - total["caught"], total["positives"] - total["caught"]
    passed = total["labelled"] - total["positives"] - false_alarms
    limit = f"if a miss costs less than {passed / missed:,.1f}" if missed else "at any cost"
    return (
        f"That beats doing nothing if a miss costs more than {false_alarms / total['caught']:,.1f} false alarms, and "
        f"beats flagging all {limit}. Give --cost for the sums."
    )


def _worst(metrics: BacktestMetrics) -> str:
    worst = next((period for period in metrics["periods"] if period["start"] == metrics["worst_period"]), None)
    if worst is None:
        return ""
    sentence = f"The worst period began on {worst['start']}: it caught {worst['caught']:,} of {worst['positives']:,}"
    if worst["saving"] is None or not worst["cost_flagging_none"]:
        return f"{sentence}."
    share = _success(worst)
    return f"{sentence}, and cost {abs(share):.0%} {'less' if share >= 0 else 'more'} than doing nothing."


def _caveats(metrics: BacktestMetrics) -> list[str]:
    total, word, caveats = metrics["total"], metrics["label_word"], []
    if incomplete := [period["start"] for period in metrics["periods"] if is_incomplete(period)]:
        which = f"the period from {incomplete[0]}" if len(incomplete) == 1 else f"{len(incomplete)} periods"
        caveats.append(
            f"The labels of {which} are not all in. Not counted: {counted(total['rows'] - total['labelled'], 'row')} "
            f"with no label, or still within the delay, {total['queued'] - total['queued_labelled']:,} of them queued."
        )
    if total["unreachable"]:
        caveats.append(
            f"Not counted: {counted(total['unreachable'], f'{word} node')} with no edge before the period began."
        )
    if 0 < total["positives"] < words.FEW:
        caveats.append(f"With so few {word} rows these figures are rough.")
    return caveats
