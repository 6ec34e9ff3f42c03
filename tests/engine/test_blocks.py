"""Graphs of very many components, and a cut that can be interrupted but not disturbed."""

import ctypes
import os
import signal
import threading

import numba
import numpy as np
import psutil
import pymetis
import pytest
from scipy.sparse import block_diag, csr_array
from scipy.sparse.csgraph import connected_components

from dist_cs.engine import metis
from dist_cs.engine.blocks import cut_blocks
from dist_cs.errors import RunError
from tests.graphs import random_arcs


def chains(count, length):
    nodes = np.arange(count * length)
    later = nodes[nodes % length > 0]
    return csr_array((np.ones(len(later)), (later, later - 1)), shape=(len(nodes), len(nodes)))


def block_of(blocks):
    return np.searchsorted(blocks.starts, blocks.positions, "right") - 1


@pytest.mark.parametrize("core", [0, 30, 2000, 40_000])
@pytest.mark.parametrize("length", [1, 2, 7])
def test_small_components_stay_whole_fill_the_blocks_evenly_and_never_reach_metis(core, length, monkeypatch):
    arcs = csr_array(block_diag([chains(20_000, length), chains(1, core), chains(1, 2)]))
    given, cut = [], metis.cut
    monkeypatch.setattr(metis, "cut", lambda *graph: given.append(len(graph[3])) or cut(*graph))
    block = block_of(cut_blocks(arcs, False, 8))

    assert set(given) <= {core}
    assert (np.ptp(block[: 20_000 * length].reshape(-1, length), axis=1) == 0).all()
    work = np.bincount(block, 16 + (arcs + arcs.T).sum(axis=1))
    assert len(work) == 8
    assert work.max() < 1.05 * work.mean()
    source, target = arcs.nonzero()
    assert (block[source] != block[target]).sum() < 40  # a chain can be cut in 8 by 7 arcs


def test_a_graph_with_some_isolated_nodes_is_cut_by_metis_alone():
    arcs = random_arcs(3000, 3000, seed=0)
    links = csr_array((arcs + arcs.T).toarray() * (1 - np.eye(3000)))
    assert connected_components(links)[0] > 100
    weights, options = (np.diff(links.indptr) + 16).tolist(), pymetis.Options(seed=0)
    adjacency = pymetis.CSRAdjacency(links.indptr.tolist(), links.indices.tolist())
    expected = pymetis.part_graph(4, adjacency, vweights=weights, recursive=True, options=options).vertex_part
    assert block_of(cut_blocks(arcs, False)).tolist() == list(expected)


def test_another_process_cuts_the_same_blocks(monkeypatch):
    arcs = random_arcs(3000, 20_000, seed=0)
    here = cut_blocks(arcs, False)
    monkeypatch.setattr(metis, "_LARGEST_IN_PROCESS", 0)
    np.testing.assert_array_equal(block_of(cut_blocks(arcs, False)), block_of(here))


@pytest.mark.parametrize("nodes", [3000, 30_000])
def test_a_thread_that_draws_from_the_c_librarys_generator_does_not_change_the_cut(nodes):
    arcs, stop, rand = random_arcs(nodes, 7 * nodes, seed=0), np.zeros(1), ctypes.CDLL(None).rand
    rand.argtypes = []

    @numba.njit("void(float64[:])", nogil=True)
    def draw(stop):
        while not stop[0]:
            rand()

    quiet, thread = cut_blocks(arcs, False), threading.Thread(target=draw, args=[stop])
    thread.start()
    try:
        disturbed = cut_blocks(arcs, False)
    finally:
        stop[0] = 1
        thread.join()
    np.testing.assert_array_equal(block_of(disturbed), block_of(quiet))


def test_a_cut_that_dies_is_an_error(monkeypatch, tmp_path):
    (tmp_path / "dies.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setattr(metis, "__file__", str(tmp_path / "dies.py"))
    monkeypatch.setattr(metis, "_LARGEST_IN_PROCESS", 0)
    with pytest.raises(RunError, match="status -9"):
        cut_blocks(random_arcs(3000, 20_000, seed=0), False)


def test_ctrl_c_ends_a_long_cut(monkeypatch):
    monkeypatch.setattr(metis, "_LARGEST_IN_PROCESS", 0)
    links = chains(500_000, 1)
    before = set(psutil.Process().children())
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background run starts deaf to it
    dump = metis.pickle.dump

    def stall(*given, **options):
        """Hold the other process still once it has the graph, so that the cut is long on any machine."""
        dump(*given, **options)
        (child,) = set(psutil.Process().children()) - before
        given[1].flush()
        child.suspend()
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()

    monkeypatch.setattr(metis.pickle, "dump", stall)
    with pytest.raises(KeyboardInterrupt):
        metis.cut(64, links.indptr, links.indices, np.ones(500_000, int))
    signal.signal(signal.SIGINT, handler)
    assert set(psutil.Process().children()) <= before
