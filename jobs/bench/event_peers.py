"""What a user might write by hand instead of --link, --time and --edge-features: aggregates in SQL, then XGBoost.

The aggregates share no code with the product. For timed rows they read earlier rows and labels whose delay has passed.
"""

from collections.abc import Sequence
from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.model_selection import KFold

from dist_cs.data.graph import MemoryGraph
from dist_cs.read.subsets import TRAIN
from graph_peers import boosted_trees

_WINDOWS = (0.1, 0.01, 0.001)  # as shares of the training period


def on_columns(graph: MemoryGraph, seed: int, aggregates: pa.Table | None = None) -> np.ndarray:
    """Return the margins of XGBoost on the rows' own columns and on any aggregates."""
    columns = [*graph.features.columns, *(() if aggregates is None else aggregates.columns)]
    if not columns:
        return np.zeros(len(graph))
    features = pa.table({str(index): column.cast(pa.float64(), safe=False) for index, column in enumerate(columns)})
    return boosted_trees(replace(graph, features=features), seed, neighbours=False, labels=False)


def earlier_rows(path: str, links: Sequence[str], amounts: Sequence[str], delay: float | None) -> pa.Table:
    """Give each link's counts, gap, usual amounts and known labels, in windows that end before the row."""
    rows = pq.read_table(path)
    time = "epoch(time)" if pa.types.is_timestamp(rows["time"].type) else "time"
    span = _query(f"select max({time}) - min({time}) from rows where split = 'train'", rows=rows)[0][0].as_py()
    starts = ["unbounded", *(round(span * share) for share in _WINDOWS)]
    columns = []
    for key in [*links, ", ".join(links[:2])]:
        over = f"over (partition by {key} order by {time} range between {{}} preceding and {{}} preceding)"
        columns.append(f"{time} - max({time}) {over.format('unbounded', 1)}")
        for start in starts:
            columns.append(f"count(*) {over.format(start, 1)}")
            columns += [f"{amount} / (1 + avg({amount}) {over.format(start, 1)})" for amount in amounts]
            if delay is not None:
                known = over.format(start if isinstance(start, str) else start + delay, delay + 1)
                columns += [f"sum(label) {known}", f"avg(label) {known}"]
    named = ", ".join(f"({column})::double as c{index}" for index, column in enumerate(columns))
    return _query(f"select {named} from rows order by id", rows=rows)


def other_rows(path: str, graph: MemoryGraph, links: Sequence[str], seed: int) -> pa.Table:
    """Give each link's count, the mean and extremes of each column, and its out-of-fold share of costly labels."""
    rows = pq.read_table(path)
    summaries = [
        "count(*)",
        *(f"{how}({name})" for name in graph.features.column_names for how in ("avg", "min", "max")),
    ]
    named = ", ".join(f"{summary} over (partition by {link})" for link in links for summary in summaries)
    found = _query(f"select {named} from rows order by id", rows=rows)
    train = np.flatnonzero(graph.split == TRAIN)
    views = [(train, np.arange(len(graph)))]
    views += [(train[kept], train[held]) for kept, held in KFold(5, shuffle=True, random_state=seed).split(train)]
    for link in links:
        codes, shares = rows[link].combine_chunks().dictionary_encode().indices.to_numpy(), np.empty(len(graph))
        for shown, asked in views:
            costly, known = (np.bincount(codes[shown], of, codes.max() + 1) for of in (graph.labels[shown], None))
            with np.errstate(invalid="ignore"):  # no known row: XGBoost takes NaN as missing
                shares[asked] = (costly / known)[codes[asked]]
        found = found.append_column(link, pa.array(shares))
    return found


def own_edges(path: str, graph: MemoryGraph, columns: Sequence[str], typed: bool) -> pa.Table:
    """Give the count of a node's edges, and the sum, mean, extremes and spread of their columns, by type and way."""
    edges, nodes = pq.read_table(path), pa.table({"id": graph.ids, "place": np.arange(len(graph))})
    types = sorted(edges["type"].unique().to_pylist()) if typed else []
    filters = ["true", *(f"type = '{name}'" for name in types)]
    ways = ("sum", "avg", "min", "max", "stddev_pop")
    summaries = ["count(source)", *(f"{how}({name})" for name in columns for how in ways)]
    named = ", ".join(f"({summary} filter ({kept}))::double" for kept in filters for summary in summaries)
    found = []
    for end in ("source", "target"):
        query = f"select {named} from nodes left join edges on id = {end} group by place order by place"
        found += _query(query, nodes=nodes, edges=edges).columns
    return pa.table({str(index): column for index, column in enumerate(found)})


def _query(sql: str, **tables: pa.Table) -> pa.Table:
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("set enable_progress_bar = false")
        for name, table in tables.items():
            connection.register(name, table)
        return pa.table(connection.sql(sql))
