"""The `backtest` command."""

from typing import Annotated, Any

from typer import Context, Option

from dist_cs.cli import options
from dist_cs.cli.console import reporting, say
from dist_cs.cli.summary import aligned
from dist_cs.messages import counted
from dist_cs.report.backtest_record import BacktestMetrics, period_cells
from dist_cs.report.words import verdict_lines


@options.reads_input(options.DECISION, options.CLUSTER, options.METHOD, graph=True)
def backtest(
    context: Context,
    nodes: options.Nodes = None,
    *,
    edges: options.Edges = None,
    horizon: Annotated[str, Option(metavar="D", help="The length of a period, such as 30d.")],
    periods: Annotated[int, Option(metavar="N", min=1, help="How many. They end at --as-of, or with the data.")],
    out: options.Out,
    overwrite: options.Overwrite = False,
    **_: Any,
) -> None:
    """Find out what would have been caught in past periods.

    Each period gets a model that is fitted on what was known at its start. A budget is for each period.
    """
    with reporting():
        from dist_cs.run.backtest_job import backtest_job

        inputs, settings = options.inputs(context.params), options.settings(context.params)
        options.require_label(context, inputs)
        line = context.meta[options.COMMAND_LINE]
        metrics = backtest_job(inputs, settings, periods, out, command_line=line, overwrite=overwrite)
    say(_summary(metrics, out.rstrip("/")))


def _summary(metrics: BacktestMetrics, folder: str) -> list[str]:
    lines = [
        *verdict_lines(metrics["verdict"]),
        "",
        f"Method {metrics['method']}, preset {metrics['preset']}: backtested in {metrics['run']['seconds']:.1f} s.",
        "",
        *(line.rstrip() for line in aligned(period_cells(metrics))),
        "",
        f"Open {folder}/report.html. The figures are in {folder}/periods.parquet.",
    ]
    if metrics["warnings"]:
        lines.append(f"See {counted(len(metrics['warnings']), 'warning')} above, or in the report.")
    return lines
