"""Small tables of events, the ways to read them, and quick models that use every stage."""

import numpy as np
import pyarrow as pa
import pytest

from dist_cs import CascadeGNN, Graph
from dist_cs.cascade import fitting
from dist_cs.cascade.stages import boosting
from dist_cs.data.transactions import START, card_transactions
from tests.cli.support import payment_tables

DAY = np.timedelta64(86_400, "s")
MOMENT = START + 90 * DAY
TIMED = {"time": "ts", "label": "fraud"}
DATED = {**TIMED, "label_time": "confirmed"}


@pytest.fixture(scope="module", autouse=True)
def brief_fits():
    """Grow few trees, and keep every network: on data this small, validation would often drop it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boosting, "_MOST_ROUNDS", 10)
        patch.setattr(fitting, "_LEAST_GAIN", -np.inf)
        yield


def cascade(**settings):
    return CascadeGNN(**{"stages": 1, "epochs": 3, "neighbourhood": 2, "threads": 1, **settings})


def changed(table, **columns):
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names})


def event_tables(seed=0):
    """Card transactions and payments between accounts, over 120 days. Many of each share a time."""
    tx, rest = card_transactions(600, seed=seed), payment_tables(accounts=60, payments=300, days=120, seed=seed)
    hours = tx["ts"].to_numpy().astype("datetime64[h]").astype("datetime64[s]")
    kinds = np.random.default_rng(seed).choice(["wire", "cash"], len(rest["payments"]))
    return {**rest, "tx": changed(tx, ts=hours), "payments": rest["payments"].append_column("kind", pa.array(kinds))}


def _timed_edges(given, **options):
    return Graph.read(None, given["payments"], labels=given["cases"], edge_features="amount", **DATED | options)


READERS = {
    "no labels as inputs": lambda given, **options: Graph.read(
        given["tx"].drop("confirmed"), link=["card", "merchant"], **TIMED | options
    ),
    "a delay": lambda given, **options: Graph.read(
        given["tx"].drop("confirmed"), link=["card", "merchant"], label_delay="7d", **TIMED | options
    ),
    "dated labels, links of one kind": lambda given, **options: Graph.read(
        given["tx"], link=["card=party", "merchant=party"], label_delay="7d", **DATED | options
    ),
    "a horizon": lambda given, **options: _timed_edges(given, horizon="15d", **options),
    "a horizon, types and a link": lambda given, **options: Graph.read(
        given["accounts"].drop("fraud"),
        given["payments"],
        labels=given["cases"],
        link="device",
        edge_type="kind",
        horizon="15d",
        **DATED | options,
    ),
    "no time": lambda given, **options: Graph.read(
        given["accounts"],
        {"pays": given["payments"].drop("ts"), "refers": given["referrals"]},
        link="device",
        edge_features=["amount", "kind"],
        label="fraud",
        **options,
    ),
}
