"""What a cascade relies on overall, found by scoring altered copies of some validation nodes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from dist_cs.cascade.folds import NO_FOLD
from dist_cs.cascade.reasons.effects import arcs_at
from dist_cs.cascade.reasons.inputs import descriptions, named_inputs
from dist_cs.cascade.reasons.perturbed import Surroundings
from dist_cs.cascade.scoring import Scorer
from dist_cs.decision.named_inputs import NamedInputs
from dist_cs.decision.profile import Profile
from dist_cs.decision.reliance import COPIES, Reliance, sample_rows, shares, swapped
from dist_cs.features.descriptions import Description
from dist_cs.gnn.network import Array

_ARCS = 2**22  # of all the copies together, beyond which the sample is cut short
_FEWEST = 16
_CHEAPER = 8  # times as many copies are scored where nothing is read along arcs
_CELLS = 2**21  # inputs of the copies that are scored at a time


class _Thing(NamedTuple):
    kind: str
    name: str
    code: str = ""
    place: int | None = None
    """Among the named inputs, if it is one that the model reads."""
    adjacencies: tuple[int, ...] = ()
    """The arcs that go with it, as places among those of `arcs_at`."""
    wholes: tuple[int, ...] = ()
    """For each of those, the place of other arcs that include them, if there are any."""


def reliance(scorer: Scorer, valid: Array, seed: int) -> list[Reliance]:
    """Swap each input between the nodes, and take each relation and link away. The workers hold the stages' inputs."""
    named = named_inputs(scorer.model, descriptions(scorer.model_input), Profile())
    things, copies = _things(scorer, named), COPIES * (1 if scorer.model.reads_neighbours else _CHEAPER)
    nodes = sample_rows(valid, scorer.model_input.graph.labels, len(things), seed, copies)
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

    tried = [thing for thing in things if thing.adjacencies or thing.place is not None]
    changes = [_Thing("relation", ""), *tried]  # the first changes nothing
    rewired = [changes[0], *(thing for thing in tried if thing.adjacencies)]
    left = [
        vstack(adjacency, "csr") for adjacency in zip(*(_without(adjacencies, thing) for thing in rewired), strict=True)
    ]
    views, margins, step = around.views(left, np.tile(nodes, len(rewired))), [], max(1, _CELLS // own.size)
    for start in range(0, len(changes), step):
        batch = changes[start : start + step]
        inputs = [own if thing.place is None else swapped(own, named.places == thing.place) for thing in batch]
        firsts = np.array([rewired.index(thing) if thing.adjacencies else 0 for thing in batch]) * len(nodes)
        margins.append(
            around.margins(views, np.add.outer(firsts, np.arange(len(nodes))).ravel(), np.concatenate(inputs))
        )
    before, *after = np.concatenate(margins).reshape(len(changes), -1)
    moved = {thing: float(np.abs(changed - before).mean()) for thing, changed in zip(tried, after, strict=True)}
    # A derived input that moves nothing may be one that the model is about to drop.
    listed = [thing for thing in things if moved.get(thing) or thing.kind == "feature" or thing.adjacencies]
    return shares({(thing.kind, thing.name, thing.code): moved.get(thing, 0.0) for thing in listed})


def _things(scorer: Scorer, named: NamedInputs) -> list[_Thing]:
    """List the user's columns in their order, the links and relations, and the inputs that the cascade derives."""
    model, spec = scorer.model, scorer.model.spec
    read = {place: named.inputs[place] for place in np.unique(named.places[named.places >= 0]).tolist()}
    places = {one.key: place for place, one in read.items() if one.own}
    columns = scorer.model_input.graph.features.column_names
    things = [_Thing("feature", name, _code(name), places.get(name)) for name in columns]
    if model.reads_neighbours:
        edge_sets = spec.edge_sets
        kinds = {kind: at for at, kind in enumerate(spec.sets) if at >= edge_sets + len(spec.links)}
        for at, (name, kind) in enumerate(spec.links.items(), edge_sets):
            wholes = _both(kinds[kind]) if kind in kinds else ()
            things.append(_Thing("link", name, Description.of(name, "neighbours").code, None, _both(at), wholes))
        for at, name in enumerate((spec.types or [""]) if spec.edges else [], 1 if edge_sets > 1 else 0):
            title, wholes = f"{name} edges".strip(), _both(0) if at else ()
            ways = {title: slice(2)} if model.undirected else {f"{title} out": slice(1), f"{title} in": slice(1, 2)}
            things += [_Thing("relation", way, _code(way), None, _both(at)[to], wholes[to]) for way, to in ways.items()]
    derived = {place: one.about for place, one in read.items() if not one.own}
    return things + [
        _Thing("link" if one.links else "summary", one.name, one.family, at) for at, one in derived.items()
    ]


def _code(name: str) -> str:
    return Description.of("", name).code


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
