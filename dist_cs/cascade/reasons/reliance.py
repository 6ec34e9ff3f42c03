"""What a cascade relies on overall, found by scoring altered copies of some validation nodes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from dist_cs.cascade.folds import NO_FOLD
from dist_cs.cascade.reasons.effects import arcs_at, input_sources
from dist_cs.cascade.reasons.perturbed import Surroundings
from dist_cs.cascade.scoring import Scorer
from dist_cs.decision.reliance import Reliance, sample_rows, shares, swapped
from dist_cs.gnn.network import Array

_ARCS = 2**22  # of all the copies together, beyond which the sample is cut short
_FEWEST = 16
_CELLS = 2**21  # inputs of the copies that are scored at a time


class _Thing(NamedTuple):
    kind: str
    name: str
    adjacencies: tuple[int, ...] = ()
    """The arcs that go with it, as places among those of `arcs_at`."""
    wholes: tuple[int, ...] = ()
    """For each of those, the place of other arcs that include them, if there are any."""


def reliance(scorer: Scorer, valid: Array, seed: int) -> list[Reliance]:
    """Swap each column between the nodes, and take each relation and link away. The workers hold the stages' inputs."""
    things, sources = _things(scorer), input_sources(scorer)
    nodes = sample_rows(valid, scorer.model_input.graph.labels, len(things), seed)
    scorer = scorer.around(nodes)
    adjacencies = arcs_at(scorer, nodes)
    count = max(
        _FEWEST, np.count_nonzero(sum(adjacency.indptr[1:] for adjacency in adjacencies) <= _ARCS // len(things))
    )
    nodes, adjacencies = nodes[:count], [adjacency[:count] for adjacency in adjacencies]
    around = Surroundings.read(
        scorer, np.unique(np.concatenate([nodes, *(adjacency.indices for adjacency in adjacencies)])), NO_FOLD
    )
    adjacencies, own = (
        [around.narrowed(adjacency) for adjacency in adjacencies],
        around.inputs[around.nodes.searchsorted(nodes)],
    )

    tried = [thing for thing in things if thing.adjacencies or thing.name in sources]
    changes = [_Thing("relation", ""), *tried]  # the first changes nothing
    rewired = [changes[0], *(thing for thing in tried if thing.adjacencies)]
    left = [
        vstack(adjacency, "csr") for adjacency in zip(*(_without(adjacencies, thing) for thing in rewired), strict=True)
    ]
    views, margins, step = around.views(left, np.tile(nodes, len(rewired))), [], max(1, _CELLS // own.size)
    for start in range(0, len(changes), step):
        batch = changes[start : start + step]
        inputs = [own if thing.kind == "relation" else swapped(own, sources == thing.name) for thing in batch]
        firsts = np.array([rewired.index(thing) if thing.adjacencies else 0 for thing in batch]) * len(nodes)
        margins.append(
            around.margins(views, np.add.outer(firsts, np.arange(len(nodes))).ravel(), np.concatenate(inputs))
        )
    before, *after = np.concatenate(margins).reshape(len(changes), -1)
    moved = {(thing.kind, thing.name): 0.0 for thing in things}
    for thing, changed in zip(tried, after, strict=True):
        moved[thing.kind, thing.name] = float(np.abs(changed - before).mean())
    return shares(moved)


def _things(scorer: Scorer) -> list[_Thing]:
    """List the user's columns in their order, the links, the relations, and what the cascade derives from edges."""
    model, model_input = scorer.model, scorer.model_input
    spec, columns = model.spec, model_input.graph.features.column_names
    things, subjects = [_Thing("feature", name) for name in columns], spec.link_subjects
    if model.relations:
        edge_sets = spec.edge_sets
        kinds = {kind: at for at, kind in enumerate(spec.sets) if at >= edge_sets + len(spec.links)}
        for at, (name, kind) in enumerate(spec.links.items(), edge_sets):
            things.append(_Thing("link", name, _both(at), _both(kinds[kind]) if kind in kinds else ()))
        things += [_Thing("link", name) for name in subjects if name not in spec.links]
        for at, name in enumerate((spec.types or [""]) if spec.edges else [], 1 if edge_sets > 1 else 0):
            title, wholes = f"{name} edges".strip(), _both(0) if at else ()
            if model.undirected:
                things.append(_Thing("relation", title, _both(at), wholes))
            else:
                things.append(_Thing("relation", f"{title} out", _both(at)[:1], wholes[:1]))
                things.append(_Thing("relation", f"{title} in", _both(at)[1:], wholes[1:]))
    named = {"", *columns, *subjects}
    return things + [_Thing("summary", name) for name in dict.fromkeys(input_sources(scorer)) if name not in named]


def _both(arc_set: int) -> tuple[int, ...]:
    return 2 * arc_set, 2 * arc_set + 1


def _without(adjacencies: list[csr_array], thing: _Thing) -> list[csr_array]:
    left = list(adjacencies)
    for piece, whole in zip(thing.adjacencies, thing.wholes, strict=False):
        rest = adjacencies[whole] - adjacencies[piece]
        left[whole] = rest * (rest > 1e-6 * adjacencies[whole])
    for piece in thing.adjacencies:
        left[piece] = csr_array(adjacencies[piece].shape, dtype=np.float32)
    return left
