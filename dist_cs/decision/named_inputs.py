"""A model's inputs under the names and codes by which reasons, reliance and features.parquet all know them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dist_cs.decision.profile import Profile
from dist_cs.features.descriptions import Description
from dist_cs.features.encoding import FeatureEncoder


@dataclass(frozen=True)
class NamedInput:
    """One of the user's columns, or one that the model derives. It may be encoded as several columns."""

    key: str
    """The name under which a row's value is found."""
    about: Description
    own: bool
    """Whether it is a column of the user's."""
    usual: Any
    """Its median or commonest value among the rows of the fit, if that is known."""


@dataclass(frozen=True)
class NamedInputs:
    inputs: Sequence[NamedInput]
    """Some may be there only to be quoted."""
    places: np.ndarray
    """For each encoded column, the place of its input. It is -1 where there is none."""
    typical: np.ndarray
    """The encoded row in which every input has its usual value."""

    @property
    def read(self) -> list[NamedInput]:
        """Those that the model reads."""
        return [self.inputs[place] for place in np.unique(self.places[self.places >= 0])]


def own_inputs(encoder: FeatureEncoder, profile: Profile) -> NamedInputs:
    """Name the user's columns. With the empty profile of a fit that has not ended, they have no usual values."""
    usual = {name: profile.typical(name) if name in profile.features else None for name in encoder.is_text}
    inputs = [NamedInput(name, Description.of("", name), True, value) for name, value in usual.items()]
    places = {name: place for place, name in enumerate(usual)}
    types = {name: pa.string() if text else pa.float64() for name, text in encoder.is_text.items()}
    row = pa.table({name: pa.array([value], types[name]) for name, value in usual.items()})
    typical = encoder.transform(row)[0] if usual else np.empty(0, np.float32)
    return NamedInputs(inputs, np.array([places[name] for name in encoder.sources], np.intp), typical)


def told_apart(derived: Iterable[NamedInput], columns: Iterable[str]) -> list[NamedInput]:
    """Mark each derived input whose name is that of a column of the user's, or of an earlier input."""
    taken, found = set(columns), []
    for one in derived:
        about = one.about
        while about.name in taken:
            about = replace(about, name=f"{about.name} (derived)", family=f"{about.family}.derived")
        taken.add(about.name)
        found.append(replace(one, about=about))
    return found
