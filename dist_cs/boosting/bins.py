"""Where a tree may cut a column. Rare things live in the tails, so the bins grow finer towards both ends."""

import numpy as np
from scipy.special import expit

from dist_cs.gnn.network import Array

_BINS, _MORE_BINS = 64, 128
_MANY = 20_000  # rows, from which the tails are long enough to fill more bins
_OUTERMOST = 4  # rows in the last bin at either end
_FARTHEST = 9.0  # in log odds of a quantile
_MOST_EVEN = 0.5


def bin_edges(rows: Array, weights: Array, share: float) -> Array:
    """Return for each column the values at which its bins start. `share` of the weight is that of costly rows."""
    bins = _MORE_BINS if weights.sum() >= _MANY else _BINS
    levels, edges = _levels(bins - 3, float(weights.sum()), share), np.empty((bins, rows.shape[1]), np.float32)
    for place, column in enumerate(rows.T):
        values, places = np.unique(column, return_inverse=True)
        if len(values) > bins:
            # A value that many rows have at either end, such as 0 or "never", would hide the tail next to it.
            inner = np.cumsum(np.bincount(places, weights)[1:-1])
            values = values[np.concatenate([[0, 1, -1], 1 + inner.searchsorted(levels * inner[-1])])]
        edges[:, place] = np.resize(values, bins)
    return edges


def _levels(count: int, rows: float, share: float) -> Array:
    """Return quantiles that are even in their log odds. The commoner the costly class, the nearer to plainly even."""
    reach = float(np.clip(np.log(rows / _OUTERMOST), 1.0, _FARTHEST))
    log_odds, even = np.linspace(-reach, reach, 1001), min(_MOST_EVEN, 3 * min(share, 1 - share))
    scale = even * expit(log_odds) + (1 - even) * log_odds / (2 * reach)
    return expit(np.interp(np.linspace(scale[0], scale[-1], count), scale, log_odds))
