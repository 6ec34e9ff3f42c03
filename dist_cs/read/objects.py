"""Matrices, tensors and NetworkX graphs into the tables that the readers take. None of their libraries is imported."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from dist_cs.errors import InputError, warn
from dist_cs.read import limits
from dist_cs.read.formats import as_column, read_raw
from dist_cs.read.indexes import is_pandas, is_series, order_warnings, unlike_keys
from dist_cs.read.names import match
from dist_cs.read.options import Schema
from dist_cs.read.raw_table import Expected

Columns = dict[str, Any]


def from_scipy(adjacency: Any) -> tuple[int, Columns]:
    shape = getattr(adjacency, "shape", None)
    if shape is None or len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"The adjacency matrix has the shape {shape}. Give a square one, with a row for each node.")
    limits.check_rows("The adjacency matrix", shape[0])
    arcs = sparse.coo_array(adjacency)
    return shape[0], {"source": arcs.row, "target": arcs.col, "weight": arcs.data}


def from_edge_index(edge_index: Any, weights: Any) -> Columns:
    index = _array(edge_index)
    if index.ndim != 2 or len(index) != 2 or (index.size and index.dtype.kind not in "iu"):
        raise InputError(
            f"edge_index has the shape {index.shape} and the type {index.dtype}. Give two rows of integers: the "
            "sources, then the targets."
        )
    edges = {"source": index[0].astype(np.int64, copy=False), "target": index[1].astype(np.int64, copy=False)}
    return edges if weights is None else edges | {"weight": _array(weights).ravel()}


def from_networkx(graph: Any, schema: Schema) -> tuple[Columns, Columns, str]:
    """Return the nodes, the edges and the id column's name. As in NetworkX, an edge with no weight has weight 1."""
    if not hasattr(graph, "is_directed"):
        raise InputError(f"A {type(graph).__name__} is not a NetworkX graph. For tables and files, use Graph.read.")
    names = dict.fromkeys(name for _, values in graph.nodes(data=True) for name in values)
    nodes = {str(name): [values.get(name) for _, values in graph.nodes(data=True)] for name in names}
    id = schema.id or "id"
    while match(id, nodes):
        id = f"node_{id}"
    whole = all(isinstance(node, int | np.integer) for node in graph)
    nodes[id] = ids = as_column([node if whole else str(node) for node in graph])
    position = {node: place for place, node in enumerate(graph)}
    weight = schema.weight or "weight"
    links = list(graph.edges(data=weight))
    if schema.weight is not None and links and all(link[2] is None for link in links):
        raise InputError(f'No edge has the attribute "{weight}". Check weight=.')
    edges = {
        name: ids.take(pa.array([position[link[end]] for link in links], pa.int64()))
        for end, name in enumerate((schema.source or "source", schema.target or "target"))
    }
    return nodes, edges | {weight: [1.0 if link[2] is None else link[2] for link in links]}, id


def by_id(labels: Any, count: int | None, edges: Columns, features: Any, ids: Any) -> bool:
    """Say whether the labels are a pandas Series of only some nodes. One with a default index is merely too short."""
    if not is_series(labels) or np.array_equal(labels.index, np.arange(len(labels))):
        return False
    sizes = [count or 0, *(int(edges[end].max(initial=-1)) + 1 for end in ("source", "target"))]
    sizes += [getattr(features, "shape", [0])[0], 0 if ids is None else len(ids)]
    return len(labels) < max(sizes)


def tables(
    count: int | None, edges: Columns, features: Any, labels: Any, ids: Any, schema: Schema
) -> tuple[Columns, Columns, str | None, bool]:
    """Return the nodes, the edges, the name of the label column, and whether the ids are mere positions."""
    nodes = feature_columns(features)
    label = schema.label
    if labels is not None:
        label = label or "label"
        nodes[match(label, nodes) or label] = _vector(labels)
    id = match(schema.id or "id", nodes) or schema.id or "id"
    if ids is not None:
        nodes[id] = _vector(ids)
    ends = edges["source"], edges["target"]
    last = max((int(end.max()) for end in ends if len(end)), default=-1)
    sizes = {len(column) for column in nodes.values()} | ({count} if count is not None else set())
    if len(sizes) > 1:
        raise InputError(f"The graph, features, labels and ids need one row for each node, but have {sorted(sizes)}.")
    count = sizes.pop() if sizes else last + 1
    limits.check_rows("The graph", count)
    first = min((int(end.min()) for end in ends if len(end)), default=0)
    if first < 0 or last >= count:
        raise InputError(f"An edge names node {first if first < 0 else last}, but the nodes are 0 to {count - 1}.")
    numbered = id not in nodes
    nodes.setdefault(id, pa.array(np.arange(count)))
    for message in _order_warnings(features, labels, ids, nodes[id]):
        warn(message)
    named = {schema.source or "source": nodes[id].take(ends[0]), schema.target or "target": nodes[id].take(ends[1])}
    if "weight" in edges:
        named[schema.weight or "weight"] = edges["weight"]
    return nodes, named, label, numbered


def feature_columns(features: Any) -> Columns:
    """Return a data frame's own columns, or those of a matrix as f0, f1 and so on."""
    if features is None:
        return {}
    if hasattr(features, "__arrow_c_stream__") or isinstance(features, dict):
        raw = read_raw(features, "the feature table", Expected())
        return {name: column for name, column in raw.columns.items() if name not in raw.unnamed}
    matrix = sparse.csc_array(features) if sparse.issparse(features) else _array(features)
    if matrix.ndim != 2:
        raise InputError(f"The features have the shape {matrix.shape}. Give a matrix with a row for each node.")
    limits.check_columns("The feature matrix", matrix.shape[1])
    matrix = matrix.toarray() if isinstance(matrix, sparse.csc_array) else matrix
    return {f"f{place}": as_column(column) for place, column in enumerate(matrix.T)}


def _order_warnings(features: Any, labels: Any, ids: Any, names: pa.Array | pa.ChunkedArray) -> list[str]:
    """Compare the indexes with each other, and one that stands alone with the nodes' ids."""
    pieces = {"the features": features, "the labels": labels, "the ids": ids}
    if messages := order_warnings(pieces):
        return messages
    name, values = ("the labels", labels) if is_pandas(labels) or ids is None else ("the features", features)
    if not is_pandas(values) or np.array_equal(values.index, np.arange(len(values))):  # a default index says nothing
        return []
    if sum(is_pandas(piece) and piece.index.equals(values.index) for piece in pieces.values()) > 1:
        return []
    return unlike_keys(name, values, "the nodes", names.to_numpy(zero_copy_only=False))


def _vector(values: Any) -> pa.Array | pa.ChunkedArray:
    if hasattr(values, "detach") or isinstance(values, np.ndarray):
        values = _array(values)
        if values.ndim != 1 and values.shape[1:] != (1,):
            raise InputError(f"The labels or ids have the shape {values.shape}. Give one value for each node.")
        values = values if values.ndim == 1 else values[:, 0]
    return as_column(values)


def _array(values: Any) -> NDArray[Any]:
    """A tensor may be on another device, or carry a gradient."""
    try:
        return np.asanyarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except ValueError:
        raise InputError("The rows of an array differ in length. Give each the same number of values.") from None
