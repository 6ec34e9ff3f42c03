"""The names that runs write, and which of them a folder holds. A name alone is no proof that dist-cs wrote it."""

import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dist_cs.engine.checkpoints import holds_checkpoints
from dist_cs.read.review import FLAGGED
from dist_cs.shards.folder import BEGUN, INDEX
from dist_cs.store.archive import is_archive
from dist_cs.store.location import Location

MODEL, CHECKPOINT = "model", "checkpoint"
SCORES = "scores.parquet"
PAST = "past.parquet"  # under a horizon, the scores of the earlier moments
FEATURES = "features.parquet"  # with --features
PERIODS = "periods.parquet"  # of a backtest
REPORT = "report.html"
METRICS = "metrics.json"
RESULTS = (SCORES, FLAGGED, REPORT, METRICS)
STUDY = "study.json"
KEPT = "finished"  # the folder of what a study has computed so far

_KEPT_FILE = re.compile(r"[0-9a-f]{20}-\d+\.json")
_BY_COMMAND = {"fit": RESULTS, "predict": RESULTS, "backtest": (PERIODS, SCORES, REPORT, METRICS)}


def results_in(folder: Location) -> list[str]:
    """Return the files that an earlier fit, prediction or backtest wrote here, but for a model."""
    metrics = _record(folder / METRICS)
    if "format_version" not in metrics or not (names := _BY_COMMAND.get(str(metrics.get("command")))):
        return []
    # The user may have files of their own by these two names.
    past = {"id", "probability", "split", "period"} <= _columns(folder / PAST)
    return [*[PAST] * past, *[FEATURES] * bool(metrics.get("features")), *names]


def work_in(folder: Location) -> dict[str, str]:
    """Return what else dist-cs keeps here, by name and in words. Only the command that made it may replace it."""
    names = folder.names()
    found = {}
    if MODEL in names and is_archive(folder / MODEL):
        found[MODEL] = "a fitted model"
    if CHECKPOINT in names and holds_checkpoints(folder / CHECKPOINT):
        found[CHECKPOINT] = "an unfinished fit"
    if any(name.partition("/")[0] in names and is_archive(folder / name) for name in (INDEX, BEGUN)):
        found[INDEX] = "a prepared graph"
    if STUDY in names and {"tables", "intervals", "methods"} <= _record(folder / STUDY).keys():
        found[STUDY] = "a study"
    if KEPT in names and (folder / KEPT).is_folder() and any(map(_KEPT_FILE.fullmatch, (folder / KEPT).names())):
        found[KEPT] = "a study"
    return found


def _record(file: Location) -> dict[str, Any]:
    if not file.exists() or file.is_folder():
        return {}
    try:
        record = json.loads(file.read())
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}


def _columns(file: Location) -> set[str]:
    if not file.exists() or file.is_folder():
        return set()
    with file.filesystem.open_input_file(file.path) as stream:
        try:
            return set(pq.read_schema(stream).names)
        except pa.ArrowInvalid:
            return set()
