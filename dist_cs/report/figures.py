"""The tables of test figures, for all rows and for each segment."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dist_cs.decision.figures import Segment, SplitMetrics
from dist_cs.report.markup import shortened
from dist_cs.report.record import Figure, Metrics


class Estimate(NamedTuple):
    """A figure and its 95% interval, as text. Either may be empty."""

    value: str
    interval: str


class SegmentRow(NamedTuple):
    name: str
    counts: tuple[int, int, int]  # of its rows, its test rows, and the costly ones among those
    flag_rate: Estimate
    figures: list[Estimate]


class SegmentTable(NamedTuple):
    column: str
    titles: list[str]  # of the figures
    rows: list[SegmentRow]


_TITLES: dict[Figure, str] = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "mean_cost": "Cost per row",
}


def figure_table(metrics: Metrics) -> list[tuple[str, str, Estimate]]:
    """Return the title, the meaning and the estimate of each test figure that is defined."""
    meanings: dict[Figure, str] = {
        "precision": "flags that were right",
        "recall": f"{metrics['label_word']} rows that were flagged",
        "f1": "the two combined",
        "auroc": "the ranking; 0.5 is chance",
        "auprc": "average precision",
        "mean_cost": "in false alarms" if metrics["review_cost"] is None else "in money",
    }
    test = metrics["splits"]["test"]
    return [(title, meanings[key], _figure(test, key)) for key, title in _TITLES.items() if test[key] is not None]


def segment_tables(by: Mapping[str, Sequence[Segment]]) -> list[SegmentTable]:
    tables = []
    for column, segments in by.items():
        keys = [key for key in _TITLES if key != "f1" and any(one["test"][key] is not None for one in segments)]
        rows = [
            SegmentRow(
                _name(one),
                (one["rows"], one["test"]["n"], one["test"]["positives"]),
                _estimate(one["flag_rate"], one["flag_rate_interval"], ".1%"),
                [_figure(one["test"], key) for key in keys],
            )
            for one in segments
        ]
        tables.append(SegmentTable(shortened(column, 60), [_TITLES[key] for key in keys], rows))
    return tables


def _name(segment: Segment) -> str:
    if segment["pooled"]:
        return f"({segment['pooled']:,} rarer values)"
    return "(blank)" if segment["value"] is None else shortened(segment["value"], 60)


def _figure(test: SplitMetrics, key: Figure) -> Estimate:
    return _estimate(test[key], (test.get("intervals") or {}).get(key), ",.3f")


def _estimate(value: float | None, interval: Sequence[float] | None, form: str) -> Estimate:
    if value is None:
        return Estimate("", "")
    return Estimate(format(value, form), " to ".join(format(end, form) for end in interval or ()))
