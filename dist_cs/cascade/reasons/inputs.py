"""The names of a cascade's inputs, and the explainer of a row's own ones."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from dist_cs.cascade.features.model_input import ModelInput
from dist_cs.cascade.model import Cascade
from dist_cs.decision.named_inputs import NamedInput, NamedInputs, own_inputs, told_apart
from dist_cs.decision.profile import Profile
from dist_cs.features.descriptions import Description
from dist_cs.gnn.network import Array


def named_inputs(model: Cascade, derived: Mapping[str, Description], profile: Profile) -> NamedInputs:
    """Name the inputs that no stage has made. The map's coordinates have no name, and are never taken away."""
    features, degrees = model.features, model.degrees
    own = own_inputs(features.encoder, profile)
    made = [NamedInput(key, about, False, features.usual.get(key)) for key, about in derived.items()]
    for name, usual in zip(degrees.names(model.spec.sets), np.expm1(degrees.centre).tolist(), strict=True):
        made.append(NamedInput(name, Description.of("", name, unit="count"), False, usual))
    inputs = [*own.inputs, *told_apart(made, features.encoder.is_text)]

    place_of = {key: place for place, key in enumerate(derived, len(own.inputs))}
    places = np.array([*own.places, *(place_of[key] for key in features.derived.sources)], np.intp)[features.kept]
    coordinates = np.full(model.degree_column - len(features), -1)
    places = np.concatenate([places, coordinates, np.arange(len(inputs) - len(degrees), len(inputs))])
    usual_row = pa.table({key: pa.array([features.usual.get(key)], pa.float64()) for key in features.derived.is_text})
    typical = np.append(own.typical, features.derived.transform(usual_row))[features.kept]
    return NamedInputs(inputs, places, np.pad(typical, (0, len(places) - len(typical))).astype(np.float32))


def descriptions(model_input: ModelInput) -> dict[str, Description]:
    return {key: one.about for key, one in model_input.derived.items()}


def derived_values(model: Cascade, model_input: ModelInput, rows: Array | slice, scaled: Array) -> dict[str, Array]:
    """Return these rows' derived columns, and their degrees as they are read back from the `scaled` ones."""
    degrees = model.degrees
    counts = np.abs(np.expm1(scaled * degrees.spread + degrees.centre))
    whole = np.isclose(counts, counts.round(), rtol=1e-5, atol=1e-5)
    values = {key: one.values[rows] for key, one in model_input.derived.items()}
    return values | dict(zip(degrees.names(model.spec.sets), np.where(whole, counts.round(), counts).T, strict=True))
