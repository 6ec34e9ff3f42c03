"""Coordinates in which a learner is linear. Each has a last column of ones, and maps a solution back to a scorer."""

import numpy as np

from dist_cs.tabular.neighbours import row_blocks
from dist_cs.tabular.rows import Floats
from dist_cs.tabular.scorers import KernelScorer, LinearScorer, gaussian

_NEGLIGIBLE = 1e-8  # of the largest eigenvalue


class LinearBasis:
    """The columns themselves. With more columns than rows, a rotation onto the rows' span, which loses nothing."""

    def __init__(self, x: Floats, scale: float = 1.0) -> None:
        self._scale = scale
        self._rotation = np.linalg.svd(x, full_matrices=False)[2].T if x.shape[1] > len(x) else None
        self.features = np.ones((len(x), min(x.shape) + 1))
        np.multiply(x if self._rotation is None else x @ self._rotation, scale, out=self.features[:, :-1])

    def scorer(self, solution: Floats) -> LinearScorer:
        weights = solution[:-1] * self._scale
        return LinearScorer(weights if self._rotation is None else self._rotation @ weights, float(solution[-1]))


class NystromBasis:
    """Features whose inner products approximate a Gaussian kernel, from a seeded sample of landmark rows."""

    def __init__(self, x: Floats, gamma: float, landmarks: int, seed: int) -> None:
        self._gamma = gamma
        self._centres = x[np.sort(np.random.default_rng(seed).permutation(len(x))[:landmarks])]
        values, vectors = np.linalg.eigh(gaussian(self._centres, self._centres, gamma))
        kept = values > _NEGLIGIBLE * values[-1]
        self._whitening = np.ascontiguousarray(vectors[:, kept] / np.sqrt(values[kept]))
        self.features = np.ones((len(x), kept.sum() + 1))
        for rows in row_blocks(len(x), landmarks):
            self.features[rows, :-1] = gaussian(x[rows], self._centres, gamma) @ self._whitening

    def scorer(self, solution: Floats) -> KernelScorer:
        return KernelScorer(self._centres, self._gamma, self._whitening @ solution[:-1], float(solution[-1]))
