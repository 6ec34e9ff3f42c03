"""A graph as the cascade reads it: its rows with their derived columns, and the arcs of each relation.

Plain edges, edge types, links and time all end here, so that one cascade serves them all.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain
from operator import add
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csc_array, csr_array

from dist_cs.cascade.features.choosing import chosen_history
from dist_cs.cascade.features.edge_columns import EdgeColumns, case_columns
from dist_cs.cascade.features.entities import entity_arcs, link_columns, recent_arcs
from dist_cs.cascade.features.neighbourhood import Noted
from dist_cs.cascade.features.triangles import triangle_columns, triangles
from dist_cs.cascade.labels import Marking
from dist_cs.cascade.settings import Settings
from dist_cs.cases.graph_view import GraphView
from dist_cs.cases.in_memory import MemoryView
from dist_cs.data.graph import Graph
from dist_cs.engine import launch
from dist_cs.engine.group import Group
from dist_cs.engine.kept_cut import KeptCut
from dist_cs.engine.wiring import ArcSet, Relation, Wiring, relations_of
from dist_cs.engine.worker import PartitionWorker
from dist_cs.errors import InputError
from dist_cs.features.amounts import against_usual, choose_amounts
from dist_cs.features.calendar import calendar_columns
from dist_cs.features.declarations import History
from dist_cs.features.descriptions import Derived
from dist_cs.features.links import described, fit_history, replay_graph
from dist_cs.gnn.forward import INPUTS
from dist_cs.gnn.network import Array
from dist_cs.memory import release_freed_memory
from dist_cs.messages import listed
from dist_cs.read.edge_sets import EdgeSet
from dist_cs.read.links import Link
from dist_cs.read.names import match

if TYPE_CHECKING:
    from dist_cs.cascade.model import Cascade

Replayed = Callable[[History], dict[str, Array]]
"""Gives the history of a graph's rows, where that has been computed with other rows."""


@dataclass(frozen=True, eq=False)
class ModelInput:
    graph: Graph
    """Its rows are the first nodes. Any others are the values behind links, which are never ranked."""
    spec: "FeatureSpec"
    wiring: Wiring
    derived: dict[str, Derived]
    links: dict[str, Link]
    """Under the names that the model knows them by."""

    def __len__(self) -> int:
        return self.wiring.nodes

    @property
    def sampled(self) -> Array:
        """The nodes that stand for all rows."""
        return np.arange(len(self.graph))

    @property
    def identity(self) -> object:
        """An object that is the same for as long as the rows and their arcs are."""
        return self.graph

    @property
    def partitioned(self) -> tuple[object, object]:
        """An object, and terms that are equal, for as long as the workers' partitions stay the same."""
        return self.graph.held_arcs() if self.spec.plain else self.graph, None

    @property
    def size(self) -> tuple[int, int]:
        """How many nodes the workers hold, and how many arcs in all the relations."""
        return len(self), sum(self.wiring.sets[one.arc_set].arcs.nnz for one in self.wiring.relations)

    def source(self, linked: bool, kept: KeptCut | None = None) -> launch.Source:
        """Return where the workers get their partitions. Unless `linked`, they need no arcs."""
        return launch.InMemory(self.wiring if linked else self.wiring.without_arcs(), kept)

    def degrees(self) -> Array:
        """Return the `degrees_of` all the nodes."""
        return degrees_of([direction for arcs, _ in self.wiring.sets for direction in (arcs, arcs.T)])

    def locate(self, group: Group) -> None:
        """Tell a group where these nodes are. One that has cut the graph itself knows already."""

    def completed(self, group: Group) -> Self:
        """Return this model input with all that only its workers can find out."""
        return self

    def load(self, group: Group, model: "Cascade", width: int) -> None:
        """Give the workers the features and the degrees, unless they still hold them from the last piece of work."""
        held_model, held_graph, held_width = group.memo.get(INPUTS, (None, None, 0))
        if held_model is model and held_graph is self.identity and held_width == width:
            group.submit(blank_inputs, model.tree_column)
            return
        release_freed_memory()  # the derived columns leave much behind
        group.submit(blank_inputs, 0)
        group.write(INPUTS, 0, lambda nodes: model.features.of(self, nodes))
        degrees = model.degrees.of(self)
        group.write(INPUTS, model.degree_column, lambda nodes: degrees[nodes])
        group.memo[INPUTS] = model, self.identity, width

    def mark(self, group: Group, marking: Marking) -> None:
        """Have the workers mark the labels of the rows that the driver does not hold, if there are any."""

    def wanted(self, group: Group, finished: bool) -> Noted | None:
        """Return the rows whose margins a fit or a `finished` model needs, unless those are all."""
        return None

    def is_row(self, nodes: Array) -> Array:
        """Tell the rows from the values behind links."""
        return nodes < len(self.graph)

    def numbers(self, nodes: Array) -> Array:
        """Return the numbers that these rows have in the whole graph, as its `GraphView` knows them."""
        return nodes

    def view(self, known: Array) -> GraphView:
        """`known` marks the rows whose labels are not held out."""
        return MemoryView(replace(self.graph, links=tuple(self.links.values())), known)

    def around(self, nodes: Array) -> Self:
        """Return a model input that holds the arcs of these nodes, under the same numbers."""
        return self

    @property
    def columns(self) -> pa.Table:
        """The derived columns, with a row for each row of the graph."""
        return pa.table({name: column.values for name, column in self.derived.items()})


@dataclass(frozen=True)
class FeatureSpec:
    """What a fit settled about turning a graph into a model input. The default is that of a plain graph."""

    edges: bool = True
    """Whether there are edges. The first set of arcs then holds those of all types."""
    types: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    """The kind of each."""
    triangles: Literal["directed", "undirected"] | None = None
    """How the triangles among all the edges are counted, if they are."""
    edge_columns: EdgeColumns | None = None
    history: History | None = None
    """It is there if the rows are timed."""
    looks_ahead: bool = False
    """Whether confirmed cases are inputs, and the targets are those that follow."""
    amounts: dict[str, float] = field(default_factory=dict)
    """The columns in which rows with links and no time are compared, and the typical size of each."""
    calendar: bool = False
    """Whether the hour and the weekday of timed rows are inputs."""
    related: History | None = None
    """What rows that have no time read of related tables. For timed rows, that is part of their history."""

    @classmethod
    def fit(cls, graph: Graph, settings: Settings, split: Array, seed: int) -> Self:
        """Where features have to be chosen among many, that is done on the train rows of `split`."""
        if graph.timed and settings.som:
            raise InputError("The map of --som reads every neighbour, later rows too. Leave it out for timed rows.")
        counts_triangles = settings.triangles and graph.has_edges and not graph.timed
        history = fit_history(graph, settings.label_inputs) if graph.timed else None
        history = chosen_history(history, graph, split, seed)
        return cls(
            edges=graph.has_edges or not graph.links,
            types=[edges.name for edges in graph.edge_sets if edges.name],
            links={link.name: link.kind for link in graph.links},
            triangles=("undirected" if graph.undirected else "directed") if counts_triangles else None,
            edge_columns=EdgeColumns.fit(graph) if graph.edge_sets else None,
            history=history if graph.timed else None,
            related=None if graph.timed else history,
            looks_ahead=graph.looks_ahead,
            amounts=choose_amounts(graph) if graph.links and not graph.timed else {},
            calendar=graph.dated,
        )

    @property
    def plain(self) -> bool:
        """Whether a model input's arcs are the graph's own, and nothing but those and the features goes into it."""
        return not self.links and self.edge_columns is None and self.related is None and self.history is None

    def in_force(self, settings: Settings) -> Settings:
        """Switch off whatever would let a score see its future."""
        if self.history:
            # A degree counts later rows, and an arc would carry a label past its delay. History stands in for both.
            directions = "none" if settings.directions == "none" else "along"
            return replace(settings, degrees=False, label_inputs=False, directions=directions, neighbourhood=0)
        return replace(settings, label_inputs=False) if self.looks_ahead else settings

    @property
    def sets(self) -> list[str]:
        """A name for each set of arcs. That of all the edges is empty."""
        names = ["", *self._own_types] if self.edges else []
        return [*names, *self.links, *self._shared_kinds]

    @property
    def edge_sets(self) -> int:
        """How many of the sets hold edges. Those of the links come after them."""
        return 1 + len(self._own_types) if self.edges else 0

    def relations(self, undirected: bool, directions: str) -> tuple[Relation, ...]:
        return relations_of(self._symmetric(undirected), directions)

    def model_input(
        self, graph: Graph, undirected: bool, settings: Settings, replayed: Replayed | None = None
    ) -> ModelInput:
        """Build the model input of a graph. `undirected` is that of the fit, and `settings` are those in force."""
        links, typed = self._links_in(graph), self._types_in(graph)
        nodes, by_link = len(graph), {}
        if self.history and settings.stages:
            order = graph.order if self.history.order_of_ties == "id" else np.argsort(graph.times, kind="stable")
            by_link = recent_arcs(links, graph.times, order)
        elif self.history:  # only networks pass messages between timed rows
            by_link = dict.fromkeys(self.links, csr_array((nodes, nodes), dtype=np.float32))
        elif links:
            nodes, by_link = entity_arcs(links, len(graph))
        matrices = []
        if self.edges:
            everything = EdgeSet.merged(typed).arcs(len(graph), graph.undirected) if self.types else graph.held_arcs()
            matrices = [everything, *(edges.arcs(len(graph), graph.undirected) for edges in typed if self._own_types)]
        derived = [] if settings.directions == "none" else self._derived(graph, links, matrices, replayed)
        matrices = [_widened(arcs, nodes) for arcs in matrices] + list(by_link.values())
        for kind in self._shared_kinds:
            matrices.append(reduce(add, (by_link[link.name] for link in links if link.kind == kind)))
        sets = tuple(map(ArcSet, matrices, self._symmetric(graph.undirected)))
        wiring = Wiring(sets, self.relations(undirected, settings.directions), self.history is not None)
        return ModelInput(graph, self, wiring, {one.key: one for one in derived}, {link.name: link for link in links})

    def of_links(self, graph: Graph, links: list[Link], replayed: Replayed | None = None) -> Iterator[Derived]:
        if self.history:
            columns = replayed(self.history) if replayed else replay_graph(self.history, graph, links)
            return described(self.history, columns, graph)
        return chain(link_columns(links), against_usual(graph, links, self.amounts))

    @property
    def compared(self) -> list[str]:
        """The user's columns from which those of the links are made."""
        return self.history.columns if self.history else list(self.amounts)

    def of_edges(self, graph: Graph) -> Iterator[Derived]:
        if self.edge_columns:
            typed = self._types_in(graph)
            yield from self.edge_columns.columns(graph, [EdgeSet.merged(typed), *(typed if self._own_types else ())])

    def warnings(self, graph: Graph) -> list[str]:
        """Say what of a later graph the model cannot use, or misses."""
        given, warnings = [edges.name for edges in graph.edge_sets if edges.name], []
        if given and not self.types:
            warnings.append("The model was fitted on edges without types, so the types of these make no difference.")
        elif unseen := [name for name in given if name not in self.types]:
            warnings.append(f"The fit never saw edges of the type {listed(unseen)}, so they were left out.")
        if missing := [name for name in self.types if name not in given]:
            warnings.append(f"There are no edges of the type {listed(missing)}, which the fit had. Scores may be off.")
        if unknown := [link.name for link in graph.links if match(link.name, self.links) is None]:
            warnings.append(f"The fit had no link {listed(unknown)}, so it was left out.")
        if graph.has_edges and not self.edges:
            warnings.append("The model was fitted without edges, so these were left out.")
        return warnings

    @property
    def _own_types(self) -> list[str]:
        """The types that have arcs of their own. A lone type is all the edges."""
        return self.types if len(self.types) > 1 else []

    @property
    def _shared_kinds(self) -> list[str]:
        """The kinds with several links. Their arcs together let two hops lead from one role to another."""
        kinds = list(self.links.values())
        return [] if self.history else [kind for kind in dict.fromkeys(kinds) if kinds.count(kind) > 1]

    def _symmetric(self, undirected: bool) -> list[bool]:
        of_links = [self.history is None] * (len(self.links) + len(self._shared_kinds))
        return [undirected] * (len(self.sets) - len(of_links)) + of_links

    def _links_in(self, graph: Graph) -> list[Link]:
        if (self.history is not None) != graph.timed and (self.links or graph.database):
            had = "timed rows, but these have no times" if self.history else "rows without times, but these are timed"
            raise InputError(f"The model was fitted on {had}. Read them as the fit did.")
        given, links = {link.name: link for link in graph.links}, []
        for name, kind in self.links.items():
            found = match(name, given)
            alike = [other for other in given.values() if found and other.kind == given[found].kind]
            if found is None or len(alike) != list(self.links.values()).count(kind):
                option = name if kind == name else f"{name}={kind}"
                raise InputError(f'The model was fitted with --link "{option}". Read these rows with the same links.')
            links.append(replace(given[found], name=name, kind=kind))
        return links

    def _types_in(self, graph: Graph) -> list[EdgeSet]:
        """Return a set for each type of the fit, which may be empty."""
        if self.edge_columns is None:
            return []
        given = {edges.name: edges for edges in graph.edge_sets}
        if not given or (self.types and "" in given):
            raise InputError(
                "The model was fitted on edges with types, times or columns that these lack. Give them as the fit had "
                "them, such as --edges TYPE=FILE."
            )
        if not self.types:
            return [EdgeSet.merged(graph.edge_sets)]
        none = graph.edge_sets[0].chosen(np.zeros(len(graph.edge_sets[0]), bool))
        return [given[name] if name in given else replace(none, name=name) for name in self.types]

    def _derived(
        self, graph: Graph, links: list[Link], edges: list[csr_array], replayed: Replayed | None
    ) -> list[Derived]:
        """The first of `edges` holds those of all types."""
        derived = list(self.of_links(graph, links, replayed))
        if self.calendar and graph.timeline is not None:
            derived += calendar_columns(graph.times, graph.timeline.clock)
        if self.triangles:
            derived += triangle_columns(triangles(edges[0], self.triangles == "undirected"))
        derived += self.of_edges(graph)
        if self.related:
            derived += described(self.related, replay_graph(self.related, graph, links), graph)
        if self.looks_ahead:
            derived += case_columns(graph)
        return derived


def degrees_of(adjacencies: Sequence[csr_array | csc_array]) -> Array:
    """Return four rows for each set, given its arcs out and then its arcs in: their numbers, and their weights."""
    degrees = []
    for pair in zip(adjacencies[::2], adjacencies[1::2], strict=True):
        for one in pair:
            degrees.append(
                np.diff(one.indptr) if one.format == "csr" else np.bincount(one.indices, minlength=one.shape[0])
            )
        degrees += [one @ np.ones(one.shape[1]) for one in pair]
    return np.array(degrees)


def blank_inputs(worker: PartitionWorker, first: int) -> None:
    worker.tables[INPUTS][:, first:] = 0


def _widened(arcs: csr_array, nodes: int) -> csr_array:
    """Return the same arcs among more nodes."""
    if arcs.shape[0] == nodes:
        return arcs
    starts = np.pad(arcs.indptr, (0, nodes - arcs.shape[0]), "edge")
    return csr_array((arcs.data, arcs.indices, starts), shape=(nodes, nodes))
