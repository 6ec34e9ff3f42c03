"""Refuse a graph that this machine could not even read, from its files' metadata and before any of them is read."""

import os
from contextlib import suppress

from dist_cs.errors import InputError
from dist_cs.memory import memory_limit
from dist_cs.read import limits
from dist_cs.read.edge_files import edge_sources
from dist_cs.read.formats.parts import Part, parts_of
from dist_cs.read.options import Source
from dist_cs.store.location import Location

# These are lower bounds on the bytes in memory, so that no graph is refused wrongly.
_PER_EDGE = 32  # its two ends as they were read and as positions, and its arc
_PER_CELL = 4
_PER_BYTE = 0.5  # of a file that does not say how many rows it has


def check_memory(nodes: Source | None, edges: Source | None) -> None:
    node_parts = _parts(nodes)
    edge_parts = [] if edges is None else [part for _, source in edge_sources(edges) for part in _parts(source)]
    limits.check_rows(str(nodes) if node_parts else "", sum(len(part.rows or ()) for part in node_parts))
    needed = sum(_bytes(part, _PER_CELL * (part.columns or 0)) for part in node_parts)
    needed += sum(_bytes(part, _PER_EDGE) for part in edge_parts)
    if needed > (limit := memory_limit()):
        raise InputError(
            f"Reading this graph needs at least {needed / 1e9:.3g} GB, but this machine allows {limit / 1e9:.3g} GB. "
            "Run `dist-cs prepare` on these files, with which no process holds the whole graph, and give its folder."
        )


def _parts(source: Source | None) -> list[Part]:
    if isinstance(source, str | os.PathLike | Location) and str(source):
        with suppress(InputError, OSError):  # the reader says better what is wrong with a file
            return parts_of(source)
    return []


def _bytes(part: Part, per_row: int) -> float:
    return _PER_BYTE * part.size if part.rows is None else per_row * len(part.rows)
