"""Where a tree may cut a column. Rare things live in the tails, so the bins grow finer towards both ends."""

import numpy as np
from scipy.special import expit

from dist_cs.gnn.network import Array

_BINS, _MORE_BINS = 64, 128
_MANY = 10_000  # rows, from which a tree's time goes on the rows and not on the bins
_OUTERMOST = 4  # rows in the last bin at either end
_FARTHEST = 9.0  # in log odds of a quantile
_MOST_EVEN = 0.5


def bin_edges(rows: Array, weights: Array, share: float) -> Array:
    """Return for each column the values at which its bins start. `share` of the weight is that of costly rows."""
    levels = _levels(_MORE_BINS if len(rows) >= _MANY else _BINS, float(weights.sum()), share) * weights.sum()
    edges = np.empty((len(levels) + 2, rows.shape[1]), np.float32)
    for place, column in enumerate(rows.T):
        order = np.argsort(column := np.ascontiguousarray(column))
        places = np.minimum(np.cumsum(weights[order]).searchsorted(levels), len(order) - 1)
        edges[:, place] = column[order[np.concatenate([[0], places, [-1]])]]
        # A cut must be able to part a common value, such as 0, from the rare values just above it.
        above = np.minimum(column[order].searchsorted(edges[:-1, place], "right"), len(order) - 1)
        repeated = np.flatnonzero(edges[1:, place] == edges[:-1, place])
        edges[repeated + 1, place] = column[order[above[repeated]]]
    return edges


def _levels(bins: int, count: float, share: float) -> Array:
    """Return quantiles that are even in their log odds. The commoner the costly class, the nearer to plainly even."""
    reach = float(np.clip(np.log(count / _OUTERMOST), 1.0, _FARTHEST))
    log_odds, even = np.linspace(-reach, reach, 1001), min(_MOST_EVEN, 3 * min(share, 1 - share))
    scale = even * expit(log_odds) + (1 - even) * log_odds / (2 * reach)
    return expit(np.interp(np.linspace(scale[0], scale[-1], bins - 2), scale, log_odds))
