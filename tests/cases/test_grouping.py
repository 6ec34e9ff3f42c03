"""Which queued rows share a case."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from dist_cs import Graph, Table
from dist_cs.cases import grouping
from dist_cs.cases.grouping import case_numbers
from dist_cs.cases.in_memory import MemoryView
from dist_cs.data.generate import graph_and_farms, web_graph
from dist_cs.data.graph import MemoryGraph
from dist_cs.run import demo
from dist_cs.run.cases import view_of
from dist_cs.run.jobs import fit_job
from tests.cli.support import read_queue
from tests.graphs import graphs

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")


def cases(table, queued, saved=None, known=None):
    view = MemoryView(table, np.ones(len(table), bool) if known is None else known)
    return case_numbers(view, table.ids.take(queued), np.ones(len(queued)) if saved is None else saved)


def groups(numbers):
    """The places that share each case, whatever its number."""
    return sorted(np.flatnonzero(numbers == number).tolist() for number in np.unique(numbers))


def pair_shares(numbers, farms):
    """Of the pairs of farm members: the share in one case that are of one farm, and the reverse."""
    numbers, farms = numbers[farms >= 0], farms[farms >= 0]
    one, other = np.triu_indices(len(farms), 1)
    together, alike = numbers[one] == numbers[other], farms[one] == farms[other]
    return alike[together].mean(), together[alike].mean()


def from_pairs(pairs, nodes, costly=()):
    labels = pa.array([1 if node in costly else 0 if node == nodes - 1 else None for node in range(nodes)])
    source, target = np.transpose(pairs)
    rows = {"id": np.arange(nodes), "x": np.arange(nodes) % 3} | ({"fraud": labels} if costly else {})
    return Graph.read(rows, {"source": source, "target": target}, **({"label": "fraud"} if costly else {}))


def cycle(nodes):
    return list(zip(nodes, np.roll(nodes, 1), strict=True))


def test_the_demos_cases_are_its_link_farms(tmp_path):
    inputs, out = demo.write_sites(tmp_path), tmp_path / "run"
    fit_job(inputs, {"cost": demo.COST, "workers": 1, **demo.BRIEF}, out, command_line="", reasons=0)
    farms = graph_and_farms(demo.SITES, demo.LINKS, demo.FEATURES, labelled=1.0, seed=0)[1]
    graph, queue, scores = inputs.read_to_fit(None), read_queue(out), pq.read_table(out / "scores.parquet")
    view = view_of(graph, scores)
    shares = {"by cost": pair_shares(queue["case"].to_numpy(), farms[view.find(queue["id"])])}
    for budget in (50, 100, 200):
        head = queue[:budget]
        numbers = case_numbers(view, head["id"], head["probability"].to_numpy())
        shares[budget] = pair_shares(numbers, farms[view.find(head["id"])])
    print(shares)
    assert np.min(list(shares.values())) >= 0.9

    saved = np.bincount(queue["case"], queue["probability"].to_numpy() * (1 + np.mean(demo.COST)) - 1)[1:]
    assert (np.diff(saved) <= 1e-9).all()


@pytest.mark.parametrize("hub", ["queued", "known costly", "unknown"])
def test_a_hub_that_every_ring_pays_does_not_merge_them(hub):
    rings = [list(range(start, start + 13)) for start in range(1, 79, 13)]
    pairs = [pair for ring in rings for pair in cycle(ring)] + [(node, 0) for node in range(1, 400)]
    graph = from_pairs(pairs, 400, costly=[0] if hub == "known costly" else [])
    numbers = cases(graph, np.arange(1, 79).tolist() + [0] * (hub == "queued"))
    assert groups(numbers[:78]) == [[node - 1 for node in ring] for ring in rings]


def test_rows_that_only_feed_one_collector_are_a_case():
    graph = from_pairs([(node, 0) for node in range(1, 71)] + cycle(range(100, 400)), 400)
    assert groups(cases(graph, [*range(60), 200, 300])) == [list(range(60)), [60], [61]]


def test_a_known_fraud_ties_the_rows_around_it():
    graph = from_pairs([(1, 0), (2, 0), (3, 0), *cycle(range(10, 90))], 90, costly=[0])
    assert groups(cases(graph, [1, 2, 3, 20, 60])) == [[0, 1, 2], [3], [4]]


@pytest.mark.parametrize("rows", [400, 4_000])
def test_a_popular_merchant_does_not_merge_the_cards_that_it_serves(rows):
    row = np.arange(rows)
    merchant = np.where((row < 40) | (row % 3 == 0), 0, row // 2)
    graph = Graph.read({"id": row, "x": row % 7, "card": row // 4, "merchant": merchant}, link=["card", "merchant"])
    assert groups(cases(graph, np.arange(40))) == np.arange(40).reshape(10, 4).tolist()


def test_a_burst_on_a_busy_card_is_a_case_and_rows_far_apart_on_it_are_not():
    row = np.arange(1_000)
    rows = {"id": row, "x": row % 7, "ts": row, "card": row % 5, "merchant": np.minimum(row % 11, 1)}
    graph = Graph.read(rows, link=["card", "merchant"], time="ts")
    bursts, apart = [800, 805, 810, 961, 966, 971], [2, 502, 992]
    assert groups(cases(graph, bursts + apart)) == [[0, 1, 2], [3, 4, 5], [6], [7], [8]]


def test_a_link_of_few_values_merges_nothing():
    row = np.arange(600)
    graph = Graph.read({"id": row, "x": row % 7, "country": row % 4}, link="country")
    assert len(groups(cases(graph, np.arange(100)))) == 100


def test_cases_are_numbered_by_their_saving_and_then_by_their_first_row():
    graph = from_pairs([(0, 1), (2, 3), (4, 5)], 9)
    assert cases(graph, [6, 0, 2, 1, 3, 7], np.array([3.0, 2, 1, 2, 1, 2])).tolist() == [2, 1, 3, 1, 3, 4]


def test_each_row_of_a_plain_table_is_a_case():
    table = Table.read({"id": ["a", "b", "c"], "x": [1, 2, 3]})
    assert cases(table, [2, 0, 1], np.array([1.0, 5, 1])).tolist() == [2, 1, 3]


def test_rows_beyond_the_head_of_the_queue_are_cases_of_their_own(monkeypatch):
    monkeypatch.setattr(grouping, "GROUPED", 2)
    assert groups(cases(from_pairs([(0, 1), (2, 3)], 9), [0, 1, 2, 3])) == [[0, 1], [2], [3]]


def test_a_label_that_is_held_out_changes_no_case():
    graph, rng = web_graph(600, 4_000, 2, labelled=1.0), np.random.default_rng(0)
    known = rng.random(600) < 0.5
    queued = rng.permutation(np.flatnonzero(~known))[:60]
    flipped = replace(graph, labels=np.where(known, graph.labels, 1 - graph.labels).astype(np.int8))
    assert cases(graph, queued, known=known).tolist() == cases(flipped, queued, known=known).tolist()
    assert cases(graph, queued, known=known).tolist() != cases(flipped, queued).tolist()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(graphs(), st.integers(0, 999))
def test_any_queue_has_cases_from_one_on_and_a_row_without_edges_is_alone(drawn, seed):
    (arcs, undirected), rng = drawn, np.random.default_rng(seed)
    count = arcs.shape[0]
    labels = rng.integers(-1, 2, count).astype(np.int8)
    graph = MemoryGraph(
        ids=pa.array(range(count)), features=pa.table({}), labels=labels, arcs=arcs, undirected=undirected
    )
    queued = np.append(rng.permutation(count - 1)[: rng.integers(count)], count - 1)
    numbers = cases(graph, queued)
    sizes = np.bincount(numbers)[1:]
    assert sizes.min() > 0
    assert (np.diff(sizes) <= 0).all()
    assert sizes[numbers[-1] - 1] == 1
    assert groups(cases(graph, queued[::-1])[::-1]) == groups(numbers)
    assert not len(cases(graph, queued[:0]))


@pytest.mark.parametrize("seed", [85, *range(10)])
def test_grouping_ends_where_many_ties_are_equal_and_no_case_spans_two_rings(seed):
    rng = np.random.default_rng(seed)
    new = int(rng.integers(30, 200))
    rows = {"id": np.arange(600 + new), "x": rng.normal(size=600 + new)}
    for link in ("card", "device"):
        values = int(rng.integers(new // 8, new))
        rows[link] = np.r_[1000 + rng.integers(0, 400, 600), rng.integers(0, values, new)]
    numbers = cases(Graph.read(rows, link=["card", "device"]), 600 + np.arange(new))
    shared = np.logical_or(*(np.equal.outer(rows[link][600:], rows[link][600:]) for link in ("card", "device")))
    assert numbers.max() < new
    for case in groups(numbers):
        assert connected_components(shared[np.ix_(case, case)])[0] == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_communities_are_those_of_networkx(seed):
    graph = nx.gnm_random_graph(150, 600, seed)
    source, target = np.array(graph.edges).T
    weights = np.random.default_rng(seed).exponential(1 + seed, len(source))
    graph.add_weighted_edges_from(zip(source.tolist(), target.tolist(), weights.tolist(), strict=True))
    expected = np.arange(len(graph))
    for rows in nx.community.greedy_modularity_communities(graph, "weight", 2 * weights.sum() / grouping._SCALE):
        expected[list(rows)] = min(rows)
    assert 1 < len(set(expected)) < len(graph)
    assert np.array_equal(grouping._communities(len(graph), source, target, weights), expected)
