"""The demo's last part: the latest of its payments go through `Live` one by one."""

import csv
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from dist_cs.live.scoring import Answer, Live
from dist_cs.run.contents import SCORES
from dist_cs.store.location import Location

_SINGLE = 200


class Served(NamedTuple):
    answers: list[Answer]
    seconds: float
    """For one, at the median."""
    as_in_the_fit: int
    """How many have the very probability that the fit gave them."""


def score_latest(run: Location, payments: Path) -> Served:
    """Start a state from all but the last rows of a fit's file, and score each of those with its reasons."""
    with payments.open(encoding="utf-8", newline="") as lines:
        rows = list(csv.DictReader(lines))
    answers, seconds = [], []
    with TemporaryDirectory(prefix="dist-cs-demo-") as state, Live(run, state) as live:
        live.score(rows[:-_SINGLE])
        for row in rows[-_SINGLE:]:
            began = time.perf_counter()
            answers.append(live.score(row, reasons=2))
            seconds.append(time.perf_counter() - began)
    fitted = pq.read_table(pa.BufferReader((run / SCORES).read()))["probability"][-_SINGLE:].to_pylist()
    same = sum(answer["probability"] == one for answer, one in zip(answers, fitted, strict=True))
    return Served(answers, median(seconds), same)
