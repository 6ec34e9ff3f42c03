import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from typer.testing import CliRunner

from dist_cs.cli.app import app
from dist_cs.data.generate import web_graph
from dist_cs.data.transactions import START, card_transactions

GRAPH = ("nodes.csv", "--edges", "edges.csv")
FILES = {"graph": GRAPH, "table": ("nodes.csv",)}
QUICK = {"graph": ("--epochs", 5, "--stages", 1), "table": ("--set", "trees=20")}


def write_examples(folder):
    """A small generated graph, card transactions and payments, in the files that the manual's examples name."""
    rows, rng = 600, np.random.default_rng(0)
    graph = web_graph(rows, 4_000, 4, labelled=1.0)
    ids = pa.array([f"u{row}" for row in range(rows)])
    spam = pa.array(graph.labels, mask=rng.random(rows) < 0.25)
    features = {
        **dict(zip(graph.features.column_names, graph.features.columns, strict=True)),
        "country": rng.choice(["fr", "de", "it"], rows),
        "amount": rng.integers(1, 40, rows),
    }
    arcs = graph.arcs.tocoo()
    tables = {
        "nodes": {"id": ids, **features, "spam": spam},
        "table": {"id": ids, **features, "spam": graph.labels},
        "edges": {"source": ids.take(arcs.row), "target": ids.take(arcs.col)},
        "labels": {"id": ids.filter(spam.is_valid()), "spam": spam.drop_null()},
        "splits": {"id": ids, "split": rng.choice(["train", "train", "valid", "test"], rows)},
        "tx": card_transactions(800).drop_columns("confirmed"),
        **payment_tables(),
    }
    for name, columns in tables.items():
        pyarrow.csv.write_csv(pa.table(columns), folder / f"{name}.csv")


def payment_tables(accounts=120, payments=900, days=540, seed=0):
    """Accounts that pay each other. A third are mules, which take in large sums in the month before they are caught."""
    rng, hour = np.random.default_rng(seed), np.timedelta64(1, "h")
    ids, mules = np.array([f"a{row}" for row in range(accounts)]), accounts // 3
    caught = np.linspace(20 * 24, (days - 3) * 24, mules).astype(int)
    mule = np.repeat(np.arange(mules), 4)
    hours = np.append(rng.integers(days * 24, size=payments), caught[mule] - rng.integers(1, 45 * 24, len(mule)))
    target = np.append(rng.integers(accounts, size=payments), mule)
    source = (target + rng.integers(1, accounts, len(target))) % accounts
    amount = np.round(rng.lognormal(np.repeat([3.5, 5.0], [payments, len(mule)]), 0.7), 2)
    edges = {"source": ids[source], "target": ids[target], "ts": START + hour * hours.clip(0), "amount": amount}
    fraud = np.arange(accounts) < mules
    device = np.where(fraud, rng.integers(12, size=accounts), rng.integers(8, 70, accounts))
    return {
        "payments": pa.table(edges).sort_by("ts"),
        "cases": pa.table({"id": ids[:mules], "fraud": [1] * mules, "confirmed": START + hour * caught}),
        "accounts": pa.table(
            {
                "id": ids,
                "age": rng.integers(18, 80, accounts),
                "device": [f"d{number}" for number in device],
                "fraud": fraud.astype(int),
            }
        ),
        "referrals": pa.table({"source": ids[rng.integers(np.arange(1, accounts))], "target": ids[1:]}),
    }


def rewrite(path, **changes):
    """Replace or add columns of a CSV file. Each change is a function of the table; None removes the column."""
    table = pyarrow.csv.read_csv(path)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns |= {name: change and change(table) for name, change in changes.items()}
    pyarrow.csv.write_csv(pa.table({name: column for name, column in columns.items() if column is not None}), path)


def read_scores(folder):
    return pq.read_table(folder / "scores.parquet")


def read_queue(folder):
    return pyarrow.csv.read_csv(folder / "flagged.csv")


def dist_cs(*arguments):
    """Run the command in this process. A bug keeps its traceback."""
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def overridden(words, *flags):
    """Add flags with one value each to a command, in place of any that it has. To repeat one would be refused."""
    words = list(words)
    for flag in set(flags[::2]) & set(words):
        at = words.index(flag)
        del words[at : at + 2]
    return (*words, *flags)


def succeed(*arguments):
    result = dist_cs(*arguments)
    assert result.exit_code == 0, result.stderr
    return result


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def contents(folder):
    """Every file and folder below `folder`, with the files' bytes."""
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def read_metrics(folder):
    def refuse(constant):
        raise ValueError(f"{constant} is not strict JSON")

    return json.loads((folder / "metrics.json").read_text(), parse_constant=refuse)
