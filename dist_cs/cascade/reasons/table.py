"""The table that `explain` returns for a graph."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from dist_cs.cascade.features.model_input import FeatureSpec
from dist_cs.cascade.reasons.effects import NodeEffects
from dist_cs.cascade.reasons.words import RowWords
from dist_cs.decision.reasons import beside_usual

_ROUNDING = 1e-5

Key = TypeVar("Key")


def reason_table(
    ids: pa.Array,
    found: Sequence[NodeEffects],
    described: Sequence[RowWords],
    spec: FeatureSpec,
    slope: float,
    top: int,
) -> pa.Table:
    """Give each node's `top` features, links and neighbours: first those that pushed its score the way that it went."""
    subjects = spec.link_subjects
    rows: list[tuple[int, str, str, float, str]] = []
    for place, (one, words) in enumerate(zip(found, described, strict=True)):
        features = {name: effect for name, effect in one.features.items() if name not in subjects}
        for name, effect in _strongest(features, one.raised, slope, top):
            measured = beside_usual(*one.measures[name]) if name in one.measures else name
            rows.append((place, "feature", name, effect, words.feature(name) or measured))
        links = {name: effect for name, effect in one.features.items() if name in subjects}
        for name, effect in _strongest(links, one.raised, slope, top):
            rows.append((place, "link", name, effect, words.link(name, subjects[name])))
        neighbours = dict(zip(one.neighbours.tolist(), one.by_neighbour, strict=True))
        for node, effect in _strongest(neighbours, one.raised, slope, top):
            rows.append((place, "neighbour", words.name(node), effect, words.neighbour(node)))
    places, kinds, names, effects, texts = zip(*rows, strict=True) if rows else [()] * 5
    return pa.table(
        {
            "id": ids.take(np.array(places, np.int64)),
            "kind": pa.array(kinds, pa.string()),
            "name": pa.array(names, pa.string()),
            "effect": pa.array(effects, pa.float64()),
            "words": pa.array(texts, pa.string()),
        }
    )


def _strongest(effects: Mapping[Key, float], raised: bool, slope: float, top: int) -> Iterator[tuple[Key, float]]:
    felt = [(key, slope * effect) for key, effect in effects.items() if abs(slope * effect) > _ROUNDING]
    yield from sorted(felt, key=lambda pair: pair[1], reverse=raised)[:top]
