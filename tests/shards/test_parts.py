"""The pieces of a prepared graph, each against a plain statement of what it should give."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from dist_cs.engine import blocks, propagation
from dist_cs.read.links import RECENT, recent_holders
from dist_cs.shards.folder import Prepared, is_prepared

QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@QUICK
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)).filter(any), min_size=1, max_size=6))
def test_numbers_put_rows_before_values_and_positions_undo_them(sizes):
    rows, values = np.array(sizes).T
    graph = object.__new__(Prepared)
    vars(graph).update(starts=np.append(0, np.cumsum(rows + values)), row_starts=np.append(0, np.cumsum(rows)))
    is_value = np.concatenate([[False] * own + [True] * shared for own, shared in sizes])
    in_order = np.argsort(is_value, kind="stable")
    np.testing.assert_array_equal(graph.numbers(in_order), np.arange(graph.nodes))
    np.testing.assert_array_equal(graph.positions(np.arange(graph.nodes)), in_order)


@QUICK
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 11)), max_size=30))
def test_an_entry_is_paired_with_the_last_different_rows_that_held_its_value_earlier(entries):
    entries = sorted(entries, key=lambda entry: (entry[1] * 7 % 5, entry[1]))
    value, row = np.array(entries, np.int32).reshape(-1, 2).T
    times = (row * 7 % 5).astype(float)
    earlier, later = recent_holders(value, row, times)
    for place in range(len(entries)):
        before = (value == value[place]) & (times < times[place])
        holders = sorted(set(zip(times[before], row[before], strict=True)))
        assert sorted(earlier[later == place]) == sorted(holder for _, holder in holders[-RECENT:])


def test_label_propagation_finds_communities_evenly_in_any_number_of_shards(monkeypatch):
    rng, nodes = np.random.default_rng(0), 8000
    source = rng.integers(nodes, size=60_000)
    target = np.where(rng.random(len(source)) < 0.02, rng.permutation(source), source // 50 * 50 + source[::-1] % 50)
    shuffled = rng.permutation(nodes)
    arcs = csr_array((np.ones(len(source), np.float32), (shuffled[source], shuffled[target])), shape=(nodes, nodes))
    by_metis = blocks.cut_blocks(arcs, False, 8)
    monkeypatch.setattr(blocks, "LARGEST_WHOLE", 0)
    whole = blocks.cut_blocks(arcs, False, 8)
    monkeypatch.setattr(propagation, "SHARD_LINKS", 20_000)
    np.testing.assert_array_equal(blocks.cut_blocks(arcs, False, 8).positions, whole.positions)

    def crossing(cut):
        one, other = (cut.starts.searchsorted(cut.positions[ends], "right") for ends in arcs.nonzero())
        return np.count_nonzero(one != other)

    assert crossing(whole) <= 1.15 * crossing(by_metis)
    assert np.diff(whole.starts) == pytest.approx(nodes / 8, rel=0.12)


def test_a_servers_address_is_no_prepared_folder():
    assert not is_prepared("postgresql://reader@127.0.0.1/bank")
