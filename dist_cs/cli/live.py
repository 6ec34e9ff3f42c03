"""The `serve` and `forget` commands."""

from typing import Annotated, Any

from typer import Context, Option

from dist_cs.cli import options
from dist_cs.cli.console import reporting, say
from dist_cs.cli.jobs import Model
from dist_cs.read.options import with_keywords

State = Annotated[str, Option(metavar="DIR", help="The folder that keeps the rows, labels and answers so far.")]
Trust = Annotated[
    list[str] | None,
    Option(
        metavar="COL...", help="Allow less history than the fit's (name the time column), or a link's new spelling."
    ),
]


def serve(
    context: Context,
    model: Model,
    *,
    state: State,
    host: Annotated[str, Option(metavar="H", help="Any but loopback needs a token in DIST_CS_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="P", min=0, max=65_535, help="0 takes any that is free.")] = 8000,
    max_gap: options.MaxGap = None,
    trust: Trust = None,
    **_: Any,
) -> None:
    """Score rows over HTTP as they happen, with the scores of a batch run.

    POST rows to /score and labels to /labels. /openapi.json describes them, and /metrics says how it is going.
    """
    with reporting(spinner=False):
        from dist_cs.live import server

        keywords = options.settings(context.params) | {"max_gap": max_gap, "trust": trust}
        server.serve(model, state, host, port, keywords, lambda address: say([f"Listening on {address}"]))


with_keywords(serve, [one for one in options.DECISION if one.name != "budget"])


def forget(
    model: Model,
    *,
    state: State,
    before: Annotated[str | None, Option(metavar="T", help="Of a plain table with no times, all rows go.")] = None,
    trust: Trust = None,
) -> None:
    """Delete a state's old rows, with their labels and their part in the history."""
    with reporting():
        from dist_cs.live.forgetting import forget_job

        count = forget_job(model, state, before, trust)
    say([f"Forgot {count:,} {'row' if count == 1 else 'rows'}."])
