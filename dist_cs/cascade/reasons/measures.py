"""The values behind the inputs that the cascade makes itself: degrees, and summaries of edges."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dist_cs.cascade.features.model_input import ModelInput
from dist_cs.cascade.model import Cascade
from dist_cs.decision.profile import SAMPLE
from dist_cs.features.declarations import NEVER
from dist_cs.features.descriptions import Description
from dist_cs.gnn.network import Array


class Measure(NamedTuple):
    name: str
    value: float | str
    usual: float | str


def shown_names(model: Cascade, model_input: ModelInput) -> Callable[[str], str]:
    """Return what names a degree or a subject. It marks a name that a column of the user's has too, unless a link's."""
    taken = {*model.features.encoder.sources, *model_input.graph.features.column_names} - set(model.spec.link_subjects)
    return lambda name: f"{name} (derived)" if name in taken else name


class Measures:
    """Reads a node's degrees back from its inputs, and finds the most unusual column of each subject."""

    def __init__(self, model: Cascade, model_input: ModelInput) -> None:
        self._model, self._model_input, self._shown = model, model_input, shown_names(model, model_input)
        self._derived = [one for one in model_input.derived.values() if one.key in model.features.derived.is_text]
        rows = np.linspace(0, len(model_input.graph) - 1, min(SAMPLE, len(model_input.graph))).astype(np.int64)
        self._samples = [np.sort(one.values[rows]) for one in self._derived]

    def of(self, node: int, inputs: Array) -> dict[str, Measure]:
        """Return a measure under each name that an effect may have."""
        degrees, measures = self._model.degrees, {}
        values = np.expm1(inputs[self._model.degree_column :] * degrees.spread + degrees.centre)
        names = degrees.names(self._model.spec.sets)
        for name, value, usual in zip(names, values, np.expm1(degrees.centre), strict=True):
            measures[name] = Measure(name, abs(round(float(value), 3)), round(float(usual), 3))
        oddest: dict[str, float] = {}
        for (_, about, values), sample in zip(self._derived, self._samples, strict=True):
            value, middle = values[node], len(sample) // 2
            # It counts the rows that lie between this value and the median.
            oddness = max(sample.searchsorted(value, "left") - middle, middle - sample.searchsorted(value, "right"))
            if NEVER not in (value, sample[middle]) and oddness > oddest.get(about.subject, -np.inf):
                measure = _measure(about, float(value), float(sample[middle]))
                if measure.value != measure.usual:  # as they are written
                    oddest[about.subject], measures[about.subject] = oddness, measure
                measures.setdefault(about.subject, measure)
        return {self._shown(key): one._replace(name=self._shown(one.name)) for key, one in measures.items()}


def _measure(about: Description, value: float, usual: float) -> Measure:
    """Plain numbers stay numbers, to be written with as many digits as tell them apart."""
    if about.unit == "duration":
        return Measure(about.name, about.words(value), about.words(usual))
    if about.unit == "count":
        return Measure(about.name, round(value, 2), round(usual, 2))
    return Measure(about.name, value, usual)
