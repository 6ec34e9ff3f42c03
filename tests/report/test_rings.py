"""What a picture draws, and how it names its nodes."""

from itertools import combinations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_cs import Graph
from dist_cs.cases.in_memory import MemoryView
from dist_cs.cases.rings import Cited, RingNode, ring_of
from dist_cs.report.ring import labels, ring_figure
from dist_cs.report.ring_layout import laid_out

NAMES = st.tuples(
    st.sampled_from(["", "ACME STORES ", "x" * 30]), st.text("ab ", max_size=14), st.sampled_from(["", " LIMITED"])
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(NAMES.map("".join), min_size=1, max_size=22, unique=True))
def test_different_names_get_different_short_labels(names):
    found = labels([RingNode(name, "value", 2, "merchant") for name in names])
    assert len(set(found)) == len(names)
    assert max(map(len, found)) <= 11


def dense_case():
    rng, row = np.random.default_rng(0), np.arange(80)
    edges = dict(
        zip(("source", "target"), np.transpose([*combinations(row, 2)])[:, rng.random(3160) < 0.4], strict=True)
    )
    graph = Graph.read({"id": row, "x": row % 3, "device": [f"d{one % 30}" for one in row]}, edges, link="device")
    return graph, MemoryView(graph, np.zeros(80, bool)), row[:36]


def drawn_pairs(ring):
    return {frozenset(ring.nodes[end].name for end in ring.arcs[arc][:2]) for arc in laid_out(ring)[1]}


def test_a_large_dense_case_has_every_cited_edge_its_top_row_and_few_lines():
    graph, view, members = dense_case()
    cited = {row: Cited(graph.arcs[[row]].indices[-3:].tolist(), "") for row in range(4)}
    ring = ring_of(view, members, members, cited)
    pairs = drawn_pairs(ring)
    assert pairs >= {frozenset(map(str, (row, other))) for row, said in cited.items() for other in said.neighbours}
    assert len(pairs) <= len(ring.nodes) + 10
    assert ring.nodes[0].name == "0"
    assert "its top row" in ring_figure(ring, "Case 1", "in this case")


def test_a_value_that_a_reason_names_is_drawn_with_the_neighbour_that_shares_it():
    _, view, members = dense_case()
    ring = ring_of(view, members, members, {1: Cited([], "device d1: 2 other rows"), 2: Cited([62], "")})
    assert drawn_pairs(ring) >= {frozenset(pair) for pair in (("1", "d1"), ("2", "d2"), ("62", "d2"))}
