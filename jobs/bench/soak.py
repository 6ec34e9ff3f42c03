"""Kill a worker at a random moment of each of many fits, and compare every fit with an undisturbed one.

    python jobs/bench/soak.py

The actors run on the job's cluster, or else on a private Ray. The exit status is 1 if any fit differs.
"""

import argparse
import os
import signal
import sys
import threading
import time
import warnings

import numpy as np

from dist_cs import CascadeGNN, Graph
from dist_cs.cascade.driver import workers_for
from dist_cs.cascade.model import input_to_fit
from dist_cs.cascade.settings import resolve
from dist_cs.data.generate import web_graph
from dist_cs.engine.group import PerWorker
from dist_cs.engine.launch import Resources
from dist_cs.engine.runtime import ray_session
from dist_cs.engine.worker import PartitionWorker
from dist_cs.errors import DistCSWarning


def doom(_: PartitionWorker, delay: float | None) -> None:
    if delay is not None:
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()


def fit(model: CascadeGNN, graph: Graph, delays: list[float | None]) -> float:
    """Fit on actors that each take a SIGKILL after their delay, if they have one. Returns the seconds taken."""
    settings = resolve(model.method, model.preset, model.get_params())
    with workers_for(input_to_fit(graph, settings), settings, Resources(model.workers)) as workers:
        workers.run(lambda group: group.collect(group.submit(doom, PerWorker(delays))))
        start = time.monotonic()
        model.fit(graph)
        return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--nodes", type=int, default=2000)
    parser.add_argument("--epochs", type=int, default=60, help="of each of two networks")
    parser.add_argument("--workers", type=int, default=2, help="at most 4 on a small graph")
    parser.add_argument("--seed", type=int, default=0, help="of the moments and the victims")
    options = parser.parse_args()
    warnings.simplefilter("ignore", DistCSWarning)

    graph, rng = web_graph(options.nodes, 10 * options.nodes, 8, labelled=0.6), np.random.default_rng(options.seed)
    model = CascadeGNN(epochs=options.epochs, stages=2, workers=options.workers)
    hits = identical = 0
    with ray_session(cpus=options.workers):
        seconds = fit(model, graph, [None] * options.workers)
        scores, stages, workers = model.scores_, model.stages_, model.run_["workers"]
        kept = ", ".join(stage["name"] for stage in stages if stage["kept"])
        print(f"Undisturbed: {seconds:.1f} s on {workers} actors, keeping {kept}", flush=True)
        while hits < options.kills:
            victim, delay = rng.integers(workers), rng.uniform(0, seconds)
            taken = fit(model, graph, [delay if rank == victim else None for rank in range(workers)])
            if not model.run_["restarts"]:  # it was over before the kill
                seconds = taken
                continue
            same = model.scores_.equals(scores) and model.stages_ == stages
            hits, identical = hits + 1, identical + same
            print(f"Worker {victim + 1} killed at {delay:4.1f} s: {'identical' if same else 'DIFFERENT'}", flush=True)
    print(f"{identical} of {hits} disturbed fits gave identical scores")
    sys.exit(identical != hits)


if __name__ == "__main__":
    main()
