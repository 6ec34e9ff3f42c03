"""Sentences about a run that the report and the terminal share. The command line imports this as it starts."""

from typing import TYPE_CHECKING

from dist_cs.messages import counted
from dist_cs.report.record import Metrics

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


def queue_notes(metrics: Metrics) -> list[str]:
    """Say whether the queue is a rehearsal, and how it has changed. A resumed run of an older version says neither."""
    notes = []
    if metrics.get("rehearsal") == "named test rows":
        notes.append(
            "This queue is a rehearsal: the test rows that you named are queued as though they had no label. For real "
            "leads, leave out --split and --splits, here or in `dist-cs predict` with --labels."
        )
    elif metrics.get("rehearsal"):
        notes.append(
            "This queue is a rehearsal: every row has a label, so rows are queued as though they had none. For real "
            "leads, add the rows that have no label yet, or score them with `dist-cs predict`."
        )
    if since := metrics.get("since"):
        notes.append(
            f"Since the earlier run: {since['new']:,} new, {since['still']:,} still queued, and {since['left']:,} left "
            f"the queue, {since['labelled']:,} of them with a label."
        )
    return notes


def comparison(metrics: Metrics) -> list[str]:
    """Say how the model fared against an earlier one, if it was compared with one."""
    if (against := metrics.get("against")) is None:
        return []
    verdicts = {
        "better": "This model is better than the earlier one.",
        "worse": "This model is worse than the earlier one.",
        "not told apart": "This model and the earlier one are not told apart.",
    }
    lines = [verdicts[against["verdict"]], _paired(against, "that neither learnt from")]
    if against["queued"] is not None and against["together"] is not None:
        lines.append(_paired(against["queued"], "that the earlier run had queued, a biased sample"))
        lines.append(_paired(against["together"], "in all, where a verdict must hold too"))
    return lines


def _paired(paired: "Paired", which: str) -> str:
    count, auprc = paired["n"], paired["differences"]["auprc"]
    start = f"On {counted(count, 'test row')} {which} ({paired['positives']:,} costly)"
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
    words = f"Confirmed cases are {100 * share:.3g}% of the rows, and the rest are unknown"
    if rate is None:
        return f"{words}. Without --base-rate the probabilities are lower bounds. {BOUNDS}"
    listed = min(share / rate, 1)
    return f"{words}. At a base rate of {100 * rate:.3g}%, {listed:.0%} of the cases are confirmed. {BOUNDS}"


def calibration(metrics: Metrics) -> str:
    if metrics.get("positives_only"):
        return _of_confirmed(metrics)
    count, share = metrics["sample_rows"], metrics["sample_rate"]
    words = f"Probabilities are calibrated on {count:,} held-out labelled rows, {share:.1%} of them costly"
    if metrics["base_rate"] is not None:
        words += f", and corrected to a population with {100 * metrics['base_rate']:.3g}%"
    if (costly := round(count * share)) < FEW:
        words += f". That is only {rows(costly)} of the costly class, so they are rough"
    return f"{words}."
