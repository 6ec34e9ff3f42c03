"""Find nearest rows and the mean distance, in memory that grows with the rows and not with their square.

scikit-learn's search is about as fast up to `EXACT_ROWS`, but it has no approximate one, and its time grows with the
square of the rows. For 10 neighbours in 30 columns on one core it took 4.7 s against 6.4 s here at 20,000 rows, and
40 s against 13 s at 60,000. The exact search stays too, since it is the step that searches each leaf.
"""

from collections.abc import Iterator

import numpy as np

from dist_cs.compiling import compiled
from dist_cs.tabular.rows import Floats, Ints

EXACT_ROWS = 20_000  # above this, both are approximated
_BLOCK = 1 << 20  # distances held at a time
_TREES = 8
_LEAF = 1024
_REFINEMENTS = 2
_SAMPLED_ROWS = 4_000


def squared_distances(a: Floats, b: Floats) -> Floats:
    out = a @ (-2 * b.T)
    out += np.einsum("ij,ij->i", a, a)[:, None]
    out += np.einsum("ij,ij->i", b, b)
    return np.maximum(out, 0, out=out)


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Return slices short enough that a slice's rows by `width` numbers are a small temporary."""
    step = max(64, _BLOCK // max(width, 1))
    return (slice(start, start + step) for start in range(0, rows, step))


def mean_distance(x: Floats, seed: int = 0) -> float:
    """Return the mean distance between two different rows."""
    if len(x) > EXACT_ROWS:
        x = x[np.random.default_rng(seed).choice(len(x), _SAMPLED_ROWS, replace=False)]
    total = sum(np.sqrt(squared_distances(x[rows], x)).sum() for rows in row_blocks(len(x), len(x)))
    return float(total / max(len(x) * (len(x) - 1), 1))


def nearest_among(queries: Floats, x: Floats, k: int) -> tuple[Ints, Floats]:
    """Return for each query exactly the k nearest rows of x, nearest first, and their squared distances."""
    found, distances = _empty(len(queries), k)
    # Negative names match no row of x, so nothing is passed over as being the query itself.
    names, everyone = np.full(len(queries), -1), np.arange(len(x))
    for rows in row_blocks(len(queries), len(x)):
        _offer_block(found[rows], distances[rows], names[rows], everyone, squared_distances(queries[rows], x))
    return _complete(found), distances


def nearest(x: Floats, k: int, seed: int = 0) -> tuple[Ints, Floats]:
    """Return for each row its k nearest other rows, nearest first, and their squared distances.

    Above `EXACT_ROWS` the candidates come from the leaves of random projection trees, and then from the
    neighbours of neighbours.
    """
    found, distances = _empty(len(x), k)
    if len(x) <= EXACT_ROWS:
        _search_group(x, np.arange(len(x)), found, distances)
        return _complete(found), distances
    rng = np.random.default_rng(seed)
    for _ in range(_TREES):
        for leaf in _leaves(x, np.arange(len(x)), max(_LEAF, 2 * k + 2), rng):
            _search_group(x, leaf, found, distances)
    for _ in range(_REFINEMENTS):
        _refine(x, _complete(found), distances)
    return found, distances


def _empty(rows: int, k: int) -> tuple[Ints, Floats]:
    if k < 1:
        raise ValueError(f"A neighbour search needs k of at least 1, not {k}.")
    return np.full((rows, k), -1, np.intp), np.full((rows, k), np.inf)


def _complete(found: Ints) -> Ints:
    """Let no unfilled place out, since kernels and sparse matrices index with these numbers unchecked."""
    if (found < 0).any():
        raise ValueError(f"Some rows have fewer than {found.shape[1]} others at a finite distance.")
    return found


def _leaves(x: Floats, members: Ints, size: int, rng: np.random.Generator) -> Iterator[Ints]:
    if len(members) <= size:
        yield members
        return
    a, b = rng.choice(members, 2, replace=False)
    half = len(members) // 2
    ordered = members[np.argpartition(x[members] @ (x[a] - x[b]), half)]
    yield from _leaves(x, ordered[:half], size, rng)
    yield from _leaves(x, ordered[half:], size, rng)


def _search_group(x: Floats, members: Ints, found: Ints, distances: Floats) -> None:
    group = x[members]
    for rows in row_blocks(len(members), len(members)):
        names = members[rows]
        best, best_distances = found[names], distances[names]
        _offer_block(best, best_distances, names, members, squared_distances(group[rows], group))
        found[names], distances[names] = best, best_distances


@compiled()
def _offer(found: Ints, distances: Floats, candidate: int, distance: float) -> None:
    """Insert into one row's sorted list a candidate that beats its last entry, unless it is there already."""
    for other in found:
        if other == candidate:
            return
    at = len(found) - 1
    while at > 0 and distances[at - 1] > distance:
        found[at], distances[at] = found[at - 1], distances[at - 1]
        at -= 1
    found[at], distances[at] = candidate, distance


@compiled()
def _offer_block(found: Ints, distances: Floats, names: Ints, candidates: Ints, block: Floats) -> None:
    for i in range(len(names)):
        worst = distances[i, -1]
        for j in range(len(candidates)):
            if block[i, j] < worst and candidates[j] != names[i]:
                _offer(found[i], distances[i], candidates[j], block[i, j])
                worst = distances[i, -1]


@compiled()
def _refine(x: Floats, found: Ints, distances: Floats) -> None:
    """Introduce each row to its neighbours' neighbours, and them to it."""
    reach = min(found.shape[1], 12)  # the work grows as its square
    for row in range(len(x)):
        for friend in found[row, :reach].copy():
            for other in found[friend, :reach].copy():
                if other == row:
                    continue
                distance = 0.0
                for column in range(x.shape[1]):
                    distance += (x[row, column] - x[other, column]) ** 2
                if distance < distances[row, -1]:
                    _offer(found[row], distances[row], other, distance)
                if distance < distances[other, -1]:
                    _offer(found[other], distances[other], row, distance)
