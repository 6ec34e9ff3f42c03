"""Every input of a cascade's first stage as a table, under the names that its reasons and its reliance use."""

from collections.abc import Iterator

import numpy as np

from dist_cs.cascade.reasons.inputs import derived_values
from dist_cs.cascade.scoring import Scorer
from dist_cs.decision.named_inputs import NamedInputs
from dist_cs.engine.wiring import Relation
from dist_cs.gnn.forward import INPUTS
from dist_cs.gnn.network import Array


def derived_columns(scorer: Scorer, named: NamedInputs, class_words: tuple[str, str]) -> Iterator[tuple[str, Array]]:
    """Yield each input that the cascade makes itself, with a value for each row."""
    model, group, rows = scorer.model, scorer.group, np.arange(len(scorer.model_input.graph))
    chosen = group.select(rows)
    degrees = group.read(INPUTS, chosen, slice(model.degree_column, model.tree_column))
    values = derived_values(model, scorer.model_input, slice(None), degrees)
    yield from ((one.about.name, values[one.key]) for one in named.read if not one.own)

    scorer.place_on_map()
    names = _encoded_names(scorer, named)
    coordinates = slice(len(model.features), model.degree_column)
    yield from zip(names[coordinates], group.read(INPUTS, chosen, coordinates).T, strict=True)
    if model.trees and (titles := model.trees.neighbourhood.titles(names, _neighbours(scorer), class_words)):
        neighbourhood = model.trees.neighbourhood
        yield from zip(titles, neighbourhood.gather(group, chosen)[:, neighbourhood.width :].T, strict=True)


def _encoded_names(scorer: Scorer, named: NamedInputs) -> list[str]:
    """Name each encoded column. Those of one input differ in their ends, as in "country=fr" and "age is missing"."""
    features, names = scorer.model.features, []
    encoded = [*features.encoder.names, *features.derived.names]
    for column, place in enumerate(named.places.tolist()):
        if place < 0:
            names.append(f"place on the map, axis {column - len(features) + 1}")
            continue
        one = named.inputs[place]
        names.append(
            one.about.name + (encoded[features.kept[column]].removeprefix(one.key) if column < len(features) else "")
        )
    return names


def _neighbours(scorer: Scorer) -> list[str]:
    """Name the neighbours of each relation."""
    wiring, spec = scorer.model_input.wiring, scorer.model.spec

    def of(relation: Relation) -> str:
        name = spec.sets[relation.arc_set]
        if relation.arc_set >= spec.edge_sets + len(spec.links):
            return f"neighbours by any {name}"
        if relation.arc_set >= spec.edge_sets:
            return f"neighbours by {name}"
        way = "" if wiring.sets[relation.arc_set].undirected else " out" if relation.against else " in"
        return f"neighbours by {f'{name} edges'.strip()}{way}"

    return [of(relation) for relation in wiring.relations[: scorer.model.relations]]
