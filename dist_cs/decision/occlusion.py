"""The effect of each feature on a row's margin, found by giving the feature its typical value."""

from collections.abc import Callable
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

    margin: float
    features: np.ndarray
    effects: np.ndarray


class Occlusion:
    """`source` numbers each encoded column's feature from 0. A column whose number is -1 is never taken away."""

    def __init__(self, typical: np.ndarray, source: np.ndarray) -> None:
        self._typical, self._source, self._count = typical, source, int(source.max(initial=-1)) + 1
        self._marks = np.arange(min(self._count, ALL_TRIED) + 1)[:, None] == source  # the last one marks nothing

    def effects(self, margins: Margins, own: np.ndarray) -> list[Effects]:
        """Try the features in which each row of `own` is not typical."""
        return self._of_each(margins, own) if self._count <= ALL_TRIED else self._searched(margins, own)

    def without(self, margins: Margins, own: np.ndarray, rows: np.ndarray, marks: np.ndarray) -> np.ndarray:
        """Score a copy of each of these rows, in which the columns that a row of `marks` has are typical."""
        return self._scored(margins, own, rows, lambda some: marks[some])

    def _scored(
        self, margins: Margins, own: np.ndarray, rows: np.ndarray, marks: Callable[[slice], np.ndarray]
    ) -> np.ndarray:
        step = max(1, _CELLS // max(own.shape[1], 1))
        pieces = (slice(start, start + step) for start in range(0, len(rows), step))
        return np.concatenate([margins(rows[at], np.where(marks(at), self._typical, own[rows[at]])) for at in pieces])

    def _of_each(self, margins: Margins, own: np.ndarray) -> list[Effects]:
        tried = (own != self._typical) @ self._marks.T
        tried[:, -1] = True
        rows, features = tried.nonzero()
        after = self._scored(margins, own, rows, lambda some: self._marks[features[some]])
        lasts = np.flatnonzero(features == self._count).tolist()
        return [
            Effects(float(after[last]), features[before + 1 : last], after[last] - after[before + 1 : last])
            for before, last in zip([-1, *lasts], lasts, strict=False)
        ]

    def _searched(self, margins: Margins, own: np.ndarray) -> list[Effects]:
        """Take groups away together, and divide the strongest groups until single features are left.

        Their effects are exact, but a feature is missed if the others of its group cancel it.
        """
        before, source = margins(np.arange(len(own)), own), self._source
        found: list[dict[int, float]] = [{} for _ in own]
        groups = [_first_groups(np.unique(source[(row != self._typical) & (source >= 0)])) for row in own]
        while trials := [group for some in groups for group in some]:
            counts = [len(some) for some in groups]
            rows = np.repeat(np.arange(len(own)), counts)
            after = self._scored(margins, own, rows, lambda some: self._marked(trials[some]))
            for row, some in enumerate(np.split(after, np.cumsum(counts[:-1]))):
                tried = list(zip(groups[row], before[row] - some, strict=True))
                found[row] |= {int(group[0]): effect for group, effect in tried if len(group) == 1}
                strongest = sorted(tried, key=lambda pair: -abs(pair[1]))[: _GROUPS // _PIECES]
                groups[row] = [piece for group, _ in strongest if len(group) > 1 for piece in _divided(group, _PIECES)]
        return [
            Effects(float(margin), np.array(sorted(one), np.intp), np.array([one[key] for key in sorted(one)]))
            for margin, one in zip(before, found, strict=True)
        ]

    def _marked(self, groups: list[np.ndarray]) -> np.ndarray:
        gone = np.zeros((len(groups), self._count + 1), bool)
        gone[np.repeat(np.arange(len(groups)), [len(group) for group in groups]), np.concatenate(groups)] = True
        return gone.take(self._source, axis=1)


def _first_groups(features: np.ndarray) -> list[np.ndarray]:
    return _divided(features, len(features) if len(features) <= ALL_TRIED else _GROUPS)


def _divided(features: np.ndarray, count: int) -> list[np.ndarray]:
    """Assign the features to groups in turn, so that columns which lie together and tell the same are parted."""
    return [features[start::count] for start in range(min(count, len(features)))]
