"""The demo: a generated graph, transactions and a database, each with and without its links, then a real table."""

import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dist_cs.data.bank import write_bank
from dist_cs.data.generate import web_graph
from dist_cs.data.transactions import CONFIRMED_WITHIN, card_transactions
from dist_cs.read.job_file import with_job
from dist_cs.report.record import DemoMetrics, Metrics
from dist_cs.run.contents import CHECKPOINT, MODEL, RESULTS
from dist_cs.run.folder import OutputFolder
from dist_cs.run.init_job import init_job
from dist_cs.run.inputs import Inputs
from dist_cs.run.jobs import fit_job
from dist_cs.store.location import Location

log = logging.getLogger(__name__)

T = TypeVar("T")

SITES, LINKS, FEATURES = 6_000, 60_000, 12
# Few labels reach the model. The generator knows them all, so many more can test it.
SUBSETS = {"train": 0.12, "valid": 0.06, "test": 0.5, None: 0.32}
COST = (5, 20)
BRIEF = {"stages": 1, "epochs": 50}  # on so small a graph, Ray spends most of an epoch passing messages
TRANSACTIONS, PAYMENTS = 8_000, 6_000
_FILES = (
    "nodes.csv",
    "edges.csv",
    "labels.csv",
    "splits.csv",
    "table.csv",
    "tx.csv",
    "wdbc.csv",
    "bank.sqlite",
    "bank.toml",
)
_SITES, _CARDS, _BANK = "a generated graph with link farms", "generated card transactions", "a generated bank"


def demo_job(
    out: str | None, serve: Callable[[Location, Path], T], *, overwrite: bool = False
) -> tuple[DemoMetrics, T]:
    """Run the demo's fits. Return their metrics, and what `serve` makes of the transactions' fit and file."""
    with TemporaryDirectory(prefix="dist-cs-demo-") as scratch:
        folder, files = Location.of(out or f"{scratch}/run"), Path(scratch)
        linked, alone, table = folder, folder / "features-only", folder / "table"
        cards, cards_alone = folder / "transactions", folder / "transactions-features-only"
        bank, bank_alone = folder / "database", folder / "database-payments-only"
        for place in (linked, alone, cards, cards_alone, bank, bank_alone, table):
            OutputFolder.claim(place, (MODEL, *RESULTS), overwrite=overwrite, beside=[CHECKPOINT])
        kept = OutputFolder.claim(folder / "input", _FILES, overwrite=overwrite)

        def fit(inputs: Inputs, place: Location, subject: str, **settings: Any) -> Metrics:
            settings["cost"] = COST
            return fit_job(inputs, settings, place, command_line="dist-cs demo", subject=subject, overwrite=overwrite)

        log.info("Generating a web-like graph with link farms, card transactions with bursts of fraud, and a bank")
        sites, payments, tumours = write_sites(files), write_transactions(files), _write_tumours(files)
        job = write_database(files)
        with kept.staging() as stage:
            for name in _FILES:
                (stage / name).write((files / name).read_bytes())
        log.info("1 of 7: the cascade, on features and links")
        with_links = fit(sites, linked, _SITES, workers=2, **BRIEF)
        log.info("2 of 7: a network on the features alone")
        without_links = fit(sites, alone, _SITES, method="mlp", workers=1, **BRIEF)
        log.info("3 of 7: transactions, with the history of each card and merchant")
        with_history = fit(payments, cards, _CARDS, workers=1, stages=0)
        log.info("4 of 7: the same transactions, on their own columns alone")
        without_history = fit(payments, cards_alone, _CARDS, method="mlp", workers=1, **BRIEF)
        log.info("5 of 7: a bank's payments, with its accounts, customers and logins")
        with_tables = fit(Inputs(*with_job(job, None, {})), bank, _BANK, workers=1)
        log.info("6 of 7: the same payments, without the other tables")
        rows, _, options = with_job(job, None, {})
        del options["tables"]
        without_tables = fit(Inputs(rows, options=options), bank_alone, _BANK, workers=1)
        log.info("7 of 7: a real table")
        real = fit(tumours, table, "Wisconsin Diagnostic Breast Cancer", workers=1)
        log.info("Scoring the latest transactions live")
        fits = with_links, without_links, with_history, without_history, with_tables, without_tables, real
        return DemoMetrics(*fits), serve(cards, files / "tx.csv")


def write_sites(folder: Path, seed: int = 0) -> Inputs:
    """Write the graph with link farms, its labels and its split, and its nodes as a table. The demo's seed is 0."""
    graph = web_graph(SITES, LINKS, FEATURES, labelled=1.0, seed=seed)
    subsets = pa.array(list(SUBSETS)).take(
        np.random.default_rng(1).choice(len(SUBSETS), SITES, p=list(SUBSETS.values()))
    )
    ids, arcs = pa.array([f"u{row}" for row in range(SITES)]), graph.arcs.tocoo()
    spam = pa.array(graph.labels, mask=subsets.is_null().to_numpy(zero_copy_only=False))
    nodes = graph.features.add_column(0, "id", ids).append_column("spam", spam)
    tables = {
        "nodes": nodes,
        "table": nodes,
        "edges": pa.table({"source": ids.take(arcs.row), "target": ids.take(arcs.col)}),
        "labels": nodes.select(["id", "spam"]).filter(spam.is_valid()),
        "splits": pa.table({"id": ids, "split": subsets}),
    }
    for name, table in tables.items():
        pyarrow.csv.write_csv(table, folder / f"{name}.csv")
    options = {"label": "spam", "splits": str(folder / "splits.csv"), "split": "split"}
    return Inputs(str(folder / "nodes.csv"), str(folder / "edges.csv"), options)


def write_transactions(folder: Path) -> Inputs:
    """Write an export of the last day. The labels of its last week are blank, but for the frauds reported so far."""
    rows = card_transactions(TRANSACTIONS)
    times, confirmed = rows["ts"].to_numpy(), rows["confirmed"].to_numpy()
    known = (times < times[-1] - np.timedelta64(CONFIRMED_WITHIN, "s")) | (confirmed < times[-1])
    fraud = pa.array(rows["fraud"].to_numpy(), mask=~known)
    pyarrow.csv.write_csv(rows.drop_columns(["fraud", "confirmed"]).append_column("fraud", fraud), folder / "tx.csv")
    options = {"label": "fraud", "link": ["card", "merchant"], "time": "ts", "label_delay": "7d"}
    return Inputs(str(folder / "tx.csv"), options=options)


def write_database(folder: Path) -> Path:
    """Write a bank as a SQLite file, and return the job file that `init` drafts for it, with the labels' delay."""
    database, job = folder / "bank.sqlite", folder / "bank.toml"
    write_bank(database, PAYMENTS)
    init_job(str(database), str(job), label="fraud")
    job.write_text(job.read_text(encoding="utf-8").replace("# label_delay", "label_delay"), encoding="utf-8")
    return job


def _write_tumours(folder: Path) -> Inputs:
    """Write the Wisconsin Diagnostic Breast Cancer data (Wolberg, Street and Mangasarian), which scikit-learn ships."""
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    columns = [*data.data.T, data.target_names[data.target]]
    pyarrow.csv.write_csv(pa.table(columns, [*data.feature_names, "diagnosis"]), folder / "wdbc.csv")
    return Inputs(str(folder / "wdbc.csv"), options={"label": "diagnosis", "positive": "malignant"})
