"""The content of metrics.json, and the writing of a run's files."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dist_cs import __version__
from dist_cs.cases.case import Case
from dist_cs.cases.in_memory import class_words
from dist_cs.data.table import Table
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.figures import split_figures
from dist_cs.decision.leads import Leads
from dist_cs.decision.monitoring import Check
from dist_cs.messages import without_keys
from dist_cs.read.columns import is_text
from dist_cs.read.options import Label
from dist_cs.read.subsets import NAMES
from dist_cs.report.judged import Judged
from dist_cs.report.marks import label_file
from dist_cs.report.page import render
from dist_cs.report.record import Metrics, RunFacts, Since, StageMetrics
from dist_cs.report.verdict import verdict_of
from dist_cs.run.contents import FLAGGED, METRICS, PAST, REPORT
from dist_cs.store.commit import write_parquet
from dist_cs.store.location import Location

METRICS_VERSION = 1
_SETTINGS = ("method", "preset", "seed", "cost_column", "review_cost", "budget", "base_rate")

# A spreadsheet reads these as negative numbers, and not as formulas.
_WHOLE = r"^-\d+$"
_NUMBER = r"^-\d[\d.,]*([eE][-+]?\d+)?$"


@dataclass(frozen=True)
class About:
    """This says what was run, and on what."""

    command: str
    command_line: str
    subject: str  # the data, in a few words
    data: str  # what was understood of it, in a few lines
    fingerprint: Mapping[str, str] = field(default_factory=dict)  # by which --resume knows a finished fit


def common_facts(about: About, model: Estimator, rows: Table, other: Label, costly: Label) -> dict[str, Any]:
    """Return what the metrics.json of a run and that of a backtest both start with."""
    cost = model.policy().cost
    return {
        "format_version": METRICS_VERSION,
        "version": __version__,
        "command": about.command,
        "command_line": without_keys(about.command_line),
        "subject": about.subject,
        "data": about.data.splitlines(),
        "classes": {"other": other, "costly": costly},
        "label_word": class_words(rows)[1],
        "cost": {"low": cost and cost.low, "high": cost and cost.high},
        **{name: getattr(model, name) for name in _SETTINGS},
    }


def run_metrics(
    about: About, model: Estimator, leads: Leads, run: RunFacts, warned: list[str], checks: Sequence[Check] = ()
) -> Metrics:
    """Gather what metrics.json holds. Every figure about the scores comes from the score table and the cost alone."""
    policy, scores, totals, judged = model.policy(), leads.scores, leads.counts(), model.judged_scores(leads)
    (other,) = (name for name in model.classes_ if name != model.costly_class_)
    facts = common_facts(about, model, leads.rows, other, model.costly_class_) | {
        "positives_only": model.task_.positives_only,
        "sample_rows": model.decider_.rows,
        "sample_rate": model.decider_.share,
        "threshold": model.threshold_,
        "threshold_source": model.threshold_source_,
        "tuned_on": model.decider_.tuned_on,
        "prepared": leads.totals is not None,
        "rows": totals.rows,
        "flagged": totals.flagged,
        "queued": totals.queued,
        "expected_catches": totals.expected_catches,
        "rehearsal": leads.rehearsal if not pc.all(scores["known"]).as_py() else None,
        "since": _since(leads),
        "splits": {name: split_figures(judged, name, policy) for name in NAMES if name},
        "stages": cast(list[StageMetrics], model.stages_),
        "reliance": model.reliance_,
        "run": run,
        "fingerprint": dict(about.fingerprint),
        "warnings": warned,
    }
    metrics = cast(Metrics, facts)  # the rest follows from these
    if leads.rows.review.segments:
        metrics["by"] = model.segments_of(leads)
    if model.against_ is not None:
        metrics["against"] = model.against_
    if checks:
        metrics["monitoring"] = list(checks)
    metrics["mistakes"] = Judged.of(metrics, _shown(leads, metrics, model.past_scores_)).mistakes()
    metrics["verdict"] = verdict_of(metrics)
    return _plain(metrics)


def write_results(
    folder: Location,
    leads: Leads,
    queue: pa.Table,
    metrics: Metrics,
    past: pa.Table | None = None,
    cases: Sequence[Case] = (),
    explain_command: str = "",
) -> None:
    """Write a run's files but for its scores. Under a horizon, the figures are those of `past`."""
    if past is not None:
        write_parquet(folder / PAST, past)
    _write_queue(folder / FLAGGED, queue)
    page = render(
        metrics, _shown(leads, metrics, past), queue, label_file(leads.rows), cases, without_keys(explain_command)
    )
    write_report(folder, page, metrics)


def write_report(folder: Location, page: str, metrics: Mapping[str, Any]) -> None:
    (folder / REPORT).write(page.encode(errors="replace"))
    (folder / METRICS).write((json.dumps(metrics, indent=2, allow_nan=False) + "\n").encode())


def _shown(leads: Leads, metrics: Metrics, past: pa.Table | None) -> pa.Table:
    """Return the scores that the report's costs and plots are made from."""
    if not metrics["splits"]["test"]["positives"]:
        return leads.judged(None)
    return leads.judged(metrics["budget"]) if past is None else past


def _write_queue(file: Location, queue: pa.Table) -> None:
    columns = [_as_text_cells(queue[name], _WHOLE if name == "id" else _NUMBER) for name in queue.column_names]
    names = _as_text_cells(pa.chunked_array([queue.column_names]), _NUMBER).to_pylist()
    content = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, names), content)
    file.write(content.getvalue())


def _since(leads: Leads) -> Since | None:
    review, queued = leads.rows.review, leads.queued
    if review.earlier is None:
        return None
    still = np.count_nonzero(queued & review.earlier)
    return {
        "new": int(np.count_nonzero(queued) - still),
        "still": int(still),
        "left": int(review.earlier_count - still),
        "labelled": int(np.count_nonzero(review.earlier & ~queued & leads.rows.has_verdict)),
    }


def _as_text_cells(values: pa.ChunkedArray, harmless: str) -> pa.ChunkedArray:
    """Put an apostrophe before any text that a spreadsheet would run as a formula. Quoting does not stop it."""
    if not (is_text(values) or pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type)):
        return values
    text = values.cast(pa.string())
    formula = pc.and_not(pc.match_substring_regex(text, r"^\s*[-=+@]"), pc.match_substring_regex(text, harmless))
    return pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)


def _plain(value: Any) -> Any:
    """Use Python's own types throughout, with null for the numbers that strict JSON lacks."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
