"""The tasks that read the parts of the edge files, find their ends among the nodes, and partition them by node."""

from collections.abc import Sequence
from typing import Any, NoReturn, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.engine.spill import batch, gather, whole
from dist_cs.errors import InputError
from dist_cs.read import limits
from dist_cs.read.agreement import holds
from dist_cs.read.columns import holds_words, is_text
from dist_cs.read.edge_files import ADD_THE_NODES, EdgeFiles, too_many_types
from dist_cs.read.edge_sets import EdgeSet
from dist_cs.read.formats.parts import Part
from dist_cs.read.ids import check_distinct, distinct_ids
from dist_cs.read.options import Schema
from dist_cs.read.zoning import Style
from dist_cs.shards.folder import COLUMN, NODE, OTHER, TIME, TYPE, WEIGHT, EdgeFacts, TimeFacts
from dist_cs.shards.links import partition_ends
from dist_cs.shards.nodes import LINE, NodePart, nodes_in_bucket, numbered_outline
from dist_cs.shards.plan import Plan, keys_of

Ints = NDArray[np.integer]


class EdgePart(TypedDict):
    """What a task says of the part that it has read."""

    name: str
    edges: int
    weighted: bool
    types: list[str]
    only_later: list[str]  # those of them that have no edge before --as-of
    text: dict[str, bool | None]  # whether each edge column holds words, or None if it holds nothing
    dated: bool | None
    span: list[float]  # its first and last time
    outline: list[Any]  # of its times, as `numbered_outline` gives it
    styles: dict[str, Style]  # of its columns of dates
    found: dict[str, Any]  # what it showed for the schema
    warnings: list[str]


class Partitioned(TypedDict):
    edges: int
    skipped: int  # for naming an absent node
    unmatched: list[str]  # a few such ids


def read_part(plan: Plan, item: tuple[int, str, Part]) -> EdgePart:
    """Read one part of an edge file. Spill its ids by bucket, and its edges as pairs of indexes into those ids."""
    index, kind, part = item
    files = _files(plan, kind, part)
    name, ids = files.name, _distinct_ids(files)
    buckets = plan.put_queries(index, ids)
    sets, clock = (
        files.sets(ids.take(np.argsort(buckets, kind="stable")), "", "", plan.as_of) if len(ids) else ([], None)
    )
    found: EdgePart = {
        "name": name,
        "edges": sum(map(len, sets)),
        "weighted": files.weighted,
        "types": [edges.name for edges in sets],
        "only_later": [],
        "text": {},
        "dated": None if clock is None else clock.dated,
        "span": [],
        "outline": numbered_outline(files.outlines[0], files.lists[0].raw) if files.outlines else [],
        "styles": {column: style for _, styles in files.styles for column, style in styles.items()},
        "found": {"weight_decimal": files.decimal, **(clock.found if clock else {})},
        "warnings": files.warnings,
    }
    if clock is not None and plan.as_of is not None:
        moment = clock.moment(plan.as_of, "--as-of", plan.schema)
        found["only_later"] = [one.name for one in sets if one.times is not None and not (one.times < moment).any()]
    if found["edges"]:
        edges = EdgeSet.merged(sets)
        columns: dict[str, Any] = {NODE: edges.source, OTHER: edges.target, WEIGHT: edges.weights}
        columns[TYPE] = np.repeat(np.arange(len(sets), dtype=np.int8), list(map(len, sets)))
        if edges.times is not None:
            columns[TIME], found["span"] = edges.times, [float(edges.times.min()), float(edges.times.max())]
        for column, values in zip(edges.columns.column_names, edges.columns.columns, strict=True):
            columns[COLUMN + column] = values
            found["text"][column] = holds_words(values)
        plan.spill.put(f"edges/{index}", [whole(pa.table(columns))])
    return found


def join_bucket(shared: tuple[Plan, Sequence[NodePart], int], bucket: int) -> None:
    """Answer each edge part with the number of each of its ids in this bucket, or -1. A node's number is its row."""
    plan, parts, queries = shared
    nodes = nodes_in_bucket(plan, parts, bucket)
    keys, numbers = nodes["key"].combine_chunks(), nodes["number"].to_numpy()

    def at(place: int) -> str:
        return f"{parts[nodes['part'][place].as_py()]['name']} row {nodes[LINE][place]}"

    check_distinct(keys, at, at, whole=plan.buckets == 1)
    if not queries:
        return
    asked = [plan.spill.get(f"queries/{index}", bucket)["key"] for index in range(queries)]
    found = pc.index_in(pa.chunked_array(asked), keys).fill_null(len(keys)).to_numpy()
    answers = np.split(np.append(numbers, -1).astype(np.int32)[found], np.cumsum(list(map(len, asked)))[:-1])
    plan.spill.put(f"answers/{bucket}", [batch(number=some) for some in answers])


def partition_edges(
    shared: tuple[Plan, EdgeFacts, TimeFacts | None, dict[str, bool], Ints, str], item: tuple[int, str, Part, list[str]]
) -> Partitioned:
    """Send each edge to the shards of both its ends."""
    (plan, facts, time, text, bounds, home), (index, kind, part, types) = shared, item
    numbers = _answers(plan, index)
    edges, skipped, unmatched = pa.Table.from_batches([plan.spill.get(f"edges/{index}")]), 0, []
    if (numbers < 0).any():
        if plan.schema.unknown_ids != "skip":
            refuse_unknown(plan, index, kind, part, home)
        stays = (numbers[edges[NODE].to_numpy()] >= 0) & (numbers[edges[OTHER].to_numpy()] >= 0)
        edges, skipped = edges.filter(stays), int(np.count_nonzero(~stays))
        unmatched = _asked(plan, index).filter(numbers < 0)[:3].to_pylist()
    if time is not None and time.as_of is not None:
        edges = edges.filter(pc.less(edges[TIME], time.as_of))
    shared_columns = {WEIGHT: edges[WEIGHT]} if facts.weighted else {}
    if facts.types:
        places = np.array([facts.types.index(name) if name in facts.types else -1 for name in types], np.int8)
        shared_columns[TYPE] = places[edges[TYPE].to_numpy()]
    if time is not None:
        shared_columns[TIME] = edges[TIME]
    for name in facts.columns:
        shared_columns[COLUMN + name] = edges[COLUMN + name].cast(pa.string() if text[name] else pa.float64())
    source, target = numbers[edges[NODE].to_numpy()], numbers[edges[OTHER].to_numpy()]
    partition_ends(plan, f"ends/{index}", source, target, pa.table(shared_columns), bounds)
    return {"edges": len(edges), "skipped": skipped, "unmatched": unmatched}


def edge_facts(parts: Sequence[EdgePart], schema: Schema) -> EdgeFacts:
    """Settle what the parts say of the edges, and refuse them where they disagree. The counts come later."""
    parts = [part for part in parts if part["edges"]]
    types = sorted({name for part in parts for name in part["types"] if name not in part["only_later"]} - {""})
    if len(types) > limits.EDGE_TYPES:
        raise too_many_types(parts[0]["name"], types)
    for name in parts[0]["text"]:
        if holds("words", name, [(part["name"], part["text"][name]) for part in parts]) is None:
            raise InputError(f'No edge has a value in column "{name}". Check --edge-features.')
    weighted = any(part["weighted"] for part in parts)
    if schema.weight is not None and not weighted:
        raise InputError(f'{parts[0]["name"]} has no column "{schema.weight}". Check --weight.')
    return EdgeFacts(weighted=weighted, types=types, columns=list(parts[0]["text"]))


def _files(plan: Plan, kind: str, part: Part) -> EdgeFiles:
    return EdgeFiles.read({kind: part}, plan.schema, None, saved_encoding=False, in_parts=True)


def _distinct_ids(files: EdgeFiles) -> pa.Array:
    named = files.named_ids()
    kind = pa.string() if any(map(is_text, named)) else pa.int64()
    return distinct_ids(files.name, named, kind)


def _asked(plan: Plan, index: int) -> pa.Array:
    return pa.concat_arrays([plan.spill.get(f"queries/{index}", bucket)["key"] for bucket in range(plan.buckets)])


def _answers(plan: Plan, index: int) -> Ints:
    answers = gather(plan.spill, (f"answers/{bucket}" for bucket in range(plan.buckets)), index)
    return np.asarray(answers["number"].to_numpy())


def refuse_unknown(plan: Plan, index: int, kind: str, part: Part, home: str) -> NoReturn:
    """Read the part again against the ids that were found, so that the message is that of a graph in memory."""
    known = _asked(plan, index).filter(_answers(plan, index) >= 0)
    if not len(known):  # the message shows what known ids look like
        known = keys_of(plan.spill.get("names/0")["id"][:2])
    _files(plan, kind, part).sets(known, home, ADD_THE_NODES)
    raise InputError(f"{part.file} changed while it was being read. Prepare the graph again, with --overwrite.")
