"""What training leaves behind: arrays that turn encoded rows into margins, higher for the costly class."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dist_cs.tabular.neighbours import row_blocks, squared_distances
from dist_cs.tabular.rows import Floats


class RowScorer(ABC):
    """A frozen dataclass of numbers and arrays. `kind` names it in saved models, so it never changes."""

    kind: ClassVar[str]

    @abstractmethod
    def margins(self, x: Floats) -> Floats: ...


@dataclass(frozen=True)
class LinearScorer(RowScorer):
    kind = "linear"
    weights: Floats
    bias: float

    def margins(self, x: Floats) -> Floats:
        return x @ self.weights + self.bias


@dataclass(frozen=True)
class KernelScorer(RowScorer):
    kind = "kernel"
    centres: Floats
    gamma: float
    weights: Floats
    bias: float

    def margins(self, x: Floats) -> Floats:
        out = np.empty(len(x))
        for rows in row_blocks(len(x), len(self.centres)):
            out[rows] = gaussian(x[rows], self.centres, self.gamma) @ self.weights + self.bias
        return out


def gaussian(a: Floats, b: Floats, gamma: float) -> Floats:
    return np.exp(-gamma * squared_distances(a, b))
