"""What is known of a node before any stage has run: its scaled features and its degrees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dist_cs.cascade.features.scene import Scene
from dist_cs.data.encoding import FeatureEncoder, Scaling
from dist_cs.gnn.network import Array

_DEGREES = ("arcs out", "arcs in", "weight of arcs out", "weight of arcs in")


@dataclass(frozen=True)
class Features:
    encoder: FeatureEncoder
    """Of the user's own columns."""
    derived: FeatureEncoder
    """Of the columns made from links and edges, whose outputs come next."""
    kept: Array
    """The outputs that the model reads, in rising order."""

    @classmethod
    def fit(cls, scene: Scene, scaling: Scaling) -> Self:
        own, derived = FeatureEncoder.fit(scene.graph.features, scaling), FeatureEncoder.fit(scene.columns, scaling)
        return cls(own, derived, np.arange(len(own.names) + len(derived.names)))

    def __len__(self) -> int:
        return len(self.kept)

    def sources(self, scene: Scene, shown: Callable[[str], str]) -> list[str]:
        """Return for each column the user's name for it or, if it is derived, its subject as that is `shown`."""
        sources = [*self.encoder.sources, *(shown(scene.derived[name].subject) for name in self.derived.sources)]
        return [sources[column] for column in self.kept]

    def of(self, scene: Scene, nodes: Array) -> Array:
        """Return a row for each of these nodes. One that stands for a link's value has zeros."""
        if not len(self):
            return np.zeros((len(nodes), 0), np.float32)
        is_row = nodes < len(scene.graph)
        rows = nodes[is_row]
        own = scene.graph.features.take(rows) if self.encoder.names else scene.graph.features
        encoded = self.encode(own, {name: scene.derived[name].values[rows] for name in self.derived.is_text})
        if len(rows) == len(nodes):
            return encoded
        padded = np.zeros((len(nodes), len(self)), np.float32)
        padded[is_row] = encoded
        return padded

    def encode(self, own: pa.Table, derived: dict[str, Array]) -> Array:
        """Return the inputs of some rows, from the user's columns and the derived ones."""
        parts = [self.encoder.transform(own)] if self.encoder.names else []
        if self.derived.names:
            parts.append(self.derived.transform(pa.table(derived)))
        outputs = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        return outputs if len(self) == outputs.shape[1] else outputs.take(self.kept, axis=1)

    def typical(self, own: Array) -> Array:
        """Return a typical node's row, given the typical outputs of the user's columns. Derived ones are centred."""
        return np.append(own, np.zeros(len(self.derived.names)))[self.kept]

    def to_state(self) -> dict[str, Any]:
        return {"encoder": self.encoder.to_state(), "derived": self.derived.to_state(), "kept": self.kept}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        own, derived = FeatureEncoder.from_state(state["encoder"]), FeatureEncoder.from_state(state["derived"])
        return cls(own, derived, state["kept"])


@dataclass(frozen=True)
class Degrees:
    """Standardised log degrees, less those that were constant or repeated another in training."""

    kinds: Array
    """There are four for each set of arcs."""
    centre: Array
    spread: Array

    def __len__(self) -> int:
        return len(self.kinds)

    def names(self, sets: Sequence[str]) -> list[str]:
        """Return a name for each, given those of the sets of arcs."""
        every = [f"{degree} ({name})" if name else degree for name in sets for degree in _DEGREES]
        return [every[kind] for kind in self.kinds]

    @classmethod
    def fit(cls, scene: Scene, wanted: bool) -> Self:
        if not wanted:
            return cls(np.empty(0, np.int64), np.empty(0), np.empty(0))
        logs = np.log1p(scene.degrees())
        kinds: list[int] = []
        for kind, values in enumerate(logs):
            if np.ptp(values) > 1e-6 and not any(np.allclose(values, logs[other]) for other in kinds):
                kinds.append(kind)
        return cls(np.array(kinds, np.int64), logs[kinds].mean(axis=1), logs[kinds].std(axis=1))

    def of(self, scene: Scene) -> Array:
        return self.scaled(scene.degrees() if len(self) else np.empty((0, len(scene))))

    def scaled(self, degrees: Array) -> Array:
        """Return a row per node, from a row for each kind of degree."""
        return ((np.log1p(degrees[self.kinds]).T - self.centre) / self.spread).astype(np.float32)
