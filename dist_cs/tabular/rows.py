"""A table as the learners see it: each distinct row once, with the labels of one split as counts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.features.encoding import FeatureEncoder, Scaling
from dist_cs.metrics import Confusion
from dist_cs.read.subsets import TRAIN, VALID

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]


@dataclass(frozen=True)
class Points:
    """Encoded rows without repeats. Copies of a row would fill each other's hyperedges and tell nothing."""

    x: Floats  # distinct rows, in an order that does not depend on the table's
    of_row: Ints  # for each row of the table, its place in x

    @classmethod
    def of(cls, encoded: NDArray[np.float32]) -> Points:
        # Adding zero turns -0.0 into 0.0, so that equal rows have equal bytes.
        encoded = np.ascontiguousarray(encoded + np.float32(0))
        keys = encoded.view(f"V{encoded.itemsize * encoded.shape[1]}").ravel()
        _, first, of_row = np.unique(keys, return_index=True, return_inverse=True)
        return cls(encoded[first].astype(np.float64), of_row)


def encode(features: pa.Table, scaling: Scaling) -> tuple[FeatureEncoder, Points]:
    """Scale by all the rows, labelled or not, which the hypergraph spans too."""
    encoder = FeatureEncoder.fit(features, scaling)
    if not encoder.names:
        raise InputError("No feature differs between rows, so there is nothing to learn from. Add columns that vary.")
    return encoder, Points.of(encoder.transform(features))


@dataclass(frozen=True)
class Labelled:
    """Labelled rows, merged: `count[i]` rows of the table sit at `point[i]` and have label `y[i]`."""

    point: Ints
    y: Ints  # 1 for the costly class, else 0
    count: Floats
    rows: Ints  # the table rows that were merged
    of_row: Ints  # and the entry that each went into
    weights: Floats  # of those rows, which add up to `count`

    @classmethod
    def of(
        cls, points: Points, labels: NDArray[np.int8], chosen: NDArray[np.bool_], weights: Floats | None = None
    ) -> Labelled:
        rows = np.flatnonzero(chosen & (labels >= 0))
        keys, of_row = np.unique(2 * points.of_row[rows] + labels[rows], return_inverse=True)
        own = np.ones(len(rows)) if weights is None else weights[rows]
        return cls(keys // 2, keys % 2, np.bincount(of_row, own).astype(np.float64), rows, of_row, own)

    def among(self, kept: NDArray[np.bool_]) -> Labelled:
        """Return the kept entries alone."""
        mine = kept[self.of_row]
        of_row = (np.cumsum(kept) - 1)[self.of_row[mine]]
        return Labelled(self.point[kept], self.y[kept], self.count[kept], self.rows[mine], of_row, self.weights[mine])

    @cached_property
    def copies(self) -> Ints:
        """How many rows each entry stands for. Without sample weights that is `count`."""
        return np.bincount(self.of_row)

    @property
    def sign(self) -> Floats:
        return 2.0 * self.y - 1

    def shift_from(self, sample: Labelled) -> float:
        """Return what log odds that were learnt on a sample of each class need added, to hold for these entries."""
        others, costly = np.bincount(self.y, self.count) / np.bincount(sample.y, sample.count)
        return float(np.log(costly / others))

    def errors(self, flagged: NDArray[np.bool_]) -> tuple[float, float]:
        """Misses and false alarms, given a flag for each entry."""
        counts = Confusion.of(flagged, self.y, self.count)
        return float(counts.missed), float(counts.false_alarms)


@dataclass(frozen=True)
class Rows:
    """One split of a table. It has every row's features and no test label, so no learner can see one."""

    x: Floats
    count: Floats  # the table rows at each point, labelled or not
    train: Labelled
    valid: Labelled
    known: Labelled  # both of those

    @classmethod
    def of(
        cls, points: Points, labels: NDArray[np.int8], split: NDArray[np.int8], weights: Floats | None = None
    ) -> Rows:
        train, valid = split == TRAIN, split == VALID
        subsets = (Labelled.of(points, labels, chosen, weights) for chosen in (train, valid, train | valid))
        return cls(points.x, np.bincount(points.of_row, weights).astype(np.float64), *subsets)
