"""The tasks that bring nodes, edges and link edges to their blocks, and write the blocks' files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.engine.spill import FolderSpillStore, gather, partition_by, whole
from dist_cs.shards.cutting import Cut
from dist_cs.shards.folder import (
    ARC_COUNTS,
    EDGES,
    FEATURE,
    INCOMING,
    LABEL,
    LABELS,
    LINK_EDGES,
    NODE,
    OTHER,
    ROLES,
    SPLIT,
    SPLITS,
    TYPE,
    VALUE,
    WEIGHT,
    prefixed,
    write_table,
)
from dist_cs.shards.nodes import NodePart, feature_types, first_lines
from dist_cs.shards.plan import Phases, Plan
from dist_cs.store.location import Location, writing

Array = NDArray[Any]

_CELLS = 2**24  # of features, for each task that writes blocks


@dataclass(frozen=True)
class BlockAssignment:
    """Where every node goes."""

    spill: FolderSpillStore
    starts: Array
    runs: Array
    """The first block of each task that writes blocks, then the block count."""

    @classmethod
    def in_runs(cls, spill: FolderSpillStore, starts: Array, runs: int) -> Self:
        return cls(spill, starts, np.arange(runs + 1) * (len(starts) - 1) // runs)

    def partition_by(self, name: str, rows: pa.Table) -> None:
        """Spill rows to the task that writes the block of their `node`."""
        runs = self.starts[self.runs].searchsorted(rows[NODE].to_numpy(), "right") - 1
        self.spill.put(name, partition_by(whole(rows), runs, len(self.runs) - 1))

    def by_block(self, files: Sequence[str], run: int) -> Iterator[pa.Table]:
        """Yield what these files hold for each block of a run, by node, which is counted within the block.

        The sort is stable, so a node's edges keep the order of the input, and their columns add up as in memory.
        """
        rows = gather(self.spill, files, run)
        keys = rows[NODE].to_numpy().astype(np.int64) << 32
        if OTHER in rows.column_names:
            keys |= rows[INCOMING].to_numpy().astype(np.int64) << 31
            if TYPE in rows.column_names:
                keys |= rows[TYPE].to_numpy()
            elif {NODE, OTHER, INCOMING, WEIGHT}.issuperset(rows.column_names):  # these load and compress better so
                keys |= rows[OTHER].to_numpy()
        order = np.argsort(keys, kind="stable")
        starts = self.starts[self.runs[run] : self.runs[run + 1] + 1]
        rows, cuts = rows.take(order), keys[order].searchsorted(starts << 32)
        del keys, order
        for low, first, last in zip(starts.tolist(), cuts, cuts[1:], strict=False):
            own = rows.slice(first, last - first)
            yield own.set_column(own.column_names.index(NODE), NODE, [own[NODE].to_numpy() - np.int32(low)])


def write_graph(
    phases: Phases,
    plan: Plan,
    target: Location,
    parts: Sequence[NodePart],
    ends: Mapping[str, Sequence[str]],
    first_values: Sequence[int],
    shards: int,
    cut: Cut,
) -> dict[str, str]:
    """Write every block's files, and return their checksums. `ends` names the spilled edges and link edges."""
    starts, positions, types = cut["starts"], cut["positions"], feature_types(parts)
    runs = min(len(starts) - 1, shards + len(positions) * len(types) // _CELLS)
    assignment = BlockAssignment.in_runs(plan.spill, starts, runs)
    id_type = pa.string() if any(part["text_ids"] for part in parts) else pa.int64()
    firsts = np.cumsum([0, *(part["rows"] for part in parts)]).tolist()
    filled = [
        (index, firsts[index], line if part["numbered"] else 0)
        for index, (part, line) in enumerate(zip(parts, first_lines(parts), strict=True))
        if part["rows"]
    ]
    moved = {"rows": list(phases.tasks(_move_rows, (assignment, positions, id_type, types), filled))}
    moved["shared"] = list(phases.tasks(_move_values, (assignment, positions), list(enumerate(first_values))))
    for kind, files in ends.items():
        moved[kind] = list(
            phases.tasks(_move_ends, (assignment, positions, kind, files), range(shards if files else 0))
        )
    with writing(target):
        target.make_folder()
    written = phases.tasks(_write_run, (assignment, target, moved, plan.schema.undirected), range(runs))
    return {name: checksum for checksums in written for name, checksum in checksums.items()}


def _move_rows(
    shared: tuple[BlockAssignment, Array, pa.DataType, dict[str, pa.DataType]], item: tuple[int, int, int]
) -> str:
    (assignment, positions, id_type, types), (index, first, first_number) = shared, item
    names = assignment.spill.get(f"names/{index}")
    rows = np.arange(first, first + len(names))
    columns = {NODE: positions[rows], **dict(zip(names.schema.names, names.columns, strict=True)), "row": rows}
    columns["id"] = pc.add(names["id"], first_number) if first_number else names["id"].cast(id_type)
    if types:
        features = assignment.spill.get(f"features/{index}")
        columns |= {FEATURE + name: features[name].cast(kind, safe=False) for name, kind in types.items()}
    assignment.partition_by(name := f"moved-rows/{index}", pa.table(columns))
    return name


def _move_values(shared: tuple[BlockAssignment, Array], item: tuple[int, int]) -> str:
    (assignment, positions), (bucket, first) = shared, item
    text = assignment.spill.get(f"shared/{bucket}")["text"]
    assignment.partition_by(
        name := f"moved-shared/{bucket}", pa.table({NODE: positions[first : first + len(text)], "text": text})
    )
    return name


def _move_ends(shared: tuple[BlockAssignment, Array, str, Sequence[str]], shard: int) -> str:
    assignment, positions, kind, files = shared
    ends = gather(assignment.spill, files, shard)
    for end in (NODE, OTHER):
        ends = ends.set_column(ends.column_names.index(end), end, [positions[ends[end].to_numpy()]])
    assignment.partition_by(name := f"moved-{kind}/{shard}", ends)
    return name


def _write_run(shared: tuple[BlockAssignment, Location, Mapping[str, Sequence[str]], bool], run: int) -> dict[str, str]:
    assignment, folder, moved, undirected = shared
    sources = {kind: assignment.by_block(files, run) for kind, files in moved.items() if files}
    checksums: dict[str, str] = {}
    for block in range(*assignment.runs[run : run + 2]):
        own = {kind: next(source) for kind, source in sources.items()}
        for kind, table in _files(own, int(assignment.starts[block]), undirected).items():
            if table.num_columns:
                checksums |= write_table(folder, f"{block}.{kind}", table)
    return checksums


def _files(own: dict[str, pa.Table], low: int, undirected: bool) -> dict[str, pa.Table]:
    """Return the tables of one block, whose first position is `low`."""
    rows = own.pop("rows")
    features, values = prefixed(rows, FEATURE), prefixed(rows, VALUE)
    ids = rows.select([name for name in rows.column_names if name != NODE and "/" not in name])
    for name, counts in row_degrees(own.get(EDGES), values, low, len(rows), undirected).items():
        ids = ids.append_column(name, [counts])
    if EDGES in own:
        ids = ids.append_column(ROLES, [_roles(own[EDGES], len(rows))])
    if LINK_EDGES in own:
        link_edges, shared = own[LINK_EDGES], own["shared"]
        # Link edges of one pair may come from several buckets, whose number must leave no trace.
        own[LINK_EDGES] = link_edges.sort_by([(name, "ascending") for name in (NODE, TYPE, INCOMING, OTHER)])
        holders = np.bincount(link_edges[NODE].to_numpy(), minlength=len(rows) + len(shared))[len(rows) :]
        own["shared"] = pa.table({"text": shared["text"], "degree": holders})
    annotations = {LABELS: prefixed(rows, LABEL), SPLITS: prefixed(rows, SPLIT)}
    return {"ids": ids, "features": features, "values": values, **annotations, **own}


def _roles(ends: pa.Table, rows: int) -> Array:
    bits = ends[INCOMING].to_numpy() + 2 * (ends[TYPE].to_numpy() if TYPE in ends.column_names else 0)
    roles = np.zeros(rows, np.int64)
    np.bitwise_or.at(roles, ends[NODE].to_numpy(), np.int64(1) << bits.astype(np.int64))
    return roles


def row_degrees(ends: pa.Table | None, values: pa.Table, low: int, rows: int, undirected: bool) -> dict[str, Array]:
    """Return the counts that a block's file of ids holds, given its edges and its rows' values of the links."""
    degrees = _degrees(ends, low, rows, undirected)
    for column in values.columns:
        degrees["degree"] += column.is_valid().to_numpy()
    return degrees


def _degrees(ends: pa.Table | None, low: int, rows: int, undirected: bool) -> dict[str, Array]:
    """Count each row's different arcs out and in, and then all of them by type and less its loops."""
    if ends is None:
        return {name: np.zeros(rows, np.int32) for name in (*ARC_COUNTS, "degree")}
    node, other = ends[NODE].to_numpy().astype(np.int64), ends[OTHER].to_numpy()
    way = np.zeros(len(ends), np.int64) if undirected else ends[INCOMING].to_numpy().astype(np.int64)
    typed = way + 2 * ends[TYPE].to_numpy() if TYPE in ends.column_names else way

    def count(chosen: NDArray[np.bool_], kinds: Array) -> Array:
        keys = np.sort((node << 37 | kinds << 31 | other)[chosen])
        return np.bincount(keys[np.diff(keys, prepend=-1) > 0] >> 37, minlength=rows).astype(np.int32)

    counts = count(way == 0, way), count(way == (0 if undirected else 1), way)
    return {**dict(zip(ARC_COUNTS, counts, strict=True)), "degree": count(other != node + low, typed)}
