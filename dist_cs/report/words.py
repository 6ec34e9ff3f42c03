"""Sentences about a run that the report and the terminal share. The command line imports this as it starts."""

from typing import TYPE_CHECKING

from dist_cs.messages import counted
from dist_cs.report.record import CostEnds, Metrics, RunVerdict

if TYPE_CHECKING:
    from dist_cs.decision.comparison import Paired

_DRIFTING = 3  # columns
FEW = 20  # costly rows, below which whatever is worked out from them is rough
BOUNDS = (
    "The test figures count each unconfirmed row as innocent, so AUROC, AUPRC and precision are lower bounds, and the "
    "cost is not the true one."
)


def rows(count: int) -> str:
    return counted(count, "row")


def expected(catches: float) -> str:
    """Write an expected count, with a decimal where rounding would say 0 of something that is not."""
    return f"{catches:.1f}" if 0 < catches < 0.95 else f"{catches:,.0f}"


def label_word(metrics: Metrics) -> str:
    """Return what the costly class is called. A finished run of an older version, which --resume shows, has no word."""
    return metrics.get("label_word", "costly")


def money(value: float) -> str:
    return f"{value:,.2f}"


def amount(cost: float, review_cost: float | None) -> str:
    """Write a cost as a bare number: of money if a review has a price, or else of false alarms."""
    return f"{cost:,.0f}" if review_cost is None else money(cost)


def worth(cost: float, review_cost: float | None) -> str:
    """Write a cost with its unit."""
    if review_cost is not None:
        return money(cost)
    return f"{cost:,.{1 if 0 < abs(cost) < 10 and cost % 1 else 0}f} false alarms' worth"


def prices(cost: CostEnds, column: str | None, review_cost: float | None) -> str:
    """Say what each kind of mistake is taken to cost."""
    low, high, common = cost["low"], cost["high"], None
    if low is not None and high is not None:
        common = (
            f"{low:,.10g}" if low == high else f"{(low + high) / 2:,.10g}, the middle of {low:,.10g} to {high:,.10g}"
        )
    miss = common if column is None else f'its entry in "{column}"' + (f", or if blank {common}" if common else "")
    if review_cost is None:
        return f"A false alarm counts as 1, and a miss as {miss}."
    return f"In money, a needless review costs {review_cost:,.10g}, and a miss costs more than a catch by {miss}."


def mistakes(metrics: Metrics) -> str | None:
    """Set the cost of these flags' mistakes beside that of the two rules which need no model."""
    if (found := metrics.get("mistakes")) is None:
        return None
    price, count = metrics["review_cost"], found["rows"]
    start = f"On the {count:,} labelled test rows, mistakes cost"
    if not found["measured"]:
        which = "about" if metrics.get("prepared") else "the"  # a folder's may be counted from a weighted sample
        start = f"On {which} {count:,} rows with no known label, mistakes are expected to cost"
    return (
        f"{start} {worth(found['these_flags'], price)}, against {amount(found['flagging_none'], price)} "
        f"for doing nothing and {amount(found['flagging_all'], price)} for flagging all. "
        f"{prices(metrics['cost'], metrics['cost_column'], price)}"
    )


def rehearsal(metrics: Metrics) -> list[str]:
    """Say that the queue is a rehearsal, if it is."""
    if metrics.get("rehearsal") == "named test rows":
        return [
            "This queue is a rehearsal: the test rows that you named are queued as though they had no label. For real "
            "leads, leave out --split and --splits, here or in `dist-cs predict` with --labels."
        ]
    if metrics.get("rehearsal"):
        return [
            "This queue is a rehearsal: every row has a label, so rows are queued as though they had none. For real "
            "leads, add the rows that have no label yet, or score them with `dist-cs predict`."
        ]
    return []


def change(metrics: Metrics) -> list[str]:
    """Say how the queue differs from an earlier one, if it was compared with one."""
    if not (since := metrics.get("since")):
        return []
    return [
        f"Since the earlier run: {since['new']:,} new, {since['still']:,} still queued, and {since['left']:,} left "
        f"the queue, {since['labelled']:,} of them with a label."
    ]


def verdict_lines(verdict: RunVerdict) -> list[str]:
    """Return a verdict as the terminal shows it."""
    return [f"{verdict['headline']}.", verdict["grounds"], *verdict["caveats"]]


def comparison(metrics: Metrics) -> list[str]:
    """Say how the model fared against an earlier one, if it was compared with one."""
    if (against := metrics.get("against")) is None:
        return []
    verdicts = {
        "better": "This model is better than the earlier one.",
        "worse": "This model is worse than the earlier one.",
        "not told apart": "This model and the earlier one are not told apart.",
    }
    word = label_word(metrics)
    lines = [verdicts[against["verdict"]], _paired(against, "that neither learnt from", word)]
    if against["queued"] is not None and against["together"] is not None:
        lines.append(_paired(against["queued"], "that the earlier run had queued, a biased sample", word))
        lines.append(_paired(against["together"], "in all, where a verdict must hold too", word))
    return lines


def _paired(paired: "Paired", which: str, word: str) -> str:
    count, auprc = paired["n"], paired["differences"]["auprc"]
    start = f"On {counted(count, 'test row')} {which} ({paired['positives']:,} {word})"
    if auprc["interval"] is None or not 0 < paired["positives"] < count:
        return f"{start}, no ranking can be measured."
    low, high = auprc["interval"]
    return (
        f"{start}, AUPRC went from {auprc['old']:.3f} to {auprc['new']:.3f}: {auprc['difference']:+.3f}, with a 95% "
        f"interval of {low:+.3f} to {high:+.3f}."
    )


def monitored(metrics: Metrics) -> list[list[str]]:
    """Return a table that sets the new rows beside the fit's. Of the columns, it has those that moved most."""
    checks = metrics.get("monitoring", [])
    drift = sorted((one for one in checks if one["kind"] == "drift"), key=lambda one: -one["value"])
    shown = [*(one for one in checks if one["kind"] != "drift"), *drift[:_DRIFTING]]
    lines = [[*one["words"], "unusual" if one["alarm"] else ""] for one in shown]
    return [["", "New rows", "At the fit", ""], *lines] if lines else []


def cutoff(metrics: Metrics) -> str:
    start = "Flags follow" if metrics["threshold"] is None else f"The cut-off is {metrics['threshold']:.3g}:"
    return f"{start} {metrics['threshold_source']}."


def _of_confirmed(metrics: Metrics) -> str:
    share, rate = metrics["sample_rate"], metrics["base_rate"]
    words = f"Confirmed {label_word(metrics)} rows are {100 * share:.3g}% of the rows, and the rest are unknown"
    if rate is None:
        return f"{words}. Without --base-rate the probabilities are lower bounds."
    listed = min(share / rate, 1)
    return f"{words}. At a base rate of {100 * rate:.3g}%, {listed:.0%} of them are confirmed."


def calibration(metrics: Metrics) -> str:
    if metrics.get("positives_only"):
        return _of_confirmed(metrics)
    count, share = metrics["sample_rows"], metrics["sample_rate"]
    words = (
        f"Probabilities are calibrated on {count:,} held-out labelled rows, {share:.1%} of them {label_word(metrics)}"
    )
    if metrics["base_rate"] is not None:
        words += f", and corrected to a population with {100 * metrics['base_rate']:.3g}%"
    return f"{words}."
