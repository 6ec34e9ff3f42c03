"""The arcs that links make, at a cost that is linear in the rows, and the columns of links without time.

Between rows that have no time, each shared value becomes a node. A timed row has arcs from the last few earlier ones.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from dist_cs.features.descriptions import Derived
from dist_cs.gnn.network import Array
from dist_cs.read.edge_sets import to_arcs
from dist_cs.read.links import Link, holder_counts, recent_holders


def entity_arcs(links: Sequence[Link], rows: int) -> tuple[int, dict[str, csr_array]]:
    """Return the number of nodes, rows first, and for each link the undirected arcs between rows and values.

    A value that only one row holds connects nothing, and gets no node.
    """
    nodes = rows
    entities: dict[str, Array] = {}
    for kind in dict.fromkeys(link.kind for link in links):
        shared = holder_counts(links, kind) > 1
        node_of = np.append(np.where(shared, nodes + np.cumsum(shared) - 1, -1), -1)
        entities |= {link.name: node_of[link.codes] for link in links if link.kind == kind}
        nodes += int(np.count_nonzero(shared))
    arcs = {}
    for link in links:
        linked = np.flatnonzero(entities[link.name] >= 0)
        arcs[link.name] = to_arcs(nodes, linked, entities[link.name][linked], None, undirected=True)
    return nodes, arcs


def recent_arcs(links: Sequence[Link], times: Array, order: Array) -> dict[str, csr_array]:
    """Return, for each link, arcs into each row from the last few earlier rows that held its value in any role.

    `order` lists the rows by time, and so settles which of those of one time count as the later.
    """
    arcs = {}
    for kind in dict.fromkeys(link.kind for link in links):
        alike = [link for link in links if link.kind == kind]
        codes = np.column_stack([link.codes[order] for link in alike])
        turn, role = np.nonzero(codes >= 0)
        rows = order[turn].astype(np.int32)
        earlier, later = recent_holders(codes[turn, role], rows, times[rows])
        for place, link in enumerate(alike):
            own = role[later] == place
            arcs[link.name] = to_arcs(len(order), earlier[own], rows[later[own]], None, undirected=False)
    return {link.name: arcs[link.name] for link in links}


def link_columns(links: Sequence[Link]) -> Iterator[Derived]:
    """Yield how many rows share each row's values and pairs of values, and how many counterparts each value has."""
    for link in links:
        for role in links:
            if role.kind == link.kind:
                title = link.name if role is link else f"{link.name} as {role.name}"
                yield _counted(title, "rows", _sharing(role.codes, link.codes), link)
    for one, other in combinations(links, 2):
        both = f"{one.name} and {other.name}"
        pairs, turned = _pair_codes(one.codes, other.codes, turned=one.kind == other.kind)
        yield _counted(both, "rows", _sharing(pairs, pairs), one, other)
        if turned is not None:
            yield _counted(both, "the other way, rows", _sharing(pairs, turned), one, other)
        codes, first = np.unique(pairs, return_index=True)
        first = first[codes >= 0]
        for link, counterpart in ((one, other), (other, one)):
            yield _counted(link.name, f"different {counterpart.name}", _sharing(link.codes[first], link.codes), link)


def _counted(title: str, what: str, counts: Array, *links: Link) -> Derived:
    names = tuple(link.name for link in links)
    return Derived.of(title, what, counts, subject=" and ".join(names), links=names, unit="count")


def _pair_codes(one: Array, other: Array, *, turned: bool) -> tuple[Array, Array | None]:
    """Number the pairs of two links' values, with -1 where either is blank.

    With `turned`, the second array numbers each pair the other way round, among the same numbers.
    """
    size = int(max(one.max(initial=0), other.max(initial=0))) + 1
    ways = [(one, other), (other, one)] if turned else [(one, other)]
    keys = np.concatenate([first.astype(np.int64) * size + second for first, second in ways])
    codes = pa.array(keys).dictionary_encode().indices.to_numpy().reshape(len(ways), -1)
    codes = np.where((one < 0) | (other < 0), -1, codes)
    return codes[0], codes[1] if turned else None


def _sharing(held: Array, asked: Array) -> Array:
    """Return how often each of the asked codes is held, and 0 for a blank."""
    counts = np.bincount(held[held >= 0], minlength=int(asked.max(initial=0)) + 1)
    return np.append(counts, 0)[asked].astype(np.float32)
