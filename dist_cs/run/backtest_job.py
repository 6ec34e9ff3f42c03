"""`backtest`: from files to the results of each period."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any, cast

import pyarrow as pa

from dist_cs.data.table import Table
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.figures import Segment, segment_figures, segment_of, tally
from dist_cs.decision.weighting import weights_in
from dist_cs.evaluate.backtest import Backtest, run_periods
from dist_cs.evaluate.backtest_figures import total_of
from dist_cs.report.backtest import render
from dist_cs.report.backtest_record import BacktestMetrics, BacktestRun
from dist_cs.report.backtest_verdict import verdict_of, worst_period
from dist_cs.run.contents import METRICS, PERIODS, REPORT, SCORES
from dist_cs.run.folder import OutputFolder
from dist_cs.run.inputs import Inputs
from dist_cs.run.jobs import described
from dist_cs.run.models import build
from dist_cs.run.notices import gathering
from dist_cs.run.results import About, common_facts, write_report
from dist_cs.store.commit import write_parquet
from dist_cs.store.location import Place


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
    about = About("backtest", command_line, inputs.subject, described(table))
    with ExitStack() as stack:
        staging = cache(lambda: stack.enter_context(folder.staging()))
        result = run_periods(model, table, periods, lambda: staging() / SCORES)
        with gathering() as pooled:
            segments = _segments(model, table, result.scores)
        notices.add(result.warnings)
        run = BacktestRun(workers=result.workers, restarts=result.restarts, seconds=round(time.monotonic() - start, 2))
        metrics = _metrics(about, model, table, result, segments, run, notices.messages + pooled.messages)
        write_parquet(staging() / PERIODS, result.periods)
        if not (staging() / SCORES).exists():  # no workers have written it in parts
            write_parquet(staging() / SCORES, result.scores)
        write_report(staging(), render(metrics), metrics)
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
    line = table.line
    assert line.horizon is not None
    facts = common_facts(about, model, table, *(table.classes or (0, 1))) | {
        "threshold": model.threshold,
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
