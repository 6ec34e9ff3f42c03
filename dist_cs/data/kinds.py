"""Nodes of another kind than the labelled ones, such as the patients of labelled clinics. They are no leads."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from dist_cs.read.edge_sets import Roles

_FEWEST = 10  # labelled nodes with edges, from which their roles are no accident


def other_roles(roles: Roles, labelled: NDArray[np.bool_]) -> tuple[str, ...]:
    """Return the roles that neither a labelled node plays, nor any node that shares a role with one."""
    alike = np.zeros(len(labelled), bool)
    for nodes in roles.values():
        if (nodes & labelled).any():
            alike |= nodes
    if np.count_nonzero(alike & labelled) < _FEWEST:
        return ()
    return tuple(name for name, nodes in roles.items() if nodes.any() and not (nodes & alike).any())


def of_labelled_kind(roles: Roles, others: Collection[str], count: int) -> NDArray[np.bool_]:
    """Mark the nodes but for those that play only the `others` roles."""
    other, alike = np.zeros(count, bool), np.zeros(count, bool)
    for name, nodes in roles.items():
        (other if name in others else alike)[nodes] = True
    return alike | ~other
