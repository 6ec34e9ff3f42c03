"""How dist-cs scales: with threads, actors and size, in time, in memory and in traffic."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from dist_cs.cascade.fitting import FitState, Fitting
from dist_cs.cascade.model import input_to_fit
from dist_cs.cascade.settings import DEFAULT
from dist_cs.data.generate import write_graph
from dist_cs.engine.blocks import cut_blocks
from dist_cs.engine.group import Group
from dist_cs.engine.partition import partitions
from dist_cs.engine.runtime import ray_session
from dist_cs.engine.wiring import Wiring
from memory import PeakMemory
from speed_cases import Case, generated, race

TRAFFIC = ("partitions", "messages", "bytes", "most bytes into one")
_COMMAND = [sys.executable, "-m", "dist_cs"]


@contextmanager
def actors(case: Case, count: int) -> Iterator[Group]:
    """Actors of one thread each, inside a Ray session."""
    from dist_cs.engine.actors import ActorGroup
    from dist_cs.engine.placement import Placement

    with closing(ActorGroup(case.blocks, case.parts(count), Placement(count, 1, or_fewer=False))) as group:
        yield group


def threads(case: Case) -> dict[str, float]:
    """Seconds for an epoch in process, by thread count."""
    with closing(case.in_process(1)) as one, closing(case.in_process(2)) as two:
        return _race_epochs(case, one, two, rounds=7)


def on_actors(case: Case) -> dict[str, float]:
    """Seconds for an epoch, by actor count."""
    with ray_session(cpus=3), actors(case, 1) as one, actors(case, 2) as two:
        return _race_epochs(case, one, two, rounds=5)


def _race_epochs(case: Case, one: Group, two: Group, rounds: int) -> dict[str, float]:
    runs = {"1": case.epoch_on(one), "2": case.epoch_on(two)}
    if not np.array_equal(runs["1"]()[1], runs["2"]()[1]):
        raise SystemExit("One worker and two gave different gradients.")
    return race(runs, rounds)


def growth(sizes: list[float]) -> dict[str, list[float]]:
    """Seconds for an epoch on one thread, and for SciPy's sparse product on the same order of nodes."""
    runs: dict[str, Any] = {}
    with ExitStack() as stack:
        for times in sizes:
            case = generated(times)
            arcs = case.graph.arcs[case.blocks.order][:, case.blocks.order].sorted_indices()
            runs[f"epoch {times}"] = case.epoch_on(stack.enter_context(closing(case.in_process(1))))
            runs[f"epoch {times}"]()
            runs[f"scipy {times}"] = partial(arcs.__matmul__, np.ones((len(case.graph), 32), np.float32))
        seconds = race(runs, 5)
    return {"times": sizes, **{kind: [seconds[f"{kind} {times}"] for times in sizes] for kind in ("epoch", "scipy")}}


def whole_fit(case: Case, *flags: str) -> dict[str, Any]:
    """`dist-cs fit` from Parquet files to its last output, with every process counted."""
    with tempfile.TemporaryDirectory() as folder:
        nodes, edges = map(str, write_graph(case.graph, folder))
        command = [*_COMMAND, "fit", nodes, "--edges", edges, "--label", "label", "--out", f"{folder}/run", *flags]
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=sys.stderr) as process, PeakMemory(process.pid) as peak:
            if process.wait():
                raise SystemExit("The fit failed.")
        metrics = json.loads(Path(folder, "run", "metrics.json").read_text())
    return {"bytes": peak.bytes, "seconds": time.perf_counter() - began, "auroc": metrics["splits"]["test"]["auroc"]}


def actor_memory(case: Case) -> dict[str, float]:
    """The largest actor's peak above idle, in a default fit of one epoch to a stage, by actor count.

    An idle actor has done such a fit on a tiny graph, so it holds the libraries and kernels and next to no data.
    """
    found = {}
    for count in (1, 4):
        with ray_session(cpus=count):
            idle, busy = (max(_fit_peaks(one, count)) for one in (generated(0.02), case))
            found[str(count)] = float(busy - idle)
    return found


def _fit_peaks(case: Case, count: int) -> list[int]:
    graph, split = case.graph, case.graph.split
    assert split is not None
    model_input = input_to_fit(graph, DEFAULT)
    state = FitState.start(model_input, split, replace(DEFAULT, epochs=1), 0)
    with actors(case, count) as group, ExitStack() as stack:
        pids = group.collect(group.submit(lambda worker: os.getpid()))
        peaks = [stack.enter_context(PeakMemory(pid)) for pid in pids]
        for _ in Fitting(group, model_input, split, state, 0, psutil.cpu_count()).steps():
            pass
    return [peak.bytes for peak in peaks]


def traffic(case: Case) -> dict[str, list[float]]:
    """What crosses between workers in one sweep of float32 states, for 2 to 64 partitions of one cut into 64 blocks."""
    graph, rows = case.graph, []
    blocks = cut_blocks(graph.arcs, graph.undirected, 64)
    for count in (2, 4, 8, 16, 32, 64):
        sent = np.array(
            [[*map(len, part.sends)] for part in partitions(Wiring.of(graph.arcs, graph.undirected), blocks, count)]
        )
        size = sent * DEFAULT.state * 4
        rows.append([count, np.count_nonzero(sent), size.sum(), size.sum(axis=0).max()])
    return dict(zip(TRAFFIC, np.array(rows).T.tolist(), strict=True))


def start_up() -> dict[str, float]:
    commands = {"help": [*_COMMAND, "--help"], "numpy": [sys.executable, "-c", "import numpy"]}
    return race({name: partial(subprocess.check_output, command) for name, command in commands.items()}, 11)
