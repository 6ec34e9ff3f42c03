"""The tasks that bring the rows which hold a value together, and link them to it and to each other.

As in memory, a value that several rows hold becomes a node. These are numbered after the rows.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.engine.spill import batch, gather, partition_by, whole
from dist_cs.read.links import Link, LinkFacts, recent_holders
from dist_cs.shards.folder import INCOMING, NODE, OTHER, TIME, TYPE, VALUE, prefixed
from dist_cs.shards.plan import Plan, by_hash

Array = NDArray[Any]


class ValueBucket(TypedDict):
    """What a task says of the values in its bucket."""

    shared: int
    link_edges: int
    links: list[dict[str, Any]]  # the facts of each link, as far as this bucket shows them


def values_of(link: Link) -> pa.Array:
    return link.values.cast(pa.large_string()).take(pa.array(link.codes, mask=link.codes < 0))


def put_holders(plan: Plan, index: int, names: pa.Table) -> None:
    """Partition a part's rows by each value that they hold."""
    tables = []
    for link, keys in enumerate(prefixed(names, VALUE).columns):
        columns = {"key": keys, "row": np.arange(len(keys), dtype=np.int32), TYPE: np.full(len(keys), link, np.int8)}
        if TIME in names.column_names:
            columns[TIME] = names[TIME]
        tables.append(pa.table(columns).filter(keys.is_valid()))
    rows = whole(pa.concat_tables(tables))
    plan.spill.put(f"holders/{index}", partition_by(rows, plan.bucket_of(rows["key"]), plan.buckets))


def link_bucket(shared: tuple[Plan, Mapping[str, str], Mapping[int, int]], bucket: int) -> ValueBucket:
    """Spill a bucket's shared values and its link edges. The last of `shared` has the first row of each part."""
    plan, links, firsts = shared
    pieces = [plan.spill.get(f"holders/{index}", bucket) for index in firsts]
    holders = pa.Table.from_batches(pieces)
    row = holders["row"].to_numpy() + np.repeat(list(firsts.values()), list(map(len, pieces))).astype(np.int32)
    link, kinds = holders[TYPE].to_numpy(), list(links.values())

    keys = by_hash(holders["key"])
    codes = pc.index_in(holders["key"], keys).to_numpy().astype(np.int64) * len(kinds)
    codes += np.array([kinds.index(kind) for kind in kinds])[link]
    codes, value, counts = np.unique(codes, return_inverse=True, return_counts=True)
    is_shared, texts = counts > 1, keys.take(codes // len(kinds))
    facts = [
        vars(LinkFacts.of(*named, value[link == place], counts, texts)) for place, named in enumerate(links.items())
    ]

    linked = is_shared[value]
    row, link, node = row[linked], link[linked], (np.cumsum(is_shared, dtype=np.int32) - 1)[value[linked]]
    link_edges = {NODE: row, OTHER: node, TYPE: link}
    if TIME in holders.column_names:
        times = link_edges[TIME] = holders[TIME].to_numpy()[linked]
        order = np.lexsort((row, times))
        earlier, later = recent_holders(node[order], row[order], times[order])
        later = order[later]
        recent = {NODE: earlier, OTHER: row[later], TYPE: link[later] + np.int8(len(links)), TIME: times[later]}
        link_edges = {name: np.append(link_edges[name], recent[name]) for name in link_edges}
    plan.spill.put(f"shared/{bucket}", [batch(text=texts.filter(is_shared))])
    plan.spill.put(f"ties/{bucket}", [batch(**link_edges)])
    return {"shared": int(is_shared.sum()), "link_edges": len(link_edges[NODE]), "links": facts}


def partition_link_edges(shared: tuple[Plan, int, Array, Array], bucket: int) -> None:
    """Send each link edge to the shards of both its ends. `firsts` has the number of each bucket's first value."""
    plan, links, firsts, bounds = shared
    link_edges = gather(plan.spill, [f"ties/{bucket}"], 0)
    source, target = link_edges[NODE].to_numpy(), link_edges[OTHER].to_numpy()
    target = np.where(link_edges[TYPE].to_numpy() < links, target + np.int32(firsts[bucket]), target)
    partition_ends(plan, f"tie-ends/{bucket}", source, target, link_edges.drop_columns([NODE, OTHER]), bounds)


def partition_ends(plan: Plan, name: str, source: Array, target: Array, columns: pa.Table, bounds: Array) -> None:
    """Spill each arc twice, by the shard of its source and by that of its target, with its own columns."""
    own = dict(zip(columns.column_names, columns.columns, strict=True))
    ends = (
        pa.table({NODE: node, OTHER: other, INCOMING: np.full(len(node), incoming), **own})
        for node, other, incoming in ((source, target, False), (target, source, True))
    )
    rows = whole(pa.concat_tables(ends))
    plan.spill.put(name, partition_by(rows, bounds.searchsorted(rows[NODE].to_numpy(), "right") - 1, len(bounds) - 1))


def link_facts(buckets: Sequence[ValueBucket]) -> list[LinkFacts]:
    facts = []
    for parts in zip(*(bucket["links"] for bucket in buckets), strict=True):
        given, values, shared = (sum(part[name] for part in parts) for name in ("given", "values", "shared"))
        example = next((part["example"] for part in parts if part["given"]), None)
        facts.append(LinkFacts(parts[0]["name"], parts[0]["kind"], given, values, bool(shared), example))
    return facts
