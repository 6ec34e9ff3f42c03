"""Save tiny models of every kind, a checkpoint and a prepared graph, for later releases to open.

    python -m tests.store.keep_models

Run it once after raising the format version. The folders of earlier formats are never written again.
"""

from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from dist_cs import CIHL, CascadeGNN, Graph, prepare
from dist_cs.data.bank import bank_tables
from dist_cs.data.transactions import card_transactions
from dist_cs.engine.checkpoints import Checkpoints
from dist_cs.store.archive import read_state, write_state
from dist_cs.store.migrations import FORMAT_VERSION
from dist_cs.tabular.methods import METHODS

KEPT = Path(__file__).parent / "models"
ROWS = 90
#: How the graph is read for the models that do not read it in the plain way.
READING = {
    "undirected": {"undirected": True},
    "weighted": {"weight": "amount"},
    "drawn": {"split": None},
    "linked": {"link": ["country"], "edge_features": ["amount"]},
}
EVENTS = {"label": "fraud", "link": ["card", "merchant"], "time": "ts", "label_time": "confirmed", "label_delay": "7d"}
UNFINISHED = {"epochs": 60, "patience": 80, "stages": 1, "encoder": 4, "hidden": 4, "state": 2, "readout": 4}
BANK = """\
rows = "payments.parquet"
label = "fraud"
time = "ts"
label_delay = "7d"
link = ["payer=accounts", "payee=accounts"]

[tables.accounts]
source = "accounts.parquet"
key = "account_id"
time = "opened"
link = ["owner=customers"]

[tables.customers]
source = "customers.parquet"
key = "customer_id"

[tables.logins]
source = "logins.parquet"
key = "login_id"
time = "at"
link = ["account=accounts"]
"""


def read(folder, name=None, **options):
    """The graph as the model of this name reads it."""
    if name == "timed":
        return Graph.read(folder / "events.parquet", **EVENTS)
    if name == "related":
        return Graph.read(folder / "bank" / "job.toml")
    options = {"split": "part", **READING.get(name, {}), **options}
    edges = "amounts.csv" if name in ("weighted", "linked") else "edges.csv"
    return Graph.read(folder / "nodes.csv", folder / edges, drop=[] if options["split"] else ["part"], **options)


def write_graph(folder):
    """Generated: a number with gaps, a count, a category and a date, and weighted links mostly within a class."""
    rng = np.random.default_rng(0)
    bad = np.arange(ROWS) % 4 == 0
    ids = pa.array([f"n{row}" for row in range(ROWS)])
    nodes = {
        "id": ids,
        "size": pa.array((rng.normal(size=ROWS) + bad).round(2), mask=rng.random(ROWS) < 0.1),
        "amount": rng.integers(1, 20, ROWS) + 4 * bad,
        "country": rng.choice(["fr", "de"], ROWS),
        "joined": np.datetime64("2020-01-01") + rng.integers(400, size=ROWS),
        "verdict": np.where(bad, "bad", "fine"),
        "part": np.array(["train", "train", "train", "valid", "test"])[np.arange(ROWS) % 5],
    }
    source, target = rng.integers(ROWS, size=(2, 6 * ROWS))
    kept = (bad[source] == bad[target]) | (rng.random(len(source)) < 0.5)
    edges = {"source": ids.take(source[kept]), "target": ids.take(target[kept])}
    pyarrow.csv.write_csv(pa.table(nodes), folder / "nodes.csv")
    pyarrow.csv.write_csv(pa.table({**edges, "weight": rng.integers(1, 4, kept.sum())}), folder / "edges.csv")
    amounts = rng.lognormal(3 + 2 * (bad[source] & bad[target])[kept], 1).round(2)
    pyarrow.csv.write_csv(pa.table({**edges, "amount": amounts}), folder / "amounts.csv")


def write_bank(folder):
    folder.mkdir()
    (folder / "job.toml").write_text(BANK)
    for name, table in bank_tables(1_000).items():
        pyarrow.parquet.write_table(table, folder / f"{name}.parquet", compression="zstd")


def write_checkpoint(graph, folder):
    """Of a fit that is interrupted in the middle of its first network."""
    save = Checkpoints.save

    def save_and_stop(self, state):
        if state["fit"]["progress"]:
            save(self, state)
            raise KeyboardInterrupt

    with patch.object(Checkpoints, "save", save_and_stop), suppress(KeyboardInterrupt):
        CascadeGNN(**UNFINISHED).fit(graph, checkpoint=folder)
    for slot in folder.iterdir():  # again, compressed
        write_state(slot, *read_state(slot))


def with_every_stage(graph, networks=1):
    """A default cascade in which the trees feed the networks, and every stage has a part in the score."""
    for seed in range(500):
        model = CascadeGNN(cost=(2, 6), epochs=30, stages=networks, seed=seed).fit(graph)
        if all(stage["weight"] for stage in model.stages_):
            return model
    raise AssertionError("No seed keeps every stage.")


def main():
    folder = KEPT / f"format-{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    write_graph(folder)
    graph = read(folder, label="verdict", positive="bad")
    unfitted = {
        **{name: method(cost=(2, 6)) for name, method in METHODS.items()},
        "cihl": CIHL(cost=(2, 6), base_rate=0.2, trees=3),
        "layered": CascadeGNN(method="layered", l1=True, som=True, som_side=3, epochs=10, stages=2, budget=5),
        "paper": CascadeGNN(preset="paper", epochs=30, stages=2),
    }
    models = {name: model.fit(graph) for name, model in unfitted.items()}
    for name in ("cascade", *READING):
        models[name] = with_every_stage(read(folder, name, label="verdict", positive="bad"))
    pyarrow.parquet.write_table(card_transactions(800), folder / "events.parquet", compression="zstd")
    models["timed"] = CascadeGNN(cost=(2, 6), epochs=10, stages=1).fit(read(folder, "timed"))
    options = {"label": "verdict", "positive": "bad", "split": "part"}
    prepare(folder / "nodes.csv", folder / "edges.csv", out=folder / "prepared", workers=1, **options)
    write_bank(folder / "bank")
    models["related"] = CascadeGNN(cost=(2, 6)).fit(read(folder, "related"))
    prepare(folder / "bank" / "job.toml", out=folder / "prepared-bank", workers=1)
    for name, model in models.items():
        model.save(folder / name)
    write_checkpoint(graph, folder / "checkpoint")
    models["checkpoint"] = CascadeGNN(**UNFINISHED).fit(graph)  # what resuming it must lead to
    scores = []
    for name, model in models.items():
        tested = model.scores_.select(["id", "probability", "flag"])
        scores.append(tested.add_column(0, "model", pa.repeat(name, len(tested))))
    pyarrow.parquet.write_table(pa.concat_tables(scores), folder / "scores.parquet")


if __name__ == "__main__":
    main()
