"""Extremely randomised trees on merged rows, with out-of-bag scores.

They are grown here because scikit-learn takes 7 times as long on 500 rows and 1.5 times on 50,000, and because merged
rows must be left out one copy at a time.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from dist_cs.compiling import compiled
from dist_cs.tabular.default.trees import Nodes, Trees, joined
from dist_cs.tabular.rows import Floats, Ints, Labelled
from dist_cs.tabular.scorers import RowScorer

IN_BAG = 0.7
MOST_IN_BAG = 10_000  # entries for each tree, which bounds the model's size
_MARGIN = 0.003  # keeps a unanimous vote's logit finite
_ROUNDING = 1e-12  # what sums of fractional weights may leave of a class that a node lacks


@dataclass(frozen=True)
class ForestScorer(Trees, RowScorer):
    """A leaf holds its share of costly rows."""

    kind = "forest"

    def margins(self, x: Floats) -> Floats:
        return _logit(self.total(x) / len(self.roots))


def grow_forest(
    x: Floats, known: Labelled, trees: int, seed: int, tried_share: float = 1 / 3, shrinkage: float = 2.0
) -> tuple[ForestScorer, Floats, Floats]:
    """Return the forest, each entry's margin from the trees that lack one of its copies, and each row's from all."""
    rng = np.random.default_rng(seed)
    every_row, x = x, x[known.point]
    share = min(IN_BAG, MOST_IN_BAG / len(x))
    tried = int(np.ceil(min(tried_share * x.shape[1], 3 * np.sqrt(x.shape[1]))))
    repeated, each = np.flatnonzero(known.copies > 1), known.count / known.copies
    prior = known.count @ known.y / known.count.sum()
    # All trees score all entries in one pass, which is far the fastest way. What they say of their own is taken off.
    own, votes, grown = np.zeros(len(x)), np.full(len(x), trees), []
    for _ in range(trees):
        taken = rng.random(len(x)) < share
        weight = taken.astype(np.float64)
        weight[repeated] += rng.binomial(known.copies[repeated] - 1, share)
        weight *= each
        bag = np.flatnonzero(weight > 0)
        rows = x.take(bag, axis=0)
        columns = np.ascontiguousarray(rows.T)
        grown.append(_grow(columns, known.y[bag], weight[bag], tried, prior, shrinkage, int(rng.integers(2**32))))
        own[bag] += taken[bag] * Trees(np.zeros(1, np.int32), *grown[-1]).total(rows)
        votes[bag] -= taken[bag]
    forest = ForestScorer(*joined(grown))
    total = forest.total(every_row)
    # An entry that every tree happened to take gets the base rate.
    held_out = np.divide(total[known.point] - own, votes, out=np.full(len(x), prior), where=votes > 0)
    return forest, _logit(held_out), _logit(total / trees)


def _logit(share: Floats) -> Floats:
    return logit(_MARGIN + (1 - 2 * _MARGIN) * share.clip(0, 1))


@compiled()
def _grow(
    columns: Floats, y: Ints, weight: Floats, tried: int, prior: float, shrinkage: float, seed: int
) -> tuple[Nodes, Nodes, Floats]:
    """Grow one tree, breadth first. A child moves from its parent's value the less, the fewer rows the parent has."""
    np.random.seed(seed)  # noqa: NPY002 (Numba's own stream, not NumPy's)
    members = np.arange(len(weight))
    most = 2 * len(members) + 1
    column, left, value = np.full(most, -1, np.int32), np.zeros(most, np.int32), np.full(most, prior)
    start, stop = np.zeros(most, np.intp), np.full(most, len(members))
    mass, costly = np.full(most, weight.sum()), np.full(most, (weight * y).sum())
    order = np.arange(len(columns))
    node, size = 0, 1
    while node < size:
        if _ROUNDING * mass[node] < costly[node] < (1 - _ROUNDING) * mass[node]:
            here = members[start[node] : stop[node]]
            best, cut, low_mass, low_costly = _split(columns, y, weight, here, mass[node], costly[node], order, tried)
            if best >= 0:
                middle = start[node] + _partition(columns[best], here, cut)
                start[size], stop[size], mass[size], costly[size] = start[node], middle, low_mass, low_costly
                start[size + 1], stop[size + 1] = middle, stop[node]
                mass[size + 1], costly[size + 1] = mass[node] - low_mass, costly[node] - low_costly
                for child in (size, size + 1):
                    change = costly[child] / max(mass[child], _ROUNDING * mass[node]) - costly[node] / mass[node]
                    value[child] = value[node] + change / (1 + shrinkage / mass[node])
                column[node], left[node], value[node] = best, size, cut
                size += 2
        node += 1
    return column[:size].copy(), left[:size].copy(), value[:size].copy()


@compiled()
def _split(
    columns: Floats, y: Ints, weight: Floats, here: Ints, mass: float, costly: float, order: Ints, tried: int
) -> tuple[int, float, float, float]:
    """Try one random cut in each of `tried` columns that vary here, and return the one with the least entropy."""
    best, least = (-1, 0.0, 0.0, 0.0), np.inf
    for at in range(len(order)):
        pick = at + int(np.random.random() * (len(order) - at))  # noqa: NPY002
        order[at], order[pick] = order[pick], order[at]
        values = columns[order[at]]
        low, high = np.inf, -np.inf
        for row in here:
            low, high = min(low, values[row]), max(high, values[row])
        cut = low + np.random.random() * (high - low)  # noqa: NPY002
        if not low <= cut < high:  # both sides must get a row, or the tree would outgrow its arrays
            continue
        low_mass = low_costly = 0.0
        for row in here:
            taken = weight[row] * (values[row] <= cut)  # a branch here would be mispredicted half the time
            low_mass += taken
            low_costly += taken * y[row]
        entropy = _entropy(low_mass, low_costly) + _entropy(mass - low_mass, costly - low_costly)
        if entropy < least:
            best, least = (order[at], cut, low_mass, low_costly), entropy
        tried -= 1
        if not tried:
            break
    return best


@compiled()
def _entropy(mass: float, costly: float) -> float:
    if costly <= 0 or costly >= mass:
        return 0.0
    return -costly * np.log(costly / mass) - (mass - costly) * np.log(1 - costly / mass)


@compiled()
def _partition(values: Floats, here: Ints, cut: float) -> int:
    low = 0
    for at in range(len(here)):
        if values[here[at]] <= cut:
            here[at], here[low] = here[low], here[at]
            low += 1
    return low
