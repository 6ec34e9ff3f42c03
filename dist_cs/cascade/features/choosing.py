"""Choose among many features of history on some train rows, so that only the chosen ones are computed for all."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from dist_cs.data.graph import Graph
from dist_cs.errors import warn
from dist_cs.features.calendar import with_calendar
from dist_cs.features.declarations import ROWS, Feature, History
from dist_cs.features.encoding import FeatureEncoder
from dist_cs.features.links import named, numeric_time, replay_graph
from dist_cs.features.quoted import quoted_with
from dist_cs.features.routes import candidates
from dist_cs.gnn.network import Array
from dist_cs.messages import listed
from dist_cs.read import limits
from dist_cs.read.hashing import uniform
from dist_cs.read.subsets import TRAIN

log = logging.getLogger(__name__)

CHOSEN = 60  # features
_WIDE = 600  # features of links alone, up to which all are kept
_COSTLY, _OTHERS = 4_000, 8_000  # the most rows of each class on which the choice is made
_AT_ONCE = 400  # features in one replay, each of which may keep some cells for every key
_ROUND = 2_000  # features that compete at a time
_GAP = -np.finfo(np.float32).max


def chosen_history(history: History | None, graph: Graph, split: Array, seed: int) -> History | None:
    """Return the best of the links' own `history`, which timed rows have, and of all that related tables offer."""
    if graph.database is None and (history is None or len(history.features) <= _WIDE):
        return history
    graph = graph.with_link_values()  # of a prepared graph, the choice rests on the history of its sample alone
    history = history or History({}, {})
    features = list(history.features.values())
    if graph.database is not None:
        history = replace(history, links=graph.database.links)
        features = _within_limit(list(dict.fromkeys([*features, *candidates(graph, history.labels)])), graph)
    asked = _sample(graph, split, seed)
    log.info("Choosing among %s features of history, on %s train rows", f"{len(features):,}", f"{asked.sum():,}")
    best = set(_best(history, features, graph, asked, seed))
    wanted = best | {other for feature in best for other in quoted_with(feature)}
    wanted |= {Feature.of_link("known_costly_share", link.name) for link in graph.links}  # it shows a leak in a link
    kept = named([one for one in features if one in wanted], numeric_time(graph))
    return replace(history, features=kept, only_quoted=[name for name, one in kept.items() if one not in best])


def _within_limit(features: list[Feature], graph: Graph) -> list[Feature]:
    assert graph.database is not None
    links, reached = graph.database.links, set()
    for one in features:
        reached |= {one.table, links[ROWS][one.keys[0][0]], links[one.table][one.via or one.held[0][0]]}
    if unreached := [name for name in graph.database.tables if name not in reached]:
        log.info("More than two keys from the rows and their parents, and so unused: %s", listed(unreached, 12))
    if len(features) > limits.CANDIDATES:
        warn(
            f"The related tables offer {len(features):,} features, and the limit is {limits.CANDIDATES:,}, so those "
            "by the longest ways were left out. To choose yourself, drop some columns, links or tables."
        )
    return features[: limits.CANDIDATES]


def _sample(graph: Graph, split: Array, seed: int) -> Array:
    """Mark some train rows of each class."""
    asked = np.zeros(len(graph), bool)
    for label, most in enumerate((_OTHERS, _COSTLY)):
        rows = np.flatnonzero((split == TRAIN) & (graph.labels == label))
        asked[rows[np.argsort(uniform(graph.task.hashes(graph, rows), seed, 2), kind="stable")[:most]]] = True
    return asked


def _best(history: History, features: Sequence[Feature], graph: Graph, asked: Array, seed: int) -> list[Feature]:
    """Return the features from which a quick model gains most, beside the rows' own columns."""
    from dist_cs.boosting.growing import Examples, gains  # scoring does without XGBoost

    given = with_calendar(graph)
    own = np.empty((0, asked.sum()), np.float32)
    if given.num_columns:
        own = FeatureEncoder.fit(given.filter(asked)).transform(given.filter(asked)).T
    targets = graph.labels[asked].astype(np.float64)
    leading: dict[Feature, Array] = {}
    for start in range(0, len(features), _ROUND):
        leading = _distinct(leading | dict(_values(history, features[start : start + _ROUND], graph, asked)))
        if len(leading) > CHOSEN:
            rows = np.stack([*leading.values(), *own], axis=1)
            gain = gains(Examples(rows, targets, np.ones(len(targets))), seed)[: len(leading)]
            names = list(leading)
            places = np.sort(np.argsort(-gain, kind="stable")[:CHOSEN])
            leading = {names[place]: leading[names[place]] for place in places}
    return list(leading)


def _values(
    history: History, features: Sequence[Feature], graph: Graph, asked: Array
) -> Iterator[tuple[Feature, Array]]:
    """Yield each feature of the asked rows, in the given order. Each replay goes through one table."""
    found: dict[Feature, Array] = {}
    for _, alike in groupby(sorted(features, key=lambda one: (one.table, one.held)), lambda one: one.table):
        own = list(alike)
        for start in range(0, len(own), _AT_ONCE):
            some = own[start : start + _AT_ONCE]
            batch = replace(history, features={str(place): one for place, one in enumerate(some)})
            found.update(zip(some, replay_graph(batch, graph, graph.links, asked=asked).values(), strict=True))
    return ((one, np.where(np.isnan(found[one]), _GAP, found.pop(one))) for one in features)


def _distinct(columns: dict[Feature, Array]) -> dict[Feature, Array]:
    """Leave out the features that are constant, and those that repeat an earlier one, whose way is no longer."""
    first: dict[bytes, Feature] = {}
    for feature, values in columns.items():
        if values.min() < values.max():
            first.setdefault(values.tobytes(), feature)
    return {feature: columns[feature] for feature in first.values()}
