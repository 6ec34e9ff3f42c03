"""Workers count the triangles of the whole graph, though none of them is ever sent all its arcs."""

import numpy as np
import pyarrow as pa
import pytest

from dist_cs import Graph, prepare
from dist_cs.cascade.model import input_to_fit
from dist_cs.cascade.prepared import triangles
from dist_cs.cascade.settings import DEFAULT
from dist_cs.engine.group import LocalGroup
from tests.shards.samples import write_parts

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")

NODES, ARCS = 1200, 24_000


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("hub", [False, True])
def test_a_graph_that_cuts_badly_is_counted_in_turns_of_a_workers_share(hub, undirected, tmp_path, monkeypatch):
    rng, ids = np.random.default_rng(0), np.arange(NODES)
    source, target = rng.integers(NODES, size=(2, ARCS))
    if hub:
        source, target = np.append(source, ids), np.append(target, 0 * ids)
    nodes = write_parts(tmp_path / "nodes", pa.table({"id": ids, "x": rng.normal(size=NODES), "spam": ids % 2}), 1)
    edges = write_parts(tmp_path / "edges", pa.table({"source": source, "target": target}), 2)
    options = {"label": "spam", "undirected": undirected}
    whole = input_to_fit(Graph.read(nodes, edges, **options), DEFAULT)
    model_input = input_to_fit(prepare(nodes, edges, out=tmp_path / "graph", **options).sample, DEFAULT)

    received, count = [], triangles._count_crossing

    def watched(worker, messages, turn):
        received.append(sum(len(directions) for *_, directions in messages))
        count(worker, messages, turn)

    monkeypatch.setattr(triangles, "_PAIRS", 1)
    monkeypatch.setattr(triangles, "_count_crossing", watched)
    folder = model_input.source(True)
    blocks = folder.blocks()
    model_input = model_input.completed(LocalGroup(blocks, folder.partitions(blocks, len(blocks)), 1))
    assert model_input.derived
    for name, column in whole.derived.items():
        assert column.values.any()
        np.testing.assert_array_equal(model_input.derived[name].values, column.values, err_msg=name)
    assert len(received) > len(blocks) >= 4
    assert max(received) < 1.5 * ARCS / len(blocks)
