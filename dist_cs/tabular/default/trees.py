"""Trees as plain arrays, and the walk down them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dist_cs.compiling import compiled
from dist_cs.errors import InputError
from dist_cs.tabular.rows import Floats

Nodes = NDArray[np.int32]

_ROWS = 128  # that go down all the trees together, while they are in the cache
_LEVELS = 4  # that they go down before those which have reached a leaf are set aside


@dataclass(frozen=True)
class Trees:
    roots: Nodes
    column: Nodes  # -1 at a leaf
    left: Nodes  # the right child follows it, and takes the values above the threshold
    value: Floats  # the threshold, or what a leaf says

    def __post_init__(self) -> None:
        # The kernel follows these numbers unchecked, and they may come from a file.
        nodes = len(self.column)
        forks = np.flatnonzero(self.column >= 0)
        sound = len(self.left) == len(self.value) == nodes and ((self.roots >= 0) & (self.roots < nodes)).all()
        if not sound or not ((self.left[forks] > forks) & (self.left[forks] < nodes - 1)).all():
            raise InputError("The model's trees point to nodes that they lack. Copy the model again, or fit again.")

    def total(self, x: Floats) -> Floats:
        """Return the sum of what the trees say of each row."""
        if max(self.column.max(), 0) >= x.shape[1]:
            raise InputError(
                f"The model's trees read more than its {x.shape[1]} features. Copy the model again, or fit again."
            )
        return _walk(x, self.roots, self.column, self.left, self.value)


def joined(trees: list[tuple[Nodes, Nodes, Floats]]) -> tuple[Nodes, Nodes, Nodes, Floats]:
    """Return the fields of `Trees`, given each tree's columns, left children and values, numbered from its root."""
    sizes = [len(column) for column, _, _ in trees]
    roots = np.cumsum([0, *sizes[:-1]]).astype(np.int32)
    column, left, value = (np.concatenate(arrays) for arrays in zip(*trees, strict=True))
    return roots, column, left + np.repeat(roots, sizes), value


@compiled(nogil=True)
def _walk(x: Floats, roots: Nodes, column: Nodes, left: Nodes, value: Floats) -> Floats:
    """Move a batch of rows down a tree one level at a time. No branch depends on a row, so none is mispredicted."""
    total = np.zeros(len(x))
    nodes, moving = np.empty(_ROWS, np.uint32), np.empty(_ROWS, np.uint32)
    for first in range(0, len(x), _ROWS):
        batch, sums = x[first : first + _ROWS], total[first : first + _ROWS]
        for root in roots:
            for row in range(len(batch)):
                nodes[row], moving[row] = root, row
            count = np.uint32(len(batch))
            while count:
                for _ in range(_LEVELS):
                    for place in range(count):
                        node = nodes[place]
                        above = batch[moving[place], np.uint32(max(column[node], 0))] > value[node]
                        nodes[place] = node + np.uint32(column[node] >= 0) * (np.uint32(left[node] + above) - node)
                still = np.uint32(0)
                for place in range(count):
                    node, at = nodes[place], moving[place]
                    ended = column[node] < 0
                    sums[at] += value[node] * ended
                    nodes[still], moving[still] = node, at
                    still = np.uint32(still + np.uint32(not ended))
                count = still
    return total
