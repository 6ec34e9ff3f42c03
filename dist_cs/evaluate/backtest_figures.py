"""A backtest's figures. Each comes from the score table and the cost alone."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, cast

import pyarrow as pa

from dist_cs.decision.policy import Policy
from dist_cs.decision.scores import labelled_in, miss_costs
from dist_cs.decision.weighting import weights_in
from dist_cs.evaluate.backtest_outcome import Outcome, PeriodMetrics
from dist_cs.metrics import Confusion, Ranking, auprc, auroc, defined, row_costs

_COLUMNS = pa.schema(
    [(name, pa.int64()) for name in ("rows", "positives", "unreachable", "queued", "caught")]
    + [(name, pa.float64()) for name in ("expected_catches", "auroc", "auprc", "cost")]
    + [(name, pa.int64()) for name in ("labelled", "queued_labelled")]
    + [(name, pa.float64()) for name in ("expected_labelled", "random_catches")]
    + [(name, pa.float64()) for name in ("cost_flagging_none", "cost_flagging_all", "saving")]
)


def outcome_of(scores: pa.Table, policy: Policy) -> Outcome:
    """Return the figures of some of one period's scores."""
    labelled, queue = labelled_in(scores, "test"), scores.filter(scores["flag"])
    probabilities, labels = labelled["probability"].to_numpy(), labelled["label"].to_numpy()
    flags, misses = labelled["flag"].to_numpy().astype(bool), miss_costs(labelled, policy.miss)
    positives, reviews = int((labels == 1).sum()), int(flags.sum())
    ours, nothing, everything = (
        None if misses is None else float(row_costs(rule, labels, misses, policy.unit).sum())
        for rule in (flags, False, True)
    )
    return {
        "rows": len(scores),
        "labelled": len(labelled),
        "positives": positives,
        "unreachable": 0,
        "queued": len(queue),
        "queued_labelled": reviews,
        "caught": int(Confusion.of(flags, labels).caught),
        "expected_catches": float(queue["probability"].to_numpy().sum()),
        "expected_labelled": float(probabilities[flags].sum()),
        "random_catches": reviews * positives / max(len(labelled), 1),
        "auroc": auroc(probabilities, labels) if positives else None,
        "auprc": auprc(probabilities, labels) if positives else None,
        "cost": ours,
        "cost_flagging_none": nothing,
        "cost_flagging_all": everything,
        "saving": None if ours is None or nothing is None else nothing - ours,
    }


def outcome_in_parts(parts: Sequence[Outcome], sample: pa.Table, unreachable: int) -> Outcome:
    """Return the figures of one period from those of its parts. The ranking is judged on a weighted sample."""
    total = total_of(parts)
    total["unreachable"] = unreachable
    if len(parts) == 1:
        return total
    labelled = labelled_in(sample, "test")
    weights = weights_in(labelled)
    ranking = Ranking.of(
        labelled["probability"].to_numpy(), labelled["label"].to_numpy(), 1 if weights is None else weights
    )
    total["random_catches"] = total["queued_labelled"] * total["positives"] / max(total["labelled"], 1)
    total["auroc"], total["auprc"] = (
        (defined(ranking.auroc), defined(ranking.auprc)) if total["positives"] else (None, None)
    )
    return total


def total_of(periods: Sequence[Outcome]) -> Outcome:
    """Add the periods up. Each has a model of its own, so their rankings are averaged and never pooled."""
    total: dict[str, Any] = {}
    for name in Outcome.__annotations__:
        values = [value for period in periods if (value := cast(dict[str, Any], period)[name]) is not None]
        combine = fmean if name in ("auroc", "auprc") else sum
        total[name] = combine(values) if values else None
    return cast(Outcome, total)


def periods_table(starts: pa.Array, periods: Sequence[PeriodMetrics]) -> pa.Table:
    """Return the columns of periods.parquet."""
    return pa.Table.from_pylist(periods, _COLUMNS).add_column(0, "start", starts)
