"""The figures of a subset's labelled rows, and those of each segment that --by names."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.decision.bootstrap import Measured, figures, intervals
from dist_cs.decision.policy import Policy
from dist_cs.decision.scores import labelled_in, miss_costs
from dist_cs.decision.weighting import weights_in
from dist_cs.errors import warn
from dist_cs.messages import shown
from dist_cs.metrics import Confusion, wilson_interval

MOST_SEGMENTS = 100  # of one column
SEGMENT = "segment/"  # starts the name of a column of --by that a weighted sample of scores brings along

_COUNTS = ("rows", "flagged", "queued")
_TALLY = pa.schema([("column", pa.string()), ("value", pa.string()), *((name, pa.int64()) for name in _COUNTS)])


class SplitMetrics(TypedDict):
    """The figures of one subset's labelled rows. An undefined figure is None, and only the test's have intervals."""

    n: int
    positives: int
    flagged: int
    caught: int
    auroc: float | None
    auprc: float | None
    f1: float | None
    precision: float | None
    recall: float | None
    mean_cost: float | None
    sampled: NotRequired[int]  # the rows from which all this is estimated, if they are a weighted sample
    in_sample: bool
    intervals: NotRequired[dict[str, list[float] | None] | None]


class Segment(TypedDict):
    """The rows that hold one value of a column. The counts and the flag rate are of them all, labelled or not."""

    value: str | None  # None for a blank, and where values are pooled
    pooled: int  # how many rare values it stands for, or 0
    rows: int
    flagged: int
    queued: int
    flag_rate: float
    flag_rate_interval: list[float]
    test: SplitMetrics


def split_figures(scores: pa.Table, name: str, policy: Policy) -> SplitMetrics:
    """Measure the labelled rows of one subset."""
    rows = labelled_in(scores, name)
    probabilities, flags, labels = (rows[column].to_numpy() for column in ("probability", "flag", "label"))
    measured = Measured(probabilities, flags, labels, miss_costs(rows, policy.miss), policy.unit)
    weights = weights_in(rows)
    found, times = figures(*measured, weights), np.ones(len(rows)) if weights is None else weights
    split: SplitMetrics = {
        "n": round(times.sum()),
        "positives": round(times[labels == 1].sum()),
        "flagged": round(times[flags].sum()),
        "caught": round(float(Confusion.of(flags, labels, times).caught)),
        "auroc": found["auroc"],
        "auprc": found["auprc"],
        "f1": found["f1"],
        "precision": found["precision"],
        "recall": found["recall"],
        "mean_cost": found["mean_cost"],
        # Validation rows are in sample too: they chose the stages, the calibration and perhaps the cut-off.
        "in_sample": name != "test",
    }
    if weights is not None:
        split["sampled"] = len(rows)
    if name == "test":
        split["intervals"] = intervals(*measured, weights) if len(rows) else None
    return split


def tally(
    segments: Mapping[str, pa.ChunkedArray], flagged: np.ndarray, queued: np.ndarray, weights: np.ndarray | None = None
) -> pa.Table:
    """Count the rows, the flags and the leads that hold each value of each column. Tallies of parts add up."""
    ones: np.ndarray = np.ones(len(flagged) if segments else 0, np.int64)
    if weights is not None and segments:  # whole numbers that add up to what the weights do
        ones = np.diff(np.cumsum(weights).round().astype(np.int64), prepend=0)
    tables = [
        pa.table([pa.repeat(name, len(values)), values, ones, ones * flagged, ones * queued], schema=_TALLY)
        for name, values in segments.items()
    ]
    return added_tallies(tables)


def added_tallies(tallies: list[pa.Table]) -> pa.Table:
    whole = pa.concat_tables([_TALLY.empty_table(), *tallies])
    if not len(whole):
        return whole
    sums = whole.group_by(["column", "value"], use_threads=False).aggregate([(name, "sum") for name in _COUNTS])
    return sums.select(["column", "value", *(f"{name}_sum" for name in _COUNTS)]).rename_columns(_TALLY.names)


def segment_figures(
    segments: Mapping[str, pa.ChunkedArray], ids: pa.Array, counts: pa.Table, judged: pa.Table, policy: Policy
) -> dict[str, list[Segment]]:
    """Return the segments of each column, the largest first.

    `segments` holds the values of the rows with these `ids`, `counts` is a tally, and `judged` has the test's scores.
    """
    found: dict[str, list[Segment]] = {}
    for name, values in segments.items():
        tested = labelled_in(judged, "test")
        held = segment_of(tested, name, values, ids)
        ranked = counts.filter(pc.equal(counts["column"], name)).sort_by(
            [("rows", "descending"), ("value", "ascending")]
        )
        groups = [ranked.slice(at, 1) for at in range(min(len(ranked), MOST_SEGMENTS))]
        if len(ranked) > MOST_SEGMENTS:
            groups.append(ranked.slice(MOST_SEGMENTS))
            warn(
                f"--by {shown(name)} has {len(ranked):,} values. The {MOST_SEGMENTS} commonest get figures of their "
                "own, and the rest are pooled."
            )
        found[name] = [
            _segment(group, tested.filter(pc.is_in(held, group["value"].combine_chunks())), policy) for group in groups
        ]
    return found


def segment_of(scores: pa.Table, name: str, values: pa.ChunkedArray, ids: pa.Array) -> pa.ChunkedArray:
    """Return the scored rows' values of one column, given those of the rows with these ids."""
    return (
        scores[SEGMENT + name] if SEGMENT + name in scores.column_names else values.take(pc.index_in(scores["id"], ids))
    )


def _segment(group: pa.Table, tested: pa.Table, policy: Policy) -> Segment:
    rows, flagged, queued = (pc.sum(group[name]).as_py() for name in _COUNTS)
    test = split_figures(tested, "test", policy)
    # Resampling two catches out of two would claim a recall of exactly 1, and segments are often that small.
    for name, count in (("precision", test["flagged"]), ("recall", test["positives"])):
        if count and "sampled" not in test and (found := test.get("intervals")):
            found[name] = wilson_interval(test["caught"] / count, count).tolist()
    return {
        "value": group["value"][0].as_py() if len(group) == 1 else None,
        "pooled": 0 if len(group) == 1 else len(group),
        "rows": rows,
        "flagged": flagged,
        "queued": queued,
        "flag_rate": flagged / rows,
        "flag_rate_interval": wilson_interval(flagged / rows, rows).tolist(),
        "test": test,
    }
