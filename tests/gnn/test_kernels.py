"""Each kernel against a NumPy reference, to within float32 rounding."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_cs.cascade.features.neighbourhood import summarise
from dist_cs.gnn import kernels
from dist_cs.gnn.vectors import HALF, lanes
from tests.graphs import graphs

quick = settings(max_examples=15, deadline=None, derandomize=True)
widths = pytest.mark.parametrize("width", [5, 32])
activations = pytest.mark.parametrize("smooth", [False, True], ids=["relu", "tanh"])


def parts(arcs):
    return arcs.indptr.astype(np.int64), arcs.indices.astype(np.int32), arcs.data


def tables(count, rows, width):
    return np.random.default_rng(rows).normal(0, 2, (count, rows, width)).astype(np.float32)


def summed(arcs, term):
    """The sum over each row's arcs of weight * term(row, other end)."""
    rows, ends = arcs.nonzero()
    terms = arcs.data[:, None] * term(rows, ends).astype(np.float64)
    out = np.zeros((arcs.shape[0], terms.shape[1]))
    np.add.at(out, rows, terms)
    return out


def act(x, smooth):
    return np.tanh(x) if smooth else np.maximum(x, 0)


def slope(x, smooth):
    return 1 - np.tanh(x) ** 2 if smooth else x > 0


def exponentials(table):
    out = np.empty_like(table)
    kernels.exponentiate(table, out, 0, len(table), lanes(table.shape[1]))
    return out


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-4)


@widths
@activations
@quick
@given(graph=graphs())
def test_arc_sweeps_match_numpy(graph, width, smooth):
    arcs, count = graph[0], graph[0].shape[0]
    P, Q, G, out = tables(4, count, width)
    scale = P[:, :1].copy()
    p, q = (exponentials(table) if smooth else table for table in (P, Q))
    rest = out, 0, count, lanes(width), smooth
    kernels.pull(*parts(arcs), scale, p, q, *rest)
    close(out, scale * summed(arcs, lambda n, u: act(P[u] + Q[n], smooth)))
    kernels.pull_back(*parts(arcs), p, q, G, *rest)
    close(out, summed(arcs, lambda u, n: G[n] * slope(P[u] + Q[n], smooth)))
    pulled = np.empty_like(out)
    kernels.pull_slopes(*parts(arcs), scale, p, q, G, out, pulled, *rest[1:])
    close(pulled, scale * summed(arcs, lambda n, u: act(P[u] + Q[n], smooth)))
    close(out, summed(arcs, lambda n, u: G[n] * slope(P[u] + Q[n], smooth)))


@pytest.mark.parametrize("arcs", [1, 2, 3])
@pytest.mark.parametrize("other", [0, -32, 7.5, 32])
def test_tanh_matches_numpy_over_the_whole_range(other, arcs):
    """It is exact while one of an arc's two terms is within 33 of zero, however large the other."""
    x = np.concatenate([np.linspace(-60, 60, 32 * 2000 - 4), [-1e30, 1e30, 1e-30, 0]]).astype(np.float32)
    P = x.reshape(-1, 32)
    ends, out = np.random.default_rng(0).permuted(np.tile(np.arange(len(P)), (arcs, 1)), axis=1).T, np.empty_like(P)
    links = np.arange(len(P) + 1) * arcs, ends.ravel().astype(np.int32), np.ones(ends.size, np.float32)
    terms = exponentials(P), exponentials(np.full_like(P, other))
    kernels.pull(*links, np.ones((len(P), 1), np.float32), *terms, out, 0, len(P), lanes(32), True)
    assert np.abs(out - np.tanh(P.astype(np.float64) + other)[ends].sum(axis=1)).max() < 4e-7 * arcs


@widths
@quick
@given(rows=st.integers(2, 30), cut=st.integers(0, 30))
def test_affine_matches_numpy_and_gives_a_row_the_same_bits_in_any_stretch(width, rows, cut):
    X, base, whole, pieces = tables(4, rows, width)
    W, cut = tables(1, 3, width)[0], min(cut, rows)
    kernels.affine(X, W, base, whole, 0, rows, lanes(width))
    close(whole, base + X[:, :3] @ W)
    for low, high in ((0, cut), (cut, rows)):
        kernels.affine(X, W, base, pieces, low, high, lanes(width))
    assert np.array_equal(whole, pieces)


@widths
@quick
@given(values=st.lists(st.floats(-(2.0**100), 2.0**100, width=32, allow_subnormal=False), min_size=32, max_size=32))
def test_half_precision_rounds_as_numpy_does_to_eight_bits(width, values):
    row = np.array([values[:width]], np.float32)
    half, back = np.empty(row.shape, HALF), np.empty_like(row)
    kernels.convert(row, half, lanes(width))
    kernels.convert(half, back, lanes(width))
    fraction, exponent = np.frexp(row.astype(np.float64))
    assert np.array_equal(back, np.ldexp(np.trunc(fraction * 256 + np.sign(row) / 2) / 256, exponent))


@widths
def test_settle_matches_numpy(width):
    new, state = tables(2, 9, width)
    expected = np.abs(new - state).sum(), np.abs(new).sum()
    close(kernels.settle(new, state, 0, 9, lanes(width)), expected)
    assert np.array_equal(new, state)


@quick
@given(graph=graphs())
def test_summaries_match_numpy(graph):
    arcs, count = graph[0], graph[0].shape[0]
    table, out = tables(1, count, 16)[0], np.empty((count, 48), np.float32)
    summarise(*parts(arcs), table, np.arange(count), out, lanes(16))
    for row, weights in enumerate(arcs.toarray()):
        near = table[weights > 0]
        expected = [weights @ table / weights.sum(), near.max(axis=0), near.min(axis=0)] if len(near) else [[0] * 48]
        close(out[row], np.concatenate(expected))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 instruction sets")
def test_kernels_are_right_on_a_cpu_with_neither_avx512_nor_fused_multiply_add(tmp_path):
    plain = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "numpy and not 5"]
    done = subprocess.run(command, env=os.environ | plain, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert list(tmp_path.rglob("kernels.pull_*.nbc")), "the kernels were not compiled afresh"
