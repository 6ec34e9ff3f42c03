"""Trees of four levels as plain arrays, and the kernel that scores with them.

Every tree is filled out to 15 forks and 16 leaves. The kernel asks all 15 questions of many rows at once, which takes
no branch, and is several times as fast as a walk. It adds up a model's trees in XGBoost's order and precision.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from dist_cs.errors import InputError
from dist_cs.gnn.kernels import inline, kernel
from dist_cs.gnn.network import Array
from dist_cs.gnn.vectors import Lanes, lanes, load, store, where_below, zeros
from dist_cs.store.boosters import DEPTH, tree_arrays

_FORKS = 2**DEPTH - 1
_ROWS = 32  # that make one vector
_FEW = 3  # rows, which are scored faster by a walk
_ROUNDING = 2e-6  # values that differ by less than this share may be one sum, taken in two orders


@dataclass(frozen=True)
class ShallowTrees:
    """Some models with equally many trees. Fork f of a tree leads to 2f + 1 if its answer is yes, or else to 2f + 2.

    A fork asks whether a column is below a cut. A missing value answers no, so one that must go with the low values is
    asked about the negated column.
    """

    starts: Array
    """The margin that each model starts from."""
    columns: Array
    """By model, tree and fork: twice the column, plus one if it is negated."""
    cuts: Array
    leaves: Array

    def __post_init__(self) -> None:
        # The kernel follows these numbers unchecked, and they may come from a file.
        trees = self.columns.shape[:2]
        shapes = self.starts.shape, self.columns.shape, self.cuts.shape, self.leaves.shape
        if shapes != (trees[:1], (*trees, _FORKS), (*trees, _FORKS), (*trees, _FORKS + 1)) or (self.columns < 0).any():
            raise InputError("The model's trees point to nodes that they lack. Copy the model again, or fit again.")

    @classmethod
    def of(cls, boosters: Sequence[Any]) -> Self:
        """Read XGBoost's models."""
        return cls(**tree_arrays(boosters))

    def cut_between(self, rows: Array) -> Self:
        """Move each cut to the middle of its gap among the values of these rows, from which the trees were grown.

        XGBoost cuts at a value that occurs. Where that is a sum over neighbours, another order of the same nodes can
        change its last bit, and so the row's leaf.
        """
        cuts = self.cuts.copy()
        for column in np.unique(self.columns):
            sign, here = -1 if column % 2 else 1, self.columns == column
            values = np.sort(sign * rows[:, column // 2])
            values = values[~np.isnan(values)]
            if len(values) < 2:
                continue
            clear = cuts[here] - sign * _ROUNDING * np.abs(cuts[here])
            above = np.searchsorted(values, clear)
            low, high = values.take([above - 1, above], mode="clip")
            middle = low / 2 + high / 2
            cuts[here] = np.where(low < middle, middle, clear)
        return replace(self, cuts=cuts)

    def reading(self, columns: Array) -> Self:
        """Return these trees, which were grown on only these columns, for rows that have all the columns."""
        return replace(self, columns=(2 * columns[self.columns // 2] + self.columns % 2).astype(np.int32))

    @property
    def rounds(self) -> int:
        return int(self.columns.shape[1])

    def margins(self, rows: Array) -> Array:
        """Return a column for each model."""
        asked, places = self._asked
        if asked[-1] >= 2 * rows.shape[1]:
            raise InputError(
                f"The model's trees read more than its {rows.shape[1]} features. Copy the model again, or fit again."
            )
        rows, out = np.ascontiguousarray(rows, np.float32), np.empty((len(rows), len(self.starts)), np.float32)
        if len(rows) <= _FEW:
            _walk(rows, asked, self.starts, places, self.cuts, self.leaves, out)
        else:
            _score(rows, asked, self.starts, places, self.cuts, self.leaves, out, lanes(_ROWS))
        return out

    @cached_property
    def _asked(self) -> tuple[Array, Array]:
        """The columns that any fork asks about, and the place among those of each fork's."""
        asked = np.bincount(self.columns.ravel()) > 0
        return np.flatnonzero(asked), (np.cumsum(asked) - 1).astype(np.uint32)[self.columns]


@inline
def _two_levels(values: Array, columns: Array, cuts: Array, fork: int, ends: Any, lanes: Lanes) -> Any:
    """Return whichever of the four `ends` this fork and its children lead each row to."""
    yes, no = 2 * fork + 1, 2 * fork + 2
    if_yes = where_below(load(values, columns[yes], lanes), cuts[yes], ends[0], ends[1])
    if_no = where_below(load(values, columns[no], lanes), cuts[no], ends[2], ends[3])
    return where_below(load(values, columns[fork], lanes), cuts[fork], if_yes, if_no)


@kernel
def _score(
    rows: Array, asked: Array, starts: Array, columns: Array, cuts: Array, leaves: Array, out: Array, lanes: Lanes
) -> None:
    """`columns` are places in `asked`, which lists the columns that any fork asks about."""
    values, sums = np.zeros((len(asked), len(lanes)), np.float32), np.empty((1, len(lanes)), np.float32)
    for first in range(0, len(rows), len(lanes)):
        count = min(len(lanes), len(rows) - first)
        for place in range(len(asked)):
            column, sign = np.uint64(asked[place] // 2), np.float32(1 - 2 * (asked[place] % 2))
            for lane in range(count):
                values[place, lane] = sign * rows[np.uint64(first + lane), column]
        for model in range(len(starts)):
            summed = zeros(values, lanes) + starts[model]
            for tree in range(columns.shape[1]):
                at, cut, leaf = columns[model, tree], cuts[model, tree], leaves[model, tree]
                quarters = (
                    _two_levels(values, at, cut, 3, (leaf[0], leaf[1], leaf[2], leaf[3]), lanes),
                    _two_levels(values, at, cut, 4, (leaf[4], leaf[5], leaf[6], leaf[7]), lanes),
                    _two_levels(values, at, cut, 5, (leaf[8], leaf[9], leaf[10], leaf[11]), lanes),
                    _two_levels(values, at, cut, 6, (leaf[12], leaf[13], leaf[14], leaf[15]), lanes),
                )
                summed = summed + _two_levels(values, at, cut, 0, quarters, lanes)
            store(sums, 0, summed)
            out[first : first + count, model] = sums[0, :count]


@kernel
def _walk(rows: Array, asked: Array, starts: Array, columns: Array, cuts: Array, leaves: Array, out: Array) -> None:
    """Do as `_score`, one row at a time."""
    values, one = np.empty(len(asked), np.float32), np.uint64(1)
    for row in range(len(rows)):
        for place in range(len(asked)):
            values[place] = np.float32(1 - 2 * (asked[place] % 2)) * rows[row, asked[place] // 2]
        for model in range(len(starts)):
            summed = np.float32(starts[model])
            for tree in range(columns.shape[1]):
                fork = np.uint64(0)
                for _ in range(DEPTH):
                    below = values[columns[model, tree, fork]] < cuts[model, tree, fork]
                    fork += fork + one + np.uint64(not below)
                summed += np.float32(leaves[model, tree, fork - np.uint64(_FORKS)])
            out[row, model] = summed
