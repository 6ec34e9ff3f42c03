"""The rows that trees learn from: every costly one, and the others by how costly a quick first model finds them.

Nearly all rows are plainly innocent, and teach little. A row that is drawn weighs one over its chance, so the trees
still learn the true odds. A draw depends on the row's hash and the seed alone, so whoever holds a row can make it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from dist_cs.gnn.network import Array
from dist_cs.read.hashing import Hashes, uniform

MOST_COSTLY = 50_000  # rows, beyond which both classes are thinned alike
_PER_COSTLY = 10  # other rows in the even sample
_FEWEST = 2_000  # other rows in the even sample
_BY_DIFFICULTY = 3.0  # a row's chance, as a multiple of the quick model's probability
_WORTH_IT = 0.7  # the least chance, above which a sample would save less than the quick model costs


@dataclass(frozen=True)
class Sampling:
    """The chances of a fit's rows."""

    costly: float
    """Of a costly row."""
    even: float
    """Of another row in the even sample, on which the quick model is grown, as a share of `costly`."""
    seed: int

    @classmethod
    def of(cls, costly: float, others: float, seed: int) -> Self:
        """Return the sampling for so many rows of each class."""
        return cls(min(1.0, MOST_COSTLY / costly), min(1.0, max(_PER_COSTLY * costly, _FEWEST) / others), seed)

    @property
    def by_difficulty(self) -> bool:
        """Whether a quick model is worth growing."""
        return self.even < _WORTH_IT

    def even_sample(self, hashes: Hashes, targets: Array) -> Array:
        """Mark the rows of the even sample."""
        return uniform(hashes, self.seed, 0) < self.costly * np.where(targets == 1, 1.0, self.even)

    def weights(self, hashes: Hashes, targets: Array, margins: Array | None) -> Array:
        """Return each row's weight, which is 0 unless it is drawn. `margins` are the quick model's, if there is one."""
        chances = np.ones(len(targets))
        if margins is not None:
            chances = np.where(targets == 1, 1.0, np.clip(_BY_DIFFICULTY * expit(margins), self.even / 2, 1.0))
        return np.where(uniform(hashes, self.seed, 1) < self.costly * chances, 1 / chances, 0.0)
