"""The effect of each feature on a row's margin, found by giving the feature its typical value."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

Margins = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""(which row each copy is of, the copies' encoded inputs): return a margin for each copy."""

ALL_TRIED = 128  # features. With more, a search finds the strongest.
_GROUPS = 48  # that are tried in each round of the search
_PIECES = 4  # into which a strong group is divided
_CELLS = 2**21  # encoded values that are scored at a time


class Effects(NamedTuple):
    """What one row's margin loses without each of some features."""

    features: np.ndarray
    effects: np.ndarray


def feature_effects(margins: Margins, own: np.ndarray, typical: np.ndarray, source: np.ndarray) -> list[Effects]:
    """Try the features in which each row of `own` is not typical. `source` numbers each column's feature from 0.

    Of many features, groups are taken away together, and the strongest groups are divided until single features are
    left. Their effects are exact, but a feature is missed if the others of its group cancel it.
    """
    before = margins(np.arange(len(own)), own)
    found: list[dict[int, float]] = [{} for _ in own]
    groups = [_first_groups(np.unique(source[row != typical])) for row in own]
    while trials := [(row, group) for row, some in enumerate(groups) for group in some]:
        after = np.concatenate([*_without(margins, own, typical, source, trials)])
        for row, some in enumerate(np.split(after, np.cumsum([len(some) for some in groups[:-1]]))):
            tried = list(zip(groups[row], before[row] - some, strict=True))
            found[row] |= {int(group[0]): effect for group, effect in tried if len(group) == 1}
            strongest = sorted(tried, key=lambda pair: -abs(pair[1]))[: _GROUPS // _PIECES]
            groups[row] = [piece for group, _ in strongest if len(group) > 1 for piece in _divided(group, _PIECES)]
    return [Effects(np.array(sorted(one), np.intp), np.array([one[key] for key in sorted(one)])) for one in found]


def _first_groups(features: np.ndarray) -> list[np.ndarray]:
    return _divided(features, len(features) if len(features) <= ALL_TRIED else _GROUPS)


def _divided(features: np.ndarray, count: int) -> list[np.ndarray]:
    """Assign the features to groups in turn, so that columns which lie together and tell the same are parted."""
    return [features[start::count] for start in range(min(count, len(features)))]


def _without(
    margins: Margins, own: np.ndarray, typical: np.ndarray, source: np.ndarray, trials: list[tuple[int, np.ndarray]]
) -> Iterator[np.ndarray]:
    step = max(1, _CELLS // own.shape[1])
    for start in range(0, len(trials), step):
        rows, groups = zip(*trials[start : start + step], strict=True)
        gone = np.zeros((len(rows), source.max() + 1), bool)
        gone[np.repeat(np.arange(len(rows)), [len(group) for group in groups]), np.concatenate(groups)] = True
        yield margins(np.array(rows), np.where(gone.take(source, axis=1), typical, own[list(rows)]))
