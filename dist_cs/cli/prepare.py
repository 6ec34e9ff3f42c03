"""The `prepare` command."""

from typing import Annotated, Any

from typer import Context, Option

from dist_cs.cli import options
from dist_cs.cli.console import reporting, say


@options.reads_input(options.CLUSTER, graph=True)
def prepare(
    context: Context,
    nodes: options.Nodes = None,
    *,
    edges: options.Edges = None,
    out: Annotated[str, Option(metavar="PREPARED", help="The folder for the blocks, which every worker must reach.")],
    resume: Annotated[bool, Option("--resume", help="Go on from the last stage that was finished.")] = False,
    overwrite: options.Overwrite = False,
    **_: Any,
) -> None:
    """Cut a large graph or table into blocks, with no process holding all of it.

    `fit`, `predict`, `explain` and `backtest` then take the folder in place of the files.
    """
    with reporting():
        from dist_cs.run.jobs import prepare_job

        inputs = options.inputs(context.params)
        description = prepare_job(inputs, out, resume=resume, overwrite=overwrite)
    say([*description.splitlines(), "", f"Fit it with: dist-cs fit {out} --cost LO:HI --out DIR"])
