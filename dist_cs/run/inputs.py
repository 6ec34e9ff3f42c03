"""The files of a job and the flags that say how to read them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dist_cs.data.graph import Graph
from dist_cs.data.table import Table
from dist_cs.decision.estimator import Estimator
from dist_cs.errors import InputError
from dist_cs.read.edge_files import edge_sources
from dist_cs.read.names import match
from dist_cs.read.options import OPTIONS, flag
from dist_cs.read.several import sources_of
from dist_cs.read.sources import DatabaseTable, as_source, is_server
from dist_cs.read.subsets import NONE
from dist_cs.read.table_options import sources_in
from dist_cs.shards.folder import Prepared, is_prepared
from dist_cs.store.location import file_name


@dataclass(frozen=True)
class Inputs:
    """`options` holds the keywords of `Graph.read` that were given."""

    nodes: str | DatabaseTable | None
    edges: str | Sequence[str] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    workers: int | None = None  # these two say where a prepared graph is looked through
    address: str | None = None
    has_state: bool = False  # then the rows may all be there

    def __post_init__(self) -> None:
        object.__setattr__(self, "nodes", as_source(self.nodes))
        if self.edges is not None and self.prepared:
            raise InputError(f"{self.nodes} is a prepared graph, which has its edges. Leave out --edges.")
        if self.edges is None and not self.prepared:
            if self.nodes is None and not self.has_state:
                raise InputError("Give a file of rows as NODES. Only a graph without features needs none.")
            for name in self.options:
                if OPTIONS[name].graph and name not in ("link", "tables"):
                    raise InputError(
                        f"{flag(name)} is about the edges, but there is no --edges. Add it, or leave this out."
                    )

    @cached_property
    def prepared(self) -> bool:
        return is_prepared(self.nodes)

    @cached_property
    def has_edges(self) -> bool:
        return self.edges is not None or (self.prepared and Prepared.open(str(self.nodes)).is_graph)

    @property
    def has_horizon(self) -> bool:
        if "horizon" in self.options or not self.prepared:
            return "horizon" in self.options
        folder = Prepared.open(str(self.nodes))
        return folder.schema.horizon is not None and not folder.timed

    @property
    def is_graph(self) -> bool:
        return self.has_edges or "link" in self.options or "tables" in self.options

    @property
    def main_files(self) -> list[str | DatabaseTable]:
        edges = [] if self.edges is None else [source for _, source in edge_sources(self.edges)]
        return [name for name in (self.nodes, *edges) if name]

    @property
    def files(self) -> list[str]:
        beside = [
            file
            for name, value in self.options.items()
            if OPTIONS[name].metavar == "FILE"
            for file in sources_of(value)
        ]
        beside += sources_in(self.options.get("tables"))
        places = [one.source if isinstance(one, DatabaseTable) else one for one in (*self.main_files, *beside)]
        return [place for place in places if place and not is_server(place)]

    @property
    def drop(self) -> Sequence[str]:
        return self.options.get("drop", ())

    @property
    def subject(self) -> str:
        """The names of the main files, without their folders."""
        return " and ".join(one.name if isinstance(one, DatabaseTable) else file_name(one) for one in self.main_files)

    def keeping(self, column: str | None) -> "Inputs":
        return replace(self, options={**self.options, "drop": without(self.drop, column)})

    def read(self, like: Estimator | None = None) -> Table:
        if self.prepared and isinstance(self.nodes, str):
            from dist_cs.shards.graph import PreparedGraph

            where: dict[str, Any] = {"workers": self.workers, "address": self.address}
            return PreparedGraph.open(self.nodes, like=like, **where, **self.options).sample
        if not self.is_graph and not (like is not None and like.schema_.connects_rows):
            return Table.read(self.nodes, like=like, **self.options)
        return Graph.read(self.nodes, self.edges, like=like, **self.options)

    def read_to_fit(self, cost_column: str | None) -> Table:
        """Read the rows of a fit. A cost column that --drop names is set aside: it decides, but is no feature."""
        if cost_column is None or match(cost_column, self.drop) is None or self.prepared:
            return self.read()
        table = self.keeping(cost_column).read()
        if (name := match(cost_column, table.features.column_names)) is None:
            return table  # the fit refuses it
        aside = {name: table.features[name]}
        return replace(table, features=table.features.drop_columns(name), dropped=(*table.dropped, name), aside=aside)

    def read_for(self, model: Estimator) -> Table:
        """Read rows to score. A label column that merely came along in the node file makes no row known.

        With --labels and no --splits, the table has no split, so the model applies the one that it kept. Labels
        with times or a delay are always read, as each says from when it counts, and so are those that
        `prepare` was given.
        """
        table = self.read(model)
        if "labels" not in self.options and table.split is None and table.verdicts is None and not self.prepared:
            return replace(table, split=np.full(len(table), NONE, np.int8))
        return table


def without(names: Sequence[str], column: str | None) -> tuple[str, ...]:
    """The names other than the one that means `column`."""
    found = None if column is None else match(column, names)
    return tuple(name for name in names if name != found)
