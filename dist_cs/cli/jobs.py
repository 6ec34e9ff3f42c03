"""The `demo`, `fit`, `predict` and `explain` commands. Each takes its flags from the context, under their names."""

from typing import Annotated, Any

from typer import Argument, Context, Option

from dist_cs.cli import options
from dist_cs.cli.console import reporting, say
from dist_cs.cli.summary import demo_summary, reasons_summary, run_summary

Model = Annotated[str, Argument(metavar="MODEL", help="The output folder of a fit, or the model folder in it.")]


def demo(
    out: Annotated[str | None, Option(metavar="DIR", help="Keep the input files and the results here.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find link farms in a generated graph, on two local Ray actors.

    It then fits the same graph without its links, generated card transactions and a database, and a real table.
    """
    with reporting():
        from dist_cs.live.demo import score_latest
        from dist_cs.run.demo import demo_job

        results, served = demo_job(out, score_latest, overwrite=overwrite)
    say(demo_summary(results, served, out))


@options.reads_input(options.DECISION, options.CLUSTER, options.METHOD, graph=True)
def fit(
    context: Context,
    nodes: options.Nodes = None,
    *,
    edges: options.Edges = None,
    out: options.Out,
    reasons: options.Reasons = None,
    features: options.Features = False,
    against: Annotated[
        str | None, Option(metavar="RUN", help="Compare with this earlier fit, on rows that neither learnt from.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint in DIR, if there is one.")] = False,
    overwrite: options.Overwrite = False,
    **_: Any,
) -> None:
    """Fit a model, score every row and write the review queue."""
    with reporting():
        from dist_cs.run.jobs import fit_job

        inputs, settings = options.inputs(context.params), options.settings(context.params)
        options.require_label(context, inputs)
        line = context.meta[options.COMMAND_LINE]
        metrics = fit_job(
            inputs,
            settings,
            out,
            command_line=line,
            reasons=reasons,
            features=features,
            input_words=options.input_words(context, fitted=True),
            overwrite=overwrite,
            resume=resume,
            against=against,
        )
    say(run_summary(metrics, out))


@options.reads_input(options.DECISION, options.CLUSTER, graph=True)
def predict(
    context: Context,
    model: Model,
    nodes: options.Nodes = None,
    *,
    edges: options.Edges = None,
    out: options.Out,
    state: Annotated[
        str | None, Option(metavar="DIR", help="Keep the history here, so that NODES needs only the new rows.")
    ] = None,
    max_gap: options.MaxGap = None,
    reasons: options.Reasons = None,
    features: options.Features = False,
    overwrite: options.Overwrite = False,
    **_: Any,
) -> None:
    """Score files with a saved model.

    Column names, --undirected and the way to decide come from the model unless a flag says otherwise. Known labels
    come only from --labels, or from the train rows of --splits. With --state and no NODES, it gives the queue of the
    state's rows from --from on.
    """
    with reporting():
        given = model, options.inputs(context.params), options.settings(context.params), out
        how: dict[str, Any] = {
            "command_line": context.meta[options.COMMAND_LINE],
            "reasons": reasons,
            "overwrite": overwrite,
        }
        if state is not None:
            from dist_cs.live.predicting import predict_with_state

            metrics = predict_with_state(*given, state=state, max_gap=max_gap, features=features, **how)
        elif max_gap is not None:
            context.fail("--max-gap is about the rows of a state. Give --state too, or leave it out.")
        else:
            from dist_cs.run.jobs import predict_job

            metrics = predict_job(
                *given, features=features, input_words=options.input_words(context, fitted=False), **how
            )
    say(run_summary(metrics, out))


@options.reads_input(options.DECISION, options.CLUSTER, graph=True)
def explain(
    context: Context,
    model: Model,
    nodes: options.Nodes = None,
    *,
    edges: options.Edges = None,
    node: Annotated[list[str], Option(metavar="ID", help="The id of the row to explain. Repeat for more.")],
    top: Annotated[int, Option(metavar="N", min=1, help="The most inputs, and neighbours, to name.")] = 5,
    out: Annotated[str | None, Option(metavar="FILE", help="Also write a page with a picture: case.html.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
    **_: Any,
) -> None:
    """Name the features and neighbours that drove a row's score.

    On the rows of the run in MODEL, it gives that run's rank, flag and case. Any others are read as `predict` reads
    them, so give the same labels and flags to explain the same score.
    """
    with reporting():
        from dist_cs.run.jobs import explain_job

        settings = options.settings(context.params)
        scores, reasons = explain_job(
            model, options.inputs(context.params), settings, node, top, out=out, overwrite=overwrite
        )
    say(reasons_summary(scores.to_pylist(), reasons.to_pylist()))
    if out is not None:
        say([f"Open {out}."])
