"""What came of a backtest's periods. The command line imports this as it starts, so it needs no other library."""

from typing import TypedDict


class Outcome(TypedDict):
    """What came of one period, or of all. A row with no label can be queued, but is neither a catch nor a miss."""

    rows: int
    labelled: int
    positives: int
    unreachable: int
    queued: int
    queued_labelled: int
    caught: int
    expected_catches: float
    expected_labelled: float  # among the queued rows that have a label, which is what `caught` compares with
    random_catches: float  # the mean of flagging as many labelled rows at random
    auroc: float | None
    auprc: float | None
    cost: float | None  # of all the mistakes, in false alarms or in money
    cost_flagging_none: float | None
    cost_flagging_all: float | None
    saving: float | None  # against flagging none


class PeriodMetrics(Outcome):
    start: str
    end: str
