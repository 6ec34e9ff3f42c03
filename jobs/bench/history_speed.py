"""Time the history of links against DuckDB's window functions, and a fit in which one value links nearly all rows.

python jobs/bench/history_speed.py [--events N] [--rows N] [--only history|crowd]
"""

import argparse
import multiprocessing
import resource
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple, TypeVar

import duckdb
import numpy as np
import pyarrow as pa

from dist_cs import CascadeGNN, Graph
from dist_cs.engine.runtime import local_cores
from dist_cs.features.declarations import History
from dist_cs.features.links import fit_history, replay_graph
from ledger import markdown

T = TypeVar("T")

LINKS = ("card", "merchant")
YEAR = 365 * 86_400
GB = 1e9
_CHECKED = 100_000  # events on which the two must agree
_WINDOWS = {
    "rows": "count(*) {}",
    "time_since_last": "ts - max(ts) {}",
    "time_since_first": "ts - min(ts) {}",
    "usual": "avg(size) {}",
    "spread": "stddev_pop(size) {}",
    "against_usual": "size - avg(size) {}",
}


class Cost(NamedTuple):
    columns: int
    seconds: float
    cpu_seconds: float
    peak: float  # in GB, of the whole process with its input


def events(count: int, crowded: bool = False) -> pa.Table:
    """Generate a year of payments in order of time: 20 for each card, and 200 for each merchant."""
    rng = np.random.default_rng(0)
    card, merchant = rng.integers(count // 20, size=count), rng.integers(count // 200, size=count)
    if crowded:
        merchant[rng.random(count) < 0.99] = 0
    amount = rng.lognormal(3, 1, count)
    return pa.table(
        {"ts": np.sort(rng.integers(YEAR, size=count)), "card": card, "merchant": merchant, "amount": amount}
    )


def by_replay(table: pa.Table) -> tuple[dict[str, np.ndarray], History]:
    """Return every column of history, from the same table that DuckDB is given. Reading it is part of the work."""
    graph = Graph.read(table, link=LINKS, time="ts")
    history = fit_history(graph, labels=False)
    return replay_graph(history, graph, graph.links), history


def by_windows(table: pa.Table, history: History, threads: int, ordered: bool = False) -> pa.Table:
    """Return like columns under the same names, with a window as long as each time scale in place of its decay.

    DuckDB is spared the columns about counterparts, and the return to the input's order unless `ordered`.
    """
    columns = {}
    for name, feature in history.features.items():
        if feature.aggregate in _WINDOWS:
            key, start = ", ".join(link for (link,) in feature.keys), round(feature.scale or 0) or "unbounded"
            window = f"over (partition by {key} order by ts range between {start} preceding and 1 preceding)"
            columns[name] = _WINDOWS[feature.aggregate].format(window)
    named = ", ".join(f'({column})::float as "{name}"' for name, column in columns.items())
    source = f"select *, ln(1 + amount / {history.features['card: usual amount'].typical}) as size from events"
    with duckdb.connect(config={"threads": threads, "preserve_insertion_order": False}) as connection:
        connection.execute("set enable_progress_bar = false")
        connection.register("events", table.append_column("id", pa.array(np.arange(len(table)))))
        return pa.table(connection.sql(f"select id, {named} from ({source}) {'order by id' if ordered else ''}"))


def check_agreement() -> int:
    """Compare the columns that have no decay, wherever DuckDB's is not null, and return their number."""
    table = events(_CHECKED)
    ours, history = by_replay(table)
    theirs = by_windows(table, history, 1, ordered=True)
    names = [name for name in theirs.column_names[1:] if history.features[name].scale is None]
    for name in names:
        expected = theirs[name].to_numpy()
        given = ~np.isnan(expected)
        if not np.allclose(ours[name][given], expected[given], rtol=1e-4, atol=2e-3):
            raise SystemExit(f'DuckDB and the replay disagree on "{name}".')
    return len(names)


def history_cost(count: int, duckdb_threads: int) -> Cost:
    """Measure DuckDB on this many threads or, given 0, the replay."""
    pa.set_cpu_count(duckdb_threads or 1)
    history = by_replay(events(_CHECKED))[1]  # this also loads the compiled kernel
    table = events(count)
    began, used = time.perf_counter(), time.process_time()
    width = by_windows(table, history, duckdb_threads).num_columns - 1 if duckdb_threads else len(by_replay(table)[0])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / GB
    return Cost(width, time.perf_counter() - began, time.process_time() - used, peak)


def fit_seconds(rows: int, crowded: bool, timed: bool) -> float:
    """Return the CPU time of a short fit. One row in fifty is labelled, so that links cost more than trees."""
    table, rng = events(rows, crowded), np.random.default_rng(1)
    fraud = table["amount"].to_numpy() * rng.lognormal(size=rows) > 100
    table = table.append_column("fraud", pa.array(fraud, mask=rng.random(rows) > 0.02))
    options: dict[str, Any] = {"time": "ts", "label_delay": 86_400} if timed else {"drop": "ts"}
    began = time.process_time()
    CascadeGNN(stages=1, epochs=5, workers=1, threads=1).fit(Graph.read(table, link=LINKS, label="fraud", **options))
    return time.process_time() - began


def alone(work: Callable[..., T], *arguments: Any) -> T:
    """Run this in a new process, whose peak memory is then its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def history_table(count: int) -> str:
    agreed = check_agreement()
    runs = [(count // 10, 0), (count, 0), (count, local_cores())]
    small, large, theirs = costs = [alone(history_cost, *run) for run in runs]
    rows = [
        ["DuckDB" if threads else "dist-cs", threads or 1, f"{size:,}", cost.columns, *(f"{x:.2f}" for x in cost[1:])]
        for (size, threads), cost in zip(runs, costs, strict=True)
    ]
    return (
        f"The {agreed} columns without decay agree with DuckDB's on {_CHECKED:,} events.\n\n"
        f"{markdown(['Way', 'Threads', 'Events', 'Columns', 'Seconds', 'CPU seconds', 'Peak (GB)'], rows)}\n\n"
        f"DuckDB takes {theirs.seconds / large.seconds:.1f}x as long. "
        f"Ten times the events take {large.seconds / small.seconds:.1f}x the time."
    )


def crowd_table(count: int) -> str:
    rows = []
    for name, timed in (("timed", True), ("untimed", False)):
        fit_seconds(20_000, False, timed)  # this loads the kernels
        even, crowded = (fit_seconds(count, crowded, timed) for crowded in (False, True))
        rows.append([name, f"{even:.1f}", f"{crowded:.1f}", f"{crowded / even:.2f}x"])
    header = ["Rows", "Even merchants (s)", "One merchant on 99% (s)", "Ratio"]
    return (
        f"CPU time of a fit of {count:,} rows on one thread, with one network of 5 epochs\n\n{markdown(header, rows)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the fits")
    parser.add_argument("--only", choices=("history", "crowd"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.only != "crowd":
        print(history_table(args.events), end="\n\n", flush=True)
    if args.only != "history":
        print(crowd_table(args.rows))


if __name__ == "__main__":
    main()
