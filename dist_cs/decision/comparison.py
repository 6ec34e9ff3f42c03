"""Whether a new model is better than an earlier one, from the scores that both gave the same test rows."""

from typing import Literal, TypedDict

import numpy as np
import pyarrow as pa

from dist_cs.decision.bootstrap import Measured, figures, paired_intervals
from dist_cs.decision.scores import miss_costs
from dist_cs.decision.weighting import weights_in

Verdict = Literal["better", "worse", "not told apart"]

DECIDING = "auprc"  # it needs no cost or cut-off, and weighs the head of the ranking most
FEWEST = 5  # rows of each class, below which resampling them says too little for a verdict


class Difference(TypedDict):
    new: float | None
    old: float | None
    difference: float | None  # the new figure less the old
    interval: list[float] | None


class Paired(TypedDict):
    """Both models' figures on the same rows."""

    n: int
    positives: int
    differences: dict[str, Difference]


class Against(Paired):
    """Its own figures are of the test rows that the earlier fit had not queued."""

    verdict: Verdict
    queued: Paired | None  # the other test rows, if there are any
    together: Paired | None


def compare(new: pa.Table, old: pa.Table, queued: np.ndarray, cost: float | None, unit: float = 1.0) -> Against:
    """Compare two score tables of the same test rows, of which the earlier model had `queued` some.

    Those were picked by one of the two models. Leaving them out takes its best rows from it, so a verdict must hold
    both without them and with them.
    """
    fair = _paired(new.filter(~queued), old.filter(~queued), cost, unit)
    if not queued.any():
        return {"verdict": _verdict(fair), **fair, "queued": None, "together": None}
    apart, together = _paired(new.filter(queued), old.filter(queued), cost, unit), _paired(new, old, cost, unit)
    verdict: Verdict = _verdict(fair) if _verdict(fair) == _verdict(together) else "not told apart"
    return {"verdict": verdict, **fair, "queued": apart, "together": together}


def _paired(new: pa.Table, old: pa.Table, cost: float | None, unit: float) -> Paired:
    labels, costs = new["label"].fill_null(0).to_numpy(), miss_costs(new, cost)
    sides = [Measured(one["probability"].to_numpy(), one["flag"].to_numpy(), labels, costs, unit) for one in (new, old)]
    weights = weights_in(new)
    ours, theirs = (figures(*side, weights) for side in sides)
    intervals = paired_intervals(sides[0], sides[1], weights) if len(labels) else {}
    differences: dict[str, Difference] = {}
    for name, figure in ours.items():
        earlier = theirs[name]
        difference = None if figure is None or earlier is None else figure - earlier
        differences[name] = {"new": figure, "old": earlier, "difference": difference, "interval": intervals.get(name)}
    return {"n": len(labels), "positives": int(labels.sum()), "differences": differences}


def _verdict(paired: Paired) -> Verdict:
    interval = paired["differences"][DECIDING]["interval"]
    if interval is None or min(paired["positives"], paired["n"] - paired["positives"]) < FEWEST:
        return "not told apart"
    if interval[0] > 0:
        return "better"
    return "worse" if interval[1] < 0 else "not told apart"
