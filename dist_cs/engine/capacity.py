"""How much of the graph each machine holds, beside the memory that it allows."""

import socket
from typing import NamedTuple

from dist_cs.engine.group import Group
from dist_cs.engine.worker import PartitionWorker
from dist_cs.memory import memory_limit


class Machine(NamedTuple):
    limit: int
    own: int
    boundary: int
    arcs: int


def survey(group: Group) -> dict[str, Machine]:
    """By host name, with the rows and arcs of a machine's workers added up."""
    machines: dict[str, Machine] = {}
    for name, new in group.collect(group.submit(_describe)):
        old = machines.get(name, Machine(0, 0, 0, 0))
        machines[name] = Machine(new.limit, old.own + new.own, old.boundary + new.boundary, old.arcs + new.arcs)
    return machines


def _describe(worker: PartitionWorker) -> tuple[str, Machine]:
    partition = worker.partition
    return socket.gethostname(), Machine(
        memory_limit(),
        partition.own,
        partition.rows - partition.own,
        sum(len(partition.arcs(relation).ends) for relation in partition.relations),
    )
