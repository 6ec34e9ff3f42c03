"""Refuse a graph that cannot fit, before the work starts. Each estimate is a lower bound, so none refuses wrongly."""

from dist_cs.cascade.features.model_input import ModelInput
from dist_cs.cascade.model import Cascade
from dist_cs.engine.blocks import is_large
from dist_cs.engine.capacity import survey
from dist_cs.engine.group import Group
from dist_cs.engine.runtime import on_cluster
from dist_cs.errors import InputError
from dist_cs.memory import memory_limit

_METIS_PER_ARC = 60
_PER_ARC = 8  # an index and a weight, for each direction that is held


def check_machine(model_input: ModelInput, model: Cascade, address: str | None) -> None:
    """The driver holds the input and cuts the graph. Without a cluster, its machine then holds the workers too."""
    graph, wiring, limit = model_input.graph, model_input.wiring, memory_limit()
    derived = sum(column.values.nbytes for column in model_input.derived.values())
    held = graph.features.nbytes + graph.ids.nbytes + derived + _PER_ARC * wiring.arcs
    nodes, arcs = model_input.size
    cutting = held
    if model.relations and not wiring.in_order:
        most = max(one.arcs.nnz for one in wiring.sets)
        cutting += most * (_PER_ARC if is_large(len(model_input), 2 * most) else _METIS_PER_ARC)
    if cutting > limit:
        remedy = "Use a machine with more memory, or have the workers cut it with `dist-cs prepare`."
        raise _too_large("Cutting this graph into blocks", cutting, "this machine", limit, remedy)
    working = held + _worker_bytes(model, nodes, 0, arcs)
    if not on_cluster(address) and working > limit:
        remedy = "Spread it over a cluster with --address and --workers."
        if not model.finished:
            remedy += " Or leave out columns with --drop."
        raise _too_large("This graph", working, "this machine", limit, remedy)


def check_workers(group: Group, model: Cascade) -> None:
    """Each machine has room for the partitions that it was given."""
    for name, (limit, own, boundary, arcs) in survey(group).items():
        if (needed := _worker_bytes(model, own, boundary, arcs)) > limit:
            remedy = "Give it more machines with --workers."
            if not model.finished:
                remedy += " Or put fewer workers on a machine with --set threads=N."
            raise _too_large(f"A share of {own:,} nodes", needed, f"the machine {name}", limit, remedy)


def _worker_bytes(model: Cascade, own: int, boundary: int, arcs: int) -> int:
    """The inputs, and the tables of a forward solve or of the trees' first hop, whichever are larger."""
    s, relations = model.settings, model.relations
    solving = (s.encoder + 2 * s.state + 3 * relations * s.hidden) * (s.stages > 0)
    hops = 3 * relations * min(model.summarised, model.tree_column) * s.trees
    per_boundary_row = (s.state + 2 * s.hidden) * (s.stages > 0)
    tables = own * (model.output_column(0) + max(solving, hops)) + boundary * per_boundary_row
    return 4 * tables + _PER_ARC * arcs


def _too_large(what: str, needed: int, where: str, limit: int, remedy: str) -> InputError:
    return InputError(f"{what} needs at least {needed / 1e9:.3g} GB, but {where} allows {limit / 1e9:.3g} GB. {remedy}")
