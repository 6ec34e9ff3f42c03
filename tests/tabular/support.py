import numpy as np
import pyarrow as pa

from dist_cs.data.table import Table
from dist_cs.evaluate.study.protocol import thirds
from dist_cs.tabular.rows import Points, Rows


def blobs(rows=90, columns=4, seed=0, gap=1.2):
    """Two overlapping clouds, of which the costly one has a third of the rows."""
    rng = np.random.default_rng(seed)
    y = (rng.permutation(rows) % 3 == 0).astype(np.int8)
    return rng.normal(size=(rows, columns)) + gap * y[:, None], y


def table_of(x, y, split=None):
    features = pa.table({f"f{at}": column for at, column in enumerate(x.T)})
    return Table(ids=pa.array(np.arange(len(y))), features=features, labels=y, split=split)


def rows_of(x, y):
    return Rows.of(Points.of(x.astype(np.float32)), y, thirds(y, 0, 0))


def laplacian(hypergraph, weights):
    """The paper's normalised Laplacian, as a dense matrix."""
    h = hypergraph.incidence.toarray().T
    scaled = h / np.sqrt(h @ weights)[:, None]
    return np.eye(len(h)) - scaled @ np.diag(weights / h.sum(axis=0)) @ scaled.T
