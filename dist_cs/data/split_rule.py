"""The split of the rows that a fit's sample leaves out. Whoever holds such a row can tell its subset."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dist_cs.data.periods import subsets_between
from dist_cs.data.splits import CARVED, HELD_OUT
from dist_cs.data.table import Table
from dist_cs.read.hashing import text_hashes, uniform
from dist_cs.read.subsets import LATER, NONE, TEST, TRAIN, VALID

_DRAW = 2  # keeps these draws apart from the others that use a row's hash


@dataclass(frozen=True)
class SplitRule:
    """A model keeps this in place of those rows' ids."""

    seed: int
    valid: float = 0.0
    test: float = 0.0
    """These shares of the labelled rows are held out, by the hashes of their ids."""
    moments: tuple[float, float, float] | None = None
    """For timed rows: the starts of the validation period and of the test period, and the end of the data."""
    learns: bool = True
    """Under --positives-only the sample alone trains and is judged, and the list has passed over the other rows."""

    @classmethod
    def of(cls, table: Table, seed: int, moments: tuple[float, float, float] | None = None) -> Self | None:
        """Return the rule that goes with a sample's split, if labelled rows are left out."""
        if table.weights_of(table.labels >= 0) is None:
            return None
        if moments is not None:
            return cls(seed, moments=moments)
        if table.split is not None:
            return cls(seed, 0.0 if ((table.split == VALID) & (table.labels >= 0)).any() else CARVED)
        return cls(seed, HELD_OUT, 0.0 if table.no_test else HELD_OUT)

    def subsets_of(self, table: Table) -> NDArray[np.int8]:
        """Return each row's subset. A split that the table was given is followed as the fit would follow it."""
        labelled = table.labels >= 0
        if not self.learns:
            return np.where(labelled, np.int8(LATER), np.int8(NONE))
        if self.moments is not None:
            return subsets_between(table, *self.moments) if table.timed else np.full(len(table), LATER, np.int8)
        draws = uniform(text_hashes(table.ids), self.seed, _DRAW)
        drawn = np.select([draws < self.valid, draws < self.valid + self.test], [VALID, TEST], TRAIN).astype(np.int8)
        if table.split is None:
            return np.where(labelled, drawn, np.int8(LATER))
        return np.select([table.split == TEST, ~labelled, table.split == TRAIN], [TEST, NONE, drawn], table.split)
