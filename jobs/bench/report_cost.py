"""What the report adds to a default fit on a generated graph of WEBSPAM-UK2007's size, and how large it is.

    python jobs/bench/report_cost.py [--scale 0.05]

Exits 1 if the page and its intervals take over 10% of the fit's time, or the page is over 3 MB. The reasons, which
flagged.csv needs with or without a report, are timed on a line of their own.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from dist_cs import CascadeGNN
from dist_cs.data.generate import web_graph
from dist_cs.report.marks import label_file
from dist_cs.report.page import render
from dist_cs.report.record import RunFacts
from dist_cs.run.queue import reasoned_queue
from dist_cs.run.results import About, run_metrics
from ledger import markdown

NODES, ARCS, FEATURES, LABELLED = 114_529, 1_885_820, 100, 0.06
MOST_SHARE, MOST_BYTES = 0.10, 3_000_000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0, help="of the graph's size, for a trial")
    scale = parser.parse_args().scale

    # A small run first, so that compiling and importing count in neither part.
    measure(2_000, 20_000, epochs=2)
    seconds, size = measure(round(scale * NODES), round(scale * ARCS))

    fit = seconds["fit"]
    added = seconds["metrics and intervals"] + seconds["page"]
    print(
        markdown(
            ["Part", "Seconds", "Of the fit"], [[part, f"{s:.2f}", f"{s / fit:.1%}"] for part, s in seconds.items()]
        )
    )
    print(f"\n{round(scale * NODES):,} generated nodes. report.html has {size / 1e3:,.0f} kB.")
    return int(added > MOST_SHARE * fit or size > MOST_BYTES)


def measure(nodes: int, arcs: int, epochs: int | None = None) -> tuple[dict[str, float], int]:
    """The seconds that each part takes, and the bytes of the page."""
    seconds: dict[str, float] = {}

    @contextmanager
    def timed(part: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[part] = time.perf_counter() - start

    graph = web_graph(nodes, arcs, FEATURES, labelled=LABELLED)
    with timed("fit"):
        model = CascadeGNN(cost=(5, 20), epochs=epochs).fit(graph)
    with timed("reasons for the queue"):
        queue, _ = reasoned_queue(model, graph, model.leads(graph, model.scores_).table(), None)
    with timed("metrics and intervals"):
        about = About("fit", "python jobs/bench/report_cost.py", "a generated graph", graph.describe())
        run = cast(RunFacts, {**model.run_, "seconds": seconds["fit"]})
        metrics = run_metrics(about, model, model.leads(graph, model.scores_), run, model.warnings_)
    with timed("page"):
        page = render(metrics, model.scores_, queue, label_file(graph)).encode()
    return seconds, len(page)


if __name__ == "__main__":
    sys.exit(main())
