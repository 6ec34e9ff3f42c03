"""What is known of a node before any stage has run: its scaled features and its degrees."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from dist_cs.cascade.features.model_input import ModelInput
from dist_cs.decision.profile import SAMPLE
from dist_cs.features.encoding import FeatureEncoder, Scaling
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
    usual: dict[str, float] = field(default_factory=dict)
    """The median of each derived column in the fit. A model of format 1 or 2 has none."""

    @classmethod
    def fit(cls, model_input: ModelInput, scaling: Scaling) -> Self:
        columns, history = model_input.columns, model_input.spec.history or model_input.spec.related
        if history is not None:
            columns = columns.drop_columns([key for key in history.only_quoted if key in columns.column_names])
        own, derived = FeatureEncoder.fit(model_input.graph.features, scaling), FeatureEncoder.fit(columns, scaling)
        repeats = [len(own.names) + place for place in _repeated_gaps(derived, model_input)]
        sample = model_input.sampled[:: 1 + len(model_input.sampled) // SAMPLE]
        usual = {key: _median(one.values[sample]) for key, one in model_input.derived.items()}
        known = {key: value for key, value in usual.items() if value is not None}
        return cls(own, derived, np.delete(np.arange(len(own.names) + len(derived.names)), repeats), known)

    def __len__(self) -> int:
        return len(self.kept)

    def narrowed(self, read: Array) -> tuple[Self, Array]:
        """Return these less the derived columns that are not among those `read`, and the columns that stay."""
        own, sources = len(self.encoder.names), np.array([*self.encoder.sources, *self.derived.sources], "O")
        stays = np.union1d(np.flatnonzero(self.kept < own), read)
        derived = self.derived.among(set(sources[self.kept[stays][self.kept[stays] >= own]]))
        outputs = np.append(np.arange(own), own + np.flatnonzero([name in derived.is_text for name in sources[own:]]))
        return replace(self, derived=derived, kept=outputs.searchsorted(self.kept[stays])), stays

    def of(self, model_input: ModelInput, nodes: Array) -> Array:
        """Return a row for each of these nodes."""

        def encoded(rows: Array) -> Array:
            own = model_input.graph.features.take(rows) if self.encoder.names else model_input.graph.features
            return self.encode(own, {name: model_input.derived[name].values[rows] for name in self.derived.is_text})

        return self.padded(nodes, nodes < len(model_input.graph), encoded)

    def padded(self, nodes: Array, is_row: Array, encoded: Callable[[Array], Array]) -> Array:
        """Return the `encoded` inputs of the nodes that are rows. One that stands for a link's value has zeros."""
        if len(self) and len(nodes) and is_row.all():
            return encoded(nodes)
        inputs = np.zeros((len(nodes), len(self)), np.float32)
        if len(self) and is_row.any():
            inputs[is_row] = encoded(nodes[is_row])
        return inputs

    def encode(self, own: pa.Table, derived: dict[str, Array]) -> Array:
        """Return the inputs of some rows, from the user's columns and the derived ones."""
        pieces = [self.encoder.transform(own)] if self.encoder.names else []
        if self.derived.names:
            pieces.append(self.derived.transform(pa.table(derived)))
        outputs = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)
        return outputs if len(self) == outputs.shape[1] else outputs.take(self.kept, axis=1)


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
    def fit(cls, model_input: ModelInput, wanted: bool) -> Self:
        if not wanted:
            return cls(np.empty(0, np.int64), np.empty(0), np.empty(0))
        logs = np.log1p(model_input.degrees())
        kinds: list[int] = []
        for kind, values in enumerate(logs):
            if np.ptp(values) > 1e-6 and not any(np.allclose(values, logs[other]) for other in kinds):
                kinds.append(kind)
        return cls(np.array(kinds, np.int64), logs[kinds].mean(axis=1), logs[kinds].std(axis=1))

    def of(self, model_input: ModelInput) -> Array:
        return self.scaled(model_input.degrees() if len(self) else np.empty((0, len(model_input))))

    def scaled(self, degrees: Array) -> Array:
        """Return a row per node, from a row for each kind of degree."""
        return ((np.log1p(degrees[self.kinds]).T - self.centre) / self.spread).astype(np.float32)


def _repeated_gaps(encoder: FeatureEncoder, model_input: ModelInput) -> Iterator[int]:
    """Yield the outputs that mark the same gaps as an earlier one, as all the means of a missing child do."""
    seen = set()
    for place, (name, source) in enumerate(zip(encoder.names, encoder.sources, strict=True)):
        if name != source and model_input.graph.database is not None:
            if (gaps := np.packbits(np.isnan(model_input.derived[source].values)).tobytes()) in seen:
                yield place
            seen.add(gaps)


def _median(values: Array) -> float | None:
    """Return a value that occurs, or None if most rows have none."""
    given = np.sort(values[~np.isnan(values)])
    return float(given[len(given) // 2]) if 2 * len(given) > len(values) else None
