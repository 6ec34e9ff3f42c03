"""How the table methods scale: the study over workers, and a default fit over rows.

    python jobs/bench/table_speed.py TABLES

TABLES is the folder that cost_intervals.py takes. The exit status is 1 if a goal is missed.
"""

import argparse
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.datasets import make_classification

from dist_cs import CIHL
from dist_cs.evaluate.study.protocol import Protocol, run_study
from dist_cs.metrics import auroc
from dist_cs.store.location import Location
from dist_cs.tabular.neighbours import EXACT_ROWS, nearest
from memory import PeakMemory
from paper_tables import paper_tables

COLUMNS = 40
TEST_ROWS = 5_000
LEAST_SPEEDUP = 1.7
MOST_GROWTH = 15.0
MOST_BYTES = 3e9


def study_speedup(folder: str, repeats: int) -> bool:
    """The time on two workers includes starting Ray, and the workers' imports."""
    tables = {str(inputs.nodes): inputs.read() for inputs in paper_tables(folder)}
    seconds, errors = [], []
    with TemporaryDirectory() as scratch:
        smallest = min(tables, key=lambda name: len(tables[name]))
        run_study({smallest: tables[smallest]}, Protocol(repeats=1), Location.of(f"{scratch}/compile"), workers=1)
        for workers in (1, 2):
            start = time.perf_counter()
            outcomes, _ = run_study(
                tables, Protocol(repeats=repeats), Location.of(f"{scratch}/{workers}"), workers=workers
            )
            seconds.append(time.perf_counter() - start)
            errors.append(outcomes.errors)
            print(
                f"study, {len(tables)} tables x {repeats} repeats, workers={workers}: {seconds[-1]:.1f} s", flush=True
            )
    same, speedup = np.array_equal(errors[0], errors[1]), seconds[0] / seconds[1]
    return verdict(
        same and speedup >= LEAST_SPEEDUP,
        f"two workers are {speedup:.2f}x as fast (goal {LEAST_SPEEDUP}x), with {'equal' if same else 'OTHER'} results",
    )


def timed_fit(rows: int) -> tuple[float, int, float | None]:
    """Seconds, peak bytes of the whole process, and the AUROC on further rows."""
    x, y = make_classification(rows + TEST_ROWS, COLUMNS, n_informative=10, weights=[0.95], random_state=0)
    CIHL(cost=(5, 20), trees=2).fit(x[:500], y[:500])  # these two load the compiled kernels
    nearest(x[: EXACT_ROWS + 1, :2].copy(), 2)
    with PeakMemory() as memory:
        start = time.perf_counter()
        model = CIHL(cost=(5, 20)).fit(x[:rows], y[:rows])
        seconds = time.perf_counter() - start
    return seconds, memory.bytes, auroc(model.margins(x[rows:]), y[rows:])


def fit_growth(rows: int) -> bool:
    seconds = []
    for size in (rows // 10, rows):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            taken, peak, quality = fresh.submit(timed_fit, size).result()
        seconds.append(taken)
        print(f"fit, {size:,} x {COLUMNS}: {taken:.1f} s, {peak / 1e9:.2f} GB, test AUROC {quality:.3f}", flush=True)
    growth = seconds[1] / seconds[0]
    return verdict(
        growth <= MOST_GROWTH and peak <= MOST_BYTES,
        f"ten times the rows take {growth:.1f}x the time (goal {MOST_GROWTH:g}x) "
        f"and {peak / 1e9:.2f} GB (goal {MOST_BYTES / 1e9:g} GB)",
    )


def verdict(met: bool, finding: str) -> bool:
    print(f"{'met' if met else 'MISSED'}: {finding}", flush=True)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", metavar="TABLES", nargs="?", help="without it, only the fits are timed")
    parser.add_argument("--repeats", type=int, default=4, help="of the study")
    parser.add_argument("--rows", type=int, default=200_000, help="of the larger fit; 0 leaves the fits out")
    flags = parser.parse_args()
    os.environ.pop("RAY_ADDRESS", None)  # as a submitted job too, it measures this machine
    met = [fit_growth(flags.rows)] if flags.rows else []
    if flags.tables:
        met.append(study_speedup(flags.tables, flags.repeats))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
