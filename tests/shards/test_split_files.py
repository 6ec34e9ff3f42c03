"""A file of several splits gives a prepared graph the column that was named, as it gives a graph in memory."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dist_cs import Graph
from dist_cs.shards.graph import PreparedGraph
from dist_cs.shards.preparing import prepare


@pytest.mark.parametrize("other", ["split", "fold_0"])
def test_prepare_reads_the_named_column_of_a_file_of_splits(tmp_path, other):
    ids = [f"n{row}" for row in range(120)]
    parts = ["train", "train", "valid", "test"] * 30
    tables = {
        "nodes": {"id": ids, "x": np.linspace(0, 1, 120), "label": [1, 0, 0] * 40},
        "edges": {"source": ids[:-1], "target": ids[1:]},
        "splits": {"id": ids, other: ["unread"] * 120, "fold_1": parts},
    }
    nodes, edges, splits = (tmp_path / f"{name}.parquet" for name in tables)
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), tmp_path / f"{name}.parquet")
    options = {"label": "label", "splits": splits, "split": "fold_1"}

    whole = Graph.read(nodes, edges, **options)
    prepared = prepare(nodes, edges, out=tmp_path / "graph", **options).sample

    np.testing.assert_array_equal(prepared.split, whole.split)
    np.testing.assert_array_equal(PreparedGraph.open(tmp_path / "graph").sample.split, whole.split)
