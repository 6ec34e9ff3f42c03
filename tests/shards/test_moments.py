"""`prepare` treats a moment and a useless link as reading the files does."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from dist_cs import CascadeGNN, Graph, InputError, PreparedGraph, prepare
from tests.shards.samples import sample_tables, write_parts

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")


def with_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


def dated(table, name):
    return with_column(table, name, np.datetime64("2024-01-01") + table[name].to_numpy())


def test_timed_rows_are_cut_at_a_date(tmp_path):
    rows = write_parts(tmp_path / "rows", dated(sample_tables()[0], "ts"), 2, "csv")
    options = {"label": "spam", "link": "card", "time": "ts", "label_delay": "7d", "as_of": "2024-08-01T12:30"}
    prepare(rows, out=tmp_path / "graph", **options)
    whole, graph = Graph.read(rows, **options), PreparedGraph.open(tmp_path / "graph").sample
    assert (graph.ids.to_pylist(), graph.now) == (whole.ids.to_pylist(), whole.now)
    np.testing.assert_array_equal(graph.labels, whole.labels)
    with pytest.raises(InputError, match="holds nothing later"):
        PreparedGraph.open(tmp_path / "graph", as_of="2024-09-01")


def test_a_type_of_edge_that_begins_after_the_moment_leaves_no_trace(tmp_path):
    nodes, edges = sample_tables()
    edges = dated(with_column(edges, "kind", pc.if_else(pc.greater(edges["day"], 60), "buys", edges["kind"])), "day")
    earlier = edges.filter(edges["day"].to_numpy() < np.datetime64("2024-02-20"))
    options = {"label": "spam", "drop": ["card", "ts"], "edge_type": "kind", "time": "day", "as_of": "2024-02-20"}
    rows, margins = write_parts(tmp_path / "nodes", nodes, 1), []
    for name, table in (("all", edges), ("earlier", earlier)):
        graph = prepare(rows, write_parts(tmp_path / name, table, 3), out=tmp_path / f"{name}-graph", **options)
        assert graph.sample.prepared.edges.types == ["pays", "refers"]
        margins.append(CascadeGNN(epochs=2, stages=1, trees=False).fit(graph).margins_)
    np.testing.assert_array_equal(*margins)


@pytest.mark.parametrize("values", [["c1"] * 700, [f"c{row}" for row in range(700)]])
def test_a_constant_or_unique_link_is_refused_in_the_same_words(values, tmp_path):
    rows = write_parts(tmp_path / "rows", with_column(sample_tables()[0], "card", values), 2)
    with pytest.raises(InputError, match='The link "card"') as in_memory:
        Graph.read(rows, label="spam", link="card")
    with pytest.raises(InputError) as prepared:
        prepare(rows, out=tmp_path / "graph", label="spam", link="card")
    assert str(prepared.value) == str(in_memory.value)
