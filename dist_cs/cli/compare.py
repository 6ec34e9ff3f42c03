"""The `compare` command."""

from typing import Annotated, Any

from typer import Argument, Context, Option

from dist_cs.cli import options
from dist_cs.cli.console import reporting, say

_METHODS = (
    "Repeat for more: cihl, cihl-mu0, cihl-paper, cshl (or cshl-min, -mean, -max), hypergraph, cisldm, cisvm, nsglp, "
    "cddl, logistic, random-forest, xgboost, tuned-threshold.  [default: all]"
)
_COSTS = "What a miss costs, in false alarms. Repeat for more.  [default: the paper's 13 intervals]"


@options.reads_input(graph=False)
def compare(
    context: Context,
    files: Annotated[
        list[str], Argument(metavar="TABLE...", help="Files that share the name of their label, or one job file.")
    ],
    *,
    label: options.Label,
    out: options.Out,
    method: Annotated[list[str] | None, Option(metavar="NAME", help=_METHODS)] = None,
    preset: Annotated[str, Option(metavar="NAME", help="paper: cihl means the method as published.")] = "default",
    cost: Annotated[list[str] | None, Option(metavar="LO:HI", help=_COSTS)] = None,
    repeats: Annotated[int | None, Option(metavar="N", min=1, help="Splits of each table.  [default: 30]")] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Fixes the splits and the fits.")] = 0,
    workers: options.Workers = None,
    address: options.Address = None,
    resume: Annotated[bool, Option("--resume", help="Keep the fits that DIR holds, and run only the rest.")] = False,
    overwrite: options.Overwrite = False,
    **_: Any,
) -> None:
    """Compare the table methods by cost, on repeated thirds of each table."""
    with reporting():
        from dist_cs.report.study import ranking
        from dist_cs.run.compare import TEXT, compare_job
        from dist_cs.run.inputs import Inputs

        outcomes = compare_job(
            [Inputs(table, options=options.input_options(context.params)) for table in context.params["files"]],
            out,
            methods=method or (),
            preset=preset,
            costs=cost or (),
            repeats=repeats,
            seed=seed,
            workers=workers,
            address=address,
            resume=resume,
            overwrite=overwrite,
        )
    heading = (
        "Test cost as a multiple of the better of flagging all and flagging none, with the true cost at five points "
        "of each interval:"
    )
    say([heading, "", *ranking(outcomes).splitlines(), "", f"The t-tests and plots are in {out.rstrip('/')}/{TEXT}."])
