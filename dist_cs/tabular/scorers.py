"""What training leaves behind: arrays that turn encoded rows into margins, higher for the costly class."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dist_cs.errors import InputError
from dist_cs.tabular.neighbours import row_blocks, squared_distances
from dist_cs.tabular.rows import Floats


class RowScorer(ABC):
    """A frozen dataclass of numbers and arrays. `kind` names it in saved models, so it never changes."""

    kind: ClassVar[str]
    _kinds: ClassVar[dict[str, type[RowScorer]]] = {}

    def __init_subclass__(cls) -> None:
        RowScorer._kinds[cls.kind] = cls

    @abstractmethod
    def margins(self, x: Floats) -> Floats: ...

    def to_state(self) -> dict[str, Any]:
        return {"kind": self.kind, **vars(self)}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> RowScorer:
        return cls(**fields)

    @staticmethod
    def from_state(state: dict[str, Any]) -> RowScorer:
        fields = dict(state)
        kind = fields.pop("kind")
        if kind not in RowScorer._kinds:
            raise InputError(f'The model holds a part of kind "{kind}", which this version lacks. Upgrade dist-cs.')
        return RowScorer._kinds[kind].from_fields(fields)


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
