"""The shape of metrics.json. The command line imports this as it starts, so it needs no other library."""

from typing import TYPE_CHECKING, Literal, NamedTuple, NotRequired, Required, TypedDict

if TYPE_CHECKING:
    from dist_cs.decision.comparison import Against
    from dist_cs.decision.figures import Segment, SplitMetrics
    from dist_cs.decision.monitoring import Check

Figure = Literal["auroc", "auprc", "f1", "precision", "recall", "mean_cost"]
Finding = Literal["better than chance", "unclear", "no better than chance", "not tested"]


class Classes(TypedDict):
    other: str | float
    costly: str | float


class CostEnds(TypedDict):
    """Both ends are None when no cost was given."""

    low: float | None
    high: float | None


class StageMetrics(TypedDict, total=False):
    """Graph and table models each give some of these."""

    name: Required[str]
    kept: Required[bool]
    valid_auroc: float | None
    weight: float | None
    rounds: int | None
    epochs: int | None
    sweeps: int | None
    converged: bool | None
    residual: float | None
    contraction: float | None
    residuals: list[list[float]] | None
    chosen: dict[str, float]


class RelianceMetrics(TypedDict):
    kind: str
    name: str
    share: float
    code: NotRequired[str]


class RunFacts(TypedDict):
    workers: int
    blocks: int | None
    restarts: int
    resumed: bool
    seconds: float


class Since(TypedDict):
    """How the queue differs from that of an earlier run."""

    new: int
    still: int
    left: int
    labelled: int  # of those that left


class Mistakes(TypedDict):
    """What the mistakes cost on the test rows or, if that cannot be measured, should cost on the unknown ones."""

    measured: bool
    rows: int
    these_flags: float
    flagging_none: float
    flagging_all: float


class RunVerdict(TypedDict):
    finding: Finding
    headline: str
    grounds: str
    caveats: list[str]  # what speaks against the headline, beside the warnings


class Metrics(TypedDict):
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
    label_word: str  # what the pages call the costly class
    cost: CostEnds
    cost_column: str | None
    review_cost: float | None
    budget: int | None
    base_rate: float | None
    positives_only: bool
    sample_rows: int
    sample_rate: float
    threshold: float | None
    threshold_source: str
    tuned_on: str
    prepared: NotRequired[bool]
    rows: int
    flagged: int
    queued: int
    expected_catches: float
    rehearsal: str | None  # why the queue may hold labelled rows, if it may
    since: Since | None
    splits: dict[str, "SplitMetrics"]
    by: NotRequired[dict[str, list["Segment"]]]
    mistakes: Mistakes | None  # None with no cost
    verdict: RunVerdict
    against: NotRequired["Against"]
    monitoring: NotRequired[list["Check"]]  # of `predict`: its rows beside the fit's
    stages: list[StageMetrics]
    features: NotRequired[bool]  # whether the run wrote features.parquet
    reliance: list[RelianceMetrics] | None  # None for a model that was saved without it
    run: RunFacts
    fingerprint: dict[str, str]
    warnings: list[str]


class DemoMetrics(NamedTuple):
    """The demo's fits. Those called alone read no links, or no other tables."""

    graph: Metrics
    graph_alone: Metrics
    transactions: Metrics
    transactions_alone: Metrics
    database: Metrics
    database_alone: Metrics
    table: Metrics


def given_cost(metrics: Metrics) -> tuple[float, float] | None:
    """Return the lowest and the highest cost of a miss, if a cost was given."""
    low, high = metrics["cost"]["low"], metrics["cost"]["high"]
    return None if low is None or high is None else (low, high)
