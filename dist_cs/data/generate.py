"""Generated web-like graphs with link farms, for the demo, the tests and the benchmarks."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray
from scipy import sparse

from dist_cs.data.graph import MemoryGraph
from dist_cs.errors import InputError
from dist_cs.read.columns import no_columns
from dist_cs.read.options import Schema

Ints = NDArray[np.int64]

SPAM = 0.05
IN_FARMS = 0.85  # of spam; the rest works alone, so links cannot find it
FARM_PURITY = 0.75  # farms also hold hijacked honest sites
SEPARATION = 1.2  # between the classes' feature means, in standard deviations: an AUROC of 0.80 at best
INFORMATIVE = 8  # feature columns that carry it
CLAN_LINKS = (0.25, 0.45)  # the share of an honest and of a spam site's links that stay in its clan
FAR_LINKS = 0.33  # the share that goes anywhere; the rest stays in the community


def web_graph(nodes: int, arcs: int, features: int, *, labelled: float = 0.1, seed: int = 0) -> MemoryGraph:
    """Generate a directed graph with exactly these counts, in which a share `labelled` of the nodes has a label.

    Sites form small clans within larger communities, and link mostly within both, with heavy-tailed degrees.
    Some clans are link farms. Honest clans have the same shape, so degrees say little: a node is given away by
    its own noisy features and by those of its neighbours.
    """
    return graph_and_farms(nodes, arcs, features, labelled=labelled, seed=seed)[0]


def graph_and_farms(nodes: int, arcs: int, features: int, *, labelled: float, seed: int) -> tuple[MemoryGraph, Ints]:
    """Return the graph of `web_graph`, and the number of each node's link farm, which is -1 outside the farms."""
    if nodes < 2 or not 0 <= arcs <= nodes * (nodes - 1) // 2 or features < 0 or not 0 <= labelled <= 1:
        raise InputError(
            f"Cannot generate {nodes:,} nodes with {arcs:,} arcs, {features:,} features and a labelled share of "
            f"{labelled}: give at least 2 nodes, arcs for at most half of all pairs, and a share from 0 to 1."
        )
    rng = np.random.default_rng(seed)
    clans = _runs(nodes, 6, 40, rng)
    communities = _runs(nodes, max(20, nodes // 400), max(40, nodes // 20), rng)
    spam, farms = _spam(clans, rng)
    source, target = np.divmod(_links(arcs, spam, clans, communities, rng), nodes)

    # So far neighbours have had neighbouring numbers, which no real file offers.
    row = rng.permutation(nodes).astype(np.int32)
    matrix = sparse.csr_array((np.ones(arcs, np.float32), (row[source], row[target])), shape=(nodes, nodes))
    order = np.argsort(row)
    spam, farms = spam[order], farms[order]

    labels = np.full(nodes, -1, np.int8)
    shown = round(labelled * nodes)
    shown_spam = round(shown * spam.mean())
    labels[rng.permutation(np.flatnonzero(spam))[:shown_spam]] = 1
    labels[rng.permutation(np.flatnonzero(~spam))[: shown - shown_spam]] = 0
    graph = MemoryGraph(
        ids=pa.array(np.arange(nodes)),
        features=_features(features, spam, rng),
        labels=labels,
        classes=(0, 1),
        schema=Schema(label="label"),
        arcs=matrix,
    )
    return graph, farms


def write_graph(
    graph: MemoryGraph, folder: str | Path, format: Literal["parquet", "csv"] = "parquet"
) -> tuple[Path, Path]:
    """Write nodes.FORMAT (id, the features, label as 1, 0 or blank) and edges.FORMAT, and return their paths."""
    labels = pa.array(graph.labels, mask=graph.labels < 0)
    nodes = pa.table([graph.ids, *graph.features.columns, labels], ["id", *graph.features.column_names, "label"])
    arcs = sparse.triu(graph.arcs, format="coo") if graph.undirected else graph.arcs.tocoo()
    edges = pa.table({"source": graph.ids.take(arcs.row), "target": graph.ids.take(arcs.col)})
    if (arcs.data != 1).any():
        edges = edges.append_column("weight", pa.array(arcs.data))
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = Path(folder, f"nodes.{format}"), Path(folder, f"edges.{format}")
    write = {"parquet": pq.write_table, "csv": pyarrow.csv.write_csv}[format]
    write(nodes, paths[0])
    write(edges, paths[1])
    return paths


def _runs(nodes: int, shortest: int, longest: int, rng: np.random.Generator) -> Ints:
    """Cut the nodes into consecutive groups of log-uniform size, and return the bounds."""
    sizes = np.exp(rng.uniform(np.log(shortest), np.log(longest), nodes // (shortest - 1) + 1)).astype(np.int64)
    return np.unique(np.append(0, np.cumsum(sizes)).clip(max=nodes))


def _spam(clans: Ints, rng: np.random.Generator) -> tuple[NDArray[np.bool_], Ints]:
    nodes, sizes = clans[-1], np.diff(clans)
    total = max(1, round(SPAM * nodes))
    by_clan = np.argsort(np.repeat(rng.permutation(len(sizes)), sizes), kind="stable")
    in_farms = round(IN_FARMS * total)
    farms = by_clan[: round(in_farms / FARM_PURITY)]
    spam = np.zeros(nodes, bool)
    spam[rng.permutation(farms)[:in_farms]] = True
    spam[rng.permutation(by_clan[len(farms) :])[: total - in_farms]] = True
    farm_of = np.full(nodes, -1)
    farm_of[farms] = clans.searchsorted(farms, "right") - 1
    return spam, farm_of


def _links(count: int, spam: NDArray[np.bool_], clans: Ints, communities: Ints, rng: np.random.Generator) -> Ints:
    """Draw `count` distinct arcs without self loops, each as source * nodes + target."""
    nodes = len(spam)
    activity = rng.lognormal(0, 1.1, nodes)
    # A node holds tickets in proportion to its popularity, so a uniform draw of a ticket is a weighted draw of a node.
    tickets = np.minimum(1 + rng.pareto(1.2, nodes), nodes / 50 + 1).astype(np.int64)
    holder = np.repeat(np.arange(nodes, dtype=np.int32), tickets)
    first_ticket = np.append(0, np.cumsum(tickets))
    near = np.where(spam, CLAN_LINKS[1], CLAN_LINKS[0])

    def draw(share: NDArray[np.float64], bounds: Ints, by_popularity: bool, total: int) -> Ints:
        out = rng.poisson(total * share * activity / activity.sum())
        spans = first_ticket[bounds] if by_popularity else bounds
        start, size = (np.repeat(np.repeat(piece, np.diff(bounds)), out) for piece in (spans[:-1], np.diff(spans)))
        target = start + (rng.random(len(start)) * size).astype(np.int64)
        source, target = np.repeat(np.arange(nodes), out), holder[target] if by_popularity else target
        return (source * nodes + target)[source != target]

    everyone, far = np.array([0, nodes]), np.full(nodes, FAR_LINKS)
    found = np.empty(0, np.int64)
    rounds = 0
    while len(found) < count:
        total = int(1.3 * (count - len(found))) + 16
        drawn = [
            draw(near, clans, False, total),
            draw(1 - near - far, communities, True, total),
            draw(far, everyone, rounds < 4, total),  # in a dense graph the popular targets run out
        ]
        found = np.sort(np.concatenate([found, *drawn]))
        found = found[np.diff(found, prepend=-1) > 0]
        rounds += 1
    return np.delete(found, rng.choice(len(found), len(found) - count, replace=False))


def _features(count: int, spam: NDArray[np.bool_], rng: np.random.Generator) -> pa.Table:
    informative = rng.permutation(count)[:INFORMATIVE]
    shift = np.zeros(count, np.float32)
    shift[informative] = rng.choice([-1, 1], len(informative)) * rng.uniform(0.3, 1, len(informative))
    shift *= SEPARATION / (np.linalg.norm(shift) or 1)
    columns = {}
    for index in range(count):
        values = rng.standard_normal(len(spam), np.float32) + shift[index] * spam
        columns[f"f{index}"] = np.exp(values) if index % 3 == 2 else values  # page and word counts are skewed
    return pa.table(columns) if columns else no_columns(len(spam))
