"""Related tables: quality on real databases, CPU time beside getML, growth with the tables, and many links.

python jobs/bench/related_tables.py DATABASES --out DIR [--getml PYTHON] [--only quality getml growth links]

DATABASES is laid out as ../shared/data/databases is. PYTHON is that of the environment which getml_peer.py describes.
"""

import argparse
import json
import resource
import subprocess
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.metrics import average_precision_score, roc_auc_score

from dist_cs import CascadeGNN, Graph
from dist_cs.read.subsets import TEST
from history_speed import GB, YEAR, alone
from ledger import Ledger, Row, markdown

JOBS = ("rel-f1/top3", "rel-f1/finishes", "stack-travel/engagement", "stack-travel/downvoted", "nycflights/flights")
BESIDE_GETML = "stack-travel/engagement"
SEEDS = 3
LOGINS = 2_000_000  # in the larger database, half of them of one account
PARTS = ("quality", "getml", "growth", "links")


@cache
def warm_up() -> None:
    """Fit a small model, so that loading the kernels does not count."""
    warnings.simplefilter("ignore")
    pa.set_cpu_count(1)
    CascadeGNN(workers=1, threads=1).fit(reading(bank(4_000))())


def fit(read: Callable[[], Graph], seed: int = 0) -> Row:
    """Read, fit and score on one thread. The peak of memory is that of the whole process so far."""
    warm_up()
    began = time.process_time()
    graph = read()
    model = CascadeGNN(seed=seed, workers=1, threads=1).fit(graph)
    cpu, tested = time.process_time() - began, (model.split_ == TEST) & (graph.labels >= 0)
    judged = graph.labels[tested], model.margins_[tested]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / GB
    return {"auroc": roc_auc_score(*judged), "auprc": average_precision_score(*judged), "cpu": cpu, "peak": peak}


def reading(job: dict[str, Any]) -> Callable[[], Graph]:
    return partial(Graph.read, job.pop("rows"), **job)


def bank(logins: int) -> dict[str, Any]:
    """Generate a year of a bank, in which fraud follows failed logins. One account has half of all the logins."""
    rng, payments, accounts, customers = np.random.default_rng(0), logins // 4, logins // 40, logins // 80
    account = np.where(np.arange(logins) % 2, rng.integers(accounts, size=logins), 0)
    at, failed = rng.integers(YEAR, size=logins), rng.random(logins) < 0.1
    payer, ts = rng.integers(accounts, size=payments), rng.integers(YEAR, size=payments)
    attacks = rng.choice(np.flatnonzero(failed & (account > 0)), payments // 50)
    payer[: len(attacks)], ts[: len(attacks)] = account[attacks], at[attacks] + rng.integers(1, 86_400, len(attacks))
    fraud = rng.random(payments) < np.where(np.arange(payments) < len(attacks), 0.7, 0.005)
    rows = {"ts": ts, "payer": payer, "amount": rng.lognormal(3, 1, payments), "fraud": fraud}
    tables = {
        "customers": {"customer": np.arange(customers), "age": rng.integers(18, 90, customers)},
        "accounts": {"account": np.arange(accounts), "owner": rng.integers(customers, size=accounts)},
        "logins": {"account": account, "at": at, "failed": failed, "seconds": rng.exponential(30, logins)},
    }
    keys: dict[str, dict[str, Any]] = {
        "customers": {"key": "customer"},
        "accounts": {"key": "account", "link": ["owner=customers"]},
        "logins": {"time": "at", "link": ["account=accounts"]},
    }
    related = {name: {"source": pa.table(columns), **keys[name]} for name, columns in tables.items()}
    options = {"label": "fraud", "time": "ts", "label_delay": 7 * 86_400, "link": ["payer=accounts"]}
    return {"rows": pa.table(rows), "tables": related, **options}


def many_links(rows: int = 25_000, count: int = 12) -> dict[str, Any]:
    """Generate payments with many links and three amounts. A few values of two of the links are fraud's."""
    rng = np.random.default_rng(0)
    links = {f"link{place}": rng.integers(rows // (5 * place + 5), size=rows) for place in range(count)}
    amounts = {f"amount{place}": rng.lognormal(3, 1, rows) for place in range(3)}
    fraud = rng.random(rows) < np.where((links["link4"] % 50 == 0) | (links["link9"] % 50 == 0), 0.6, 0.01)
    table = pa.table({"ts": rng.integers(YEAR, size=rows), **links, **amounts, "fraud": fraud})
    return {"rows": table, "label": "fraud", "time": "ts", "label_delay": 7 * 86_400, "link": list(links)}


def fit_generated(generate: Callable[..., dict[str, Any]], *size: int) -> Row:
    return fit(reading(generate(*size)))


def of_job(ledger: Ledger, folder: Path, job: str, seed: int) -> Row:
    return ledger.once(partial(fit, partial(Graph.read, folder / f"{job}.toml"), seed), job=job, seed=seed)


def cells(rows: list[Row]) -> list[str]:
    auroc, auprc, cpu = (np.mean([row[name] for row in rows]) for name in ("auroc", "auprc", "cpu"))
    return [f"{auroc:.3f}", f"{auprc:.3f}", f"{cpu:.1f}"]


def quality(ledger: Ledger, folder: Path) -> str:
    runs = [[of_job(ledger, folder, job, seed) for job in JOBS] for seed in range(SEEDS)]
    rows = [[job, *cells(own)] for job, *own in zip(JOBS, *runs, strict=True)]
    return f"The mean of {SEEDS} seeds\n\n{markdown(['Job file', 'Test AUROC', 'Test AUPRC', 'CPU seconds'], rows)}"


def beside_getml(ledger: Ledger, folder: Path, python: str) -> str:
    def peer() -> Row:
        command = [python, str(Path(__file__).with_name("getml_peer.py")), str(folder / f"{BESIDE_GETML}.toml")]
        return json.loads(subprocess.check_output([*command, "0"], text=True).splitlines()[-1])

    ours, theirs = of_job(ledger, folder, BESIDE_GETML, 0), ledger.once(peer, peer="getML")
    rows = [["dist-cs", *cells([ours])], ["getML's FastProp, then XGBoost", *cells([theirs])]]
    header = [f"{BESIDE_GETML}, one seed", "Test AUROC", "Test AUPRC", "CPU seconds"]
    return (
        f"{markdown(header, rows)}\n\nThe whole fit takes "
        f"{ours['cpu'] / theirs['cpu']:.2f} of the peer's CPU time, of which {theirs['features_cpu']:.1f} seconds go "
        "on its features."
    )


def growth(ledger: Ledger) -> str:
    sizes = LOGINS // 10, LOGINS
    small, large = runs = [ledger.once(partial(alone, fit_generated, bank, size), logins=size) for size in sizes]
    rows = [
        [f"{size // 4:,}", f"{size:,}", f"{size // 2:,}", *cells([run]), f"{run['peak']:.2f}"]
        for size, run in zip(sizes, runs, strict=True)
    ]
    header = ["Generated payments", "Logins", "Of one account", "Test AUROC", "Test AUPRC", "CPU seconds", "Peak (GB)"]
    return f"{markdown(header, rows)}\n\nTen times every table takes {large['cpu'] / small['cpu']:.1f}x the time."


def links(ledger: Ledger) -> str:
    run = ledger.once(partial(alone, fit_generated, many_links), links=12)
    return f"Twelve links on 25,000 generated rows take {run['cpu']:.1f} CPU seconds and {run['peak']:.2f} GB."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("databases", metavar="DATABASES", type=Path)
    parser.add_argument("--out", required=True)
    parser.add_argument("--getml", metavar="PYTHON", help="without it, the peer is left out")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    asked = parser.parse_args()
    ledger = Ledger(asked.out)
    parts = {
        "quality": lambda: quality(ledger, asked.databases),
        "getml": lambda: beside_getml(ledger, asked.databases, asked.getml) if asked.getml else "",
        "growth": lambda: growth(ledger),
        "links": lambda: links(ledger),
    }
    # A new process starts with its parent's peak of memory, so those that measure theirs come before the fits in this.
    texts = {name: parts[name]() for name in reversed(PARTS) if name in asked.only}
    ledger.publish("\n\n".join(filter(None, reversed(texts.values()))))


if __name__ == "__main__":
    main()
