from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from dist_cs.data.generate import web_graph
from dist_cs.engine.blocks import cut_blocks
from dist_cs.engine.partition import partitions
from dist_cs.engine.wiring import Wiring
from tests.graphs import graphs, local_group, random_arcs

quick = settings(max_examples=40, deadline=None, derandomize=True)


def make_table(worker):
    worker.table("values", 2, np.float64, boundary=True)


def multiply(worker, direction):
    arcs = getattr(worker.partition.sets[0], direction)
    matrix = csr_array((arcs.weights, arcs.ends, arcs.starts), shape=(worker.partition.own, worker.partition.rows))
    return matrix @ worker.tables["values"]


@quick
@given(graphs())
def test_blocks_hold_each_node_once_and_none_is_empty(graph):
    blocks = cut_blocks(*graph)
    assert sorted(blocks.order) == list(range(graph[0].shape[0]))
    assert (np.diff(blocks.starts) > 0).all()
    assert blocks.starts[[0, -1]].tolist() == [0, len(blocks.order)]


@quick
@given(graphs(), st.integers(1, 4), st.sampled_from([2**21, 100]))
def test_one_exchange_in_any_number_of_turns_gives_every_worker_what_a_sparse_product_needs(graph, workers, cells):
    arcs, undirected = graph
    values = np.random.default_rng(0).normal(size=(arcs.shape[0], 2))
    group = local_group(arcs, undirected, workers)
    group.submit(make_table)
    group.write("values", 0, lambda nodes: values[nodes])
    for direction, matrix in (("outgoing", arcs), ("incoming", arcs.T)):
        with patch("dist_cs.engine.group._MESSAGE_CELLS", cells):
            group.submit(make_table, share=["values"])
        product = group.select().join(group.collect(group.submit(multiply, direction)))
        np.testing.assert_allclose(product, matrix @ values, atol=1e-12)  # the order of the terms differs


@quick
@given(graphs(), st.integers(2, 4))
def test_an_exchange_for_one_relation_fills_the_rows_that_it_reaches_and_no_others(graph, workers):
    group = local_group(*graph, workers)
    for index, relation in enumerate(group.workers[0].partition.relations):
        group.drop("values")
        group.submit(make_table)
        group.write("values", 0, lambda nodes: np.ones((len(nodes), 2)))
        group.exchange("values", 2, index)
        group.submit(make_table)
        for worker in group.workers:
            filled = np.flatnonzero(worker.tables["values"][worker.partition.own :, 0]) + worker.partition.own
            assert filled.tolist() == list(range(*worker.partition.reach(relation)))
            ends = worker.partition.arcs(relation).ends
            assert np.array_equal(filled, np.unique(ends[ends >= worker.partition.own]))


@quick
@given(graphs(), st.integers(1, 4), st.integers(0, 99))
def test_a_selection_is_read_back_in_the_callers_order(graph, workers, seed):
    group = local_group(*graph, workers)
    count = graph[0].shape[0]
    group.submit(make_table)
    group.write("values", 0, lambda nodes: np.column_stack([nodes, -nodes]))
    nodes = np.random.default_rng(seed).permutation(count)[: seed % (count + 1)]
    assert group.read("values", group.select(nodes))[:, 0].tolist() == nodes.tolist()


@pytest.mark.parametrize("workers", [2, 3, 4])
def test_a_worker_holds_its_own_arcs_and_no_row_beyond_their_ends(workers):
    arcs = random_arcs(400, 500, seed=1)
    parts = list(partitions(Wiring.of(arcs, False), cut_blocks(arcs, False), workers))
    assert (
        sum(len(part.sets[0].incoming.ends) for part in parts)
        == sum(len(part.sets[0].outgoing.ends) for part in parts)
        == arcs.nnz
    )
    for part in parts:
        touched = np.union1d(part.sets[0].incoming.ends, part.sets[0].outgoing.ends)
        assert touched[touched >= part.own].tolist() == list(range(part.own, part.rows))


def test_blocks_cut_far_fewer_arcs_than_chance():
    arcs = web_graph(3000, 30000, 0).arcs
    blocks = cut_blocks(arcs, False)
    half = blocks.positions < blocks.starts[len(blocks) // 2]
    source, target = arcs.nonzero()
    assert (half[source] != half[target]).mean() < 0.25  # a random halving cuts 0.5
