"""The share of a fit's time that goes into checkpoints, on a generated graph of WEBSPAM-UK2007's size.

    python jobs/bench/checkpoint_cost.py

The checkpoints' work is timed inside one fit, since two fits differ by more than that from noise alone. The exit
status is 1 if they add more than 5%.
"""

import argparse
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

from dist_cs import CascadeGNN
from dist_cs.cascade import driver
from dist_cs.data.generate import web_graph
from dist_cs.engine import checkpoints
from dist_cs.errors import DistCSWarning

NODES, ARCS, FEATURES, LABELLED = 114_529, 1_885_820, 100, 0.06
TARGET = 0.05
PARTS = {
    "hashing the input": (driver, "_identity"),
    "gathering the state": (driver, "to_state"),
    "copying it": (driver, "deepcopy"),
    "writing it": (checkpoints, "write_state"),
}


def timed(function: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    def call(*args: Any, **options: Any) -> Any:
        start = time.perf_counter()
        result = function(*args, **options)
        seconds.append(time.perf_counter() - start)
        return result

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=NODES)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--folder", help="a path or URI for the checkpoints; a temporary folder by default")
    options = parser.parse_args()
    warnings.simplefilter("ignore", DistCSWarning)

    graph = web_graph(options.nodes, ARCS * options.nodes // NODES, FEATURES, labelled=LABELLED)
    spent: dict[str, list[float]] = defaultdict(list)
    for part, (owner, name) in PARTS.items():
        setattr(owner, name, timed(getattr(owner, name), spent[part]))
    with TemporaryDirectory() as scratch:
        start = time.perf_counter()
        CascadeGNN(workers=options.workers).fit(graph, checkpoint=options.folder or scratch)
        total = time.perf_counter() - start

    for part, seconds in spent.items():
        print(f"{part:20} {len(seconds):3} x {sum(seconds):7.3f} s in all")
    cost = sum(map(sum, spent.values()))
    added = cost / (total - cost)
    print(f"Checkpoints took {cost:.2f} s of {total:.1f} s on {graph!r}: they add {added:.1%} (target {TARGET:.0%})")
    sys.exit(added > TARGET)


if __name__ == "__main__":
    main()
