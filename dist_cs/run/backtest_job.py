"""`backtest`: from files to the results of each period."""

import json
import logging
import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, cast

import pyarrow as pa

from dist_cs import __version__
from dist_cs.cases.in_memory import class_words
from dist_cs.data.table import Table
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.figures import Segment, segment_figures, segment_of, tally
from dist_cs.decision.weighting import weights_in
from dist_cs.evaluate.backtest import Backtest, run_periods
from dist_cs.evaluate.backtest_figures import total_of
from dist_cs.messages import without_keys
from dist_cs.report.backtest import render
from dist_cs.report.backtest_record import BacktestMetrics, BacktestRun
from dist_cs.report.backtest_verdict import verdict_of, worst_period
from dist_cs.run.contents import METRICS, PERIODS, REPORT, SCORES
from dist_cs.run.folder import OutputFolder
from dist_cs.run.inputs import Inputs
from dist_cs.run.models import build
from dist_cs.run.notices import gathering
from dist_cs.run.results import METRICS_VERSION, About
from dist_cs.store.commit import write_parquet
from dist_cs.store.location import Place

log = logging.getLogger(__name__)


def backtest_job(
    inputs: Inputs, settings: Mapping[str, Any], periods: int, out: Place, *, command_line: str, overwrite: bool = False
) -> BacktestMetrics:
    """Backtest the estimator that `settings` describes, fill `out`, and return what metrics.json holds."""
    start = time.monotonic()
    folder = OutputFolder.claim(out, (PERIODS, SCORES, REPORT, METRICS), overwrite=overwrite, inputs=inputs.files)
    with gathering() as notices:
        model = build(settings, graph=inputs.is_graph)
        model.policy()  # a senseless flag is refused before the files are read
        table = inputs.read_to_fit(model.cost_column)
    about = About("backtest", command_line, inputs.subject, table.describe())
    for line in about.data.splitlines():
        log.info("%s", line)
    with ExitStack() as stack:
        parts = stack.enter_context(folder.staging()) / SCORES if table.unheld else None
        result = run_periods(model, table, periods, parts)
        with gathering() as pooled:
            segments = _segments(model, table, result.scores)
        notices.add(result.warnings)
        run = BacktestRun(workers=result.workers, restarts=result.restarts, seconds=round(time.monotonic() - start, 2))
        metrics = _metrics(about, model, table, result, segments, run, notices.messages + pooled.messages)
        stage = stack.enter_context(folder.staging()) if parts is None else parts.parent
        write_parquet(stage / PERIODS, result.periods)
        if parts is None:
            write_parquet(stage / SCORES, result.scores)
        (stage / REPORT).write(render(metrics).encode(errors="replace"))
        (stage / METRICS).write((json.dumps(metrics, indent=2, allow_nan=False) + "\n").encode())
    return metrics


def _segments(model: Estimator, table: Table, scores: pa.Table) -> dict[str, list[Segment]]:
    """Return the figures for each value of --by, over all periods."""
    segments, flags = table.review.segments, scores["flag"].to_numpy()
    scored = {name: segment_of(scores, name, values, table.ids) for name, values in segments.items()}
    return segment_figures(segments, table.ids, tally(scored, flags, flags, weights_in(scores)), scores, model.policy())


def _metrics(
    about: About,
    model: Estimator,
    table: Table,
    result: Backtest,
    segments: dict[str, list[Segment]],
    run: BacktestRun,
    warned: list[str],
) -> BacktestMetrics:
    line, cost = table.line, model.policy().cost
    assert line.horizon is not None
    other, costly = table.classes or (0, 1)
    facts: dict[str, Any] = {
        "format_version": METRICS_VERSION,
        "version": __version__,
        "command": about.command,
        "command_line": without_keys(about.command_line),
        "subject": about.subject,
        "data": about.data.splitlines(),
        "method": model.method,
        "preset": model.preset,
        "seed": model.seed,
        "classes": {"other": other, "costly": costly},
        "label_word": class_words(table)[1],
        "cost": {"low": cost.low, "high": cost.high} if cost else {"low": None, "high": None},
        "cost_column": model.cost_column,
        "review_cost": model.review_cost,
        "threshold": model.threshold,
        "budget": model.budget,
        "base_rate": model.base_rate,
        "horizon": line.clock.span_words(line.horizon),
        "periods": result.figures,
        "total": total_of(result.figures),
        "worst_period": worst_period(result.figures),
        "run": run,
        "warnings": warned,
    }
    if segments:
        facts["by"] = segments
    return cast(BacktestMetrics, facts | {"verdict": verdict_of(cast(BacktestMetrics, facts))})
