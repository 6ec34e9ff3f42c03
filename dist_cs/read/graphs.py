"""The files of a graph, read together: its nodes, its edges, its links and its times."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from dist_cs.errors import InputError
from dist_cs.read.edge_files import ADD_THE_NODES, EdgeFiles, beside_timed_rows
from dist_cs.read.implied import without_node_file
from dist_cs.read.memory_check import check_memory
from dist_cs.read.nodes import NodeReader
from dist_cs.read.options import Source, flag
from dist_cs.read.relating import read_database


def graph_fields(reader: NodeReader, nodes: Source | None, edges: Source | None) -> dict[str, Any]:
    """Return the arguments of a Graph, and the `roles` of its nodes if its edges are not kept one by one."""
    check_memory(nodes, edges)
    if edges is None:
        return _linked_rows(reader, nodes)
    if nodes is None:
        raw, files = without_node_file(reader, edges)
        reader.check_formats(raw)
        reader.checks_ids = False
        fields = reader.fields(raw, needs_ids=True)
    else:
        raw = reader.open(nodes, "the node table")
        fields = reader.fields(raw, needs_ids=True)
        files = EdgeFiles.read(edges, reader.schema, fields["ids"], reader.saved_encoding)
    if reader.timed is not None:
        time = reader.schema.time or ""
        if files.have(time):
            raise InputError(
                f'Both {raw.name} and {files.name} have a column "{time}", so --time could mean either. Rename the '
                "one of the nodes, which then is a feature."
            )
        raise beside_timed_rows(time, raw.name)
    remedy = ADD_THE_NODES
    if not fields["features"].num_columns:
        remedy += " If that file only holds labels, give it as --labels and leave out the node file."
    arcs, sets, reader.timed, roles = files.edges(fields["ids"], raw.name, remedy, reader.read_options.as_of)
    if reader.like is None:
        reader.schema = reader.schema.updated(weight_decimal=files.decimal)
    edges_timed, database = reader.timed is not None, read_database(reader, fields["ids"])
    if reader.timed is not None and not edges_timed and (reader.schema.horizon or reader.read_options.as_of):
        raise InputError(
            "The related tables are timed, but the edges are not, so an earlier moment would see later edges. Name "
            "the edges' times with --time, or give them as one more table, with links of the kind rows."
        )
    timing = reader.timing(fields["labels"])
    warnings = [*reader.warnings, *dict.fromkeys(files.warnings)]
    if not arcs.nnz:
        warnings.append(f"No edges were read from {files.name}, so the scores rest on the features alone.")
    return {
        **fields,
        **timing,
        "arcs": arcs,
        "undirected": reader.schema.undirected,
        "counted": not files.weighted,
        "edge_sets": sets,
        "roles": roles,
        "database": database,
        "links": reader.links,
        "warnings": tuple(warnings),
    }


def _linked_rows(reader: NodeReader, nodes: Source | None) -> dict[str, Any]:
    if nodes is None or not (reader.schema.connects_rows or reader.read_options.tables):
        raise InputError("A graph needs edges, or rows with --link to connect them. For plain rows, use Table.read.")
    for name in ("edge_type", "edge_features"):
        if getattr(reader.schema, name):
            raise InputError(f"{flag(name)} is about the edges, but there are none. Give them with --edges.")
    fields = reader.fields(reader.open(nodes, "the table"))
    database = read_database(reader, fields["ids"])
    return {
        **fields,
        **reader.timing(fields["labels"]),
        "arcs": sparse.csr_array((len(fields["ids"]),) * 2, dtype=np.float32),
        "counted": True,
        "roles": None,
        "database": database,
        "links": reader.links,
        "warnings": tuple(reader.warnings),
    }
