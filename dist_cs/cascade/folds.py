"""Folds of the labelled nodes. They keep a node's own label, and the trees that saw it, out of its score."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pyarrow as pa

from dist_cs.data.ordering import counting_order
from dist_cs.data.saved_split import look_up
from dist_cs.data.splits import FOLDS
from dist_cs.data.table import Table
from dist_cs.gnn.network import Array
from dist_cs.read.hashing import text_hashes

NO_FOLD = FOLDS


@dataclass(frozen=True)
class Known:
    """The nodes whose labels the model may read."""

    nodes: Array
    targets: Array
    folds: Array


@dataclass(frozen=True)
class FoldAssignment:
    """The training nodes' folds by id, so that a later graph finds them in any order."""

    ids: pa.LargeStringArray
    folds: Array
    order_of_new: Literal["hash", "id", "row"] = "id"
    """Known nodes that did not train get their folds by the hashes of their ids, or in turn in this order."""
    hashes_many: bool = True
    """Whether hashes replace the turns where the labels are so many that no process may see them all."""

    @classmethod
    def of(cls, ids: pa.Array, known: Known) -> Self:
        return cls(ids.take(known.nodes).cast(pa.large_string()), known.folds)

    @classmethod
    def nobody(cls) -> Self:
        return cls(pa.array([], pa.large_string()), np.empty(0, np.int8))

    def folds_of(self, ids: pa.Array) -> Array:
        return look_up(ids, self.ids, self.folds, NO_FOLD)

    def known(self, graph: Table, nodes: Array, trained_in: Array, *, hiding: bool = True) -> Known:
        """Nodes that the model trained on keep their fold. If labels are `hiding` by fold, the others get one too."""
        folds = trained_in[nodes]
        new = np.flatnonzero((folds == NO_FOLD) & hiding)
        if self.order_of_new == "id":
            new = new[counting_order([graph.ids.take(nodes[new]).cast(pa.large_string())])]
        folds[new] = (
            hashed_folds(graph.ids.take(nodes[new])) if self.order_of_new == "hash" else np.arange(len(new)) % FOLDS
        )
        return Known(nodes, (graph.labels[nodes] == 1).astype(np.float64), folds)


def hashed_folds(ids: pa.Array) -> Array:
    """Return a fold for each id, which whoever holds the row can tell."""
    return (text_hashes(ids) % np.uint64(FOLDS)).astype(np.int8)
