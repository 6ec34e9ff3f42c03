"""Where the nodes of a ring go, and which of its edges fit without a tangle. A point is a complex number."""

import numpy as np
import scipy  # its parts are slow to import, and load at first use

from dist_cs.cases.rings import Ring

WIDTH = 380  # about a phone's width, so that the text is never scaled far

_ACROSS, _STEP = 5, 62  # places in a line, and the distance between lines
_NEAR = 16  # from a node's centre, within which a line would seem to end there
_MOVES = 40  # that are tried in all
_SPARE = 6  # lines beyond those that are needed


def laid_out(ring: Ring) -> tuple[np.ndarray, list[int]]:
    """Return each node's point, and the places of the arcs to draw: the needed ones, and some that cross nothing."""
    pairs = [(min(arc[:2]), max(arc[:2])) for arc in ring.arcs]
    lines = list(dict.fromkeys(pairs[: ring.needed]))
    free = _free_places(len(ring.nodes))
    points = free[_untangled(free, _by_springs(free, len(ring.nodes), lines), np.array(lines, np.intp).reshape(-1, 2))]
    most = len(lines) + _SPARE
    for pair in dict.fromkeys(pairs[ring.needed :]):
        if len(lines) < most and pair not in lines and not _faults(points[None], np.array([*lines, pair]))[0, -1]:
            lines.append(pair)
    return points - 1j * (points.imag.min() - 40), [place for place, pair in enumerate(pairs) if pair in lines]


def _free_places(count: int) -> np.ndarray:
    """Return places that leave room for a label, in lines that are staggered."""
    lines, gap = min(count, 2 + count // 3), WIDTH / _ACROSS
    starts = [gap if line % 2 else gap / 2 for line in range(lines)]
    return np.concatenate([np.arange(x, WIDTH - gap / 4, gap) + 1j * _STEP * line for line, x in enumerate(starts)])


def _by_springs(free: np.ndarray, count: int, lines: list[tuple[int, int]]) -> np.ndarray:
    """Lay the nodes out by Kamada and Kawai's springs, and give each the number of a free place nearby."""
    import networkx as nx

    if count == 1:
        return np.array([_ACROSS // 2])
    graph = nx.empty_graph(count)
    graph.add_edges_from(lines)
    apart = dict(nx.shortest_path_length(graph))
    far = 1 + max(max(lengths.values()) for lengths in apart.values())
    layout = nx.kamada_kawai_layout(graph, dist={one: dict.fromkeys(graph, far) | apart[one] for one in graph})
    wanted = np.array([layout[node] for node in graph])
    x, y = ((wanted - wanted.min(axis=0)) / np.maximum(np.ptp(wanted, axis=0), 1e-9)).T
    points = free.real.min() + x * np.ptp(free.real) + 1j * y * free.imag.max()
    return np.asarray(scipy.optimize.linear_sum_assignment(np.abs(points[:, None] - free) ** 2)[1])


def _untangled(free: np.ndarray, places: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Move the ends of faulty lines, one at a time, each to the place where all lines have the fewest faults."""
    tried: set[int] = set()
    for _ in range(_MOVES):
        faulty = set(lines[_faults(free[places][None], lines)[0] > 0].ravel().tolist()) - tried
        if not faulty:
            break
        node, everywhere = max(faulty), np.arange(len(free))
        moved = np.where(places == everywhere[:, None], places[node], places)  # whatever is there takes its place
        moved[:, node] = everywhere
        points = free[moved]
        lengths = np.abs(points[:, lines[:, 0]] - points[:, lines[:, 1]]).sum(axis=1)
        best = int((_faults(points, lines).sum(axis=1) + lengths / WIDTH).argmin())
        tried, places = tried | {node} if best == places[node] else {node}, moved[best]
    return places


def _faults(points: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Count for each layout and line the lines that it crosses, and four times the nodes that it runs through."""
    start, end = points[:, lines[:, 0], None], points[:, lines[:, 1], None]
    length = np.abs(end - start)
    seen = (points[:, None, :] - start) * (length / (end - start))  # each node, as the line's start sees it
    through = (np.abs(seen.imag) < _NEAR) & (seen.real > 1) & (seen.real < length - 1)
    parts = seen.imag[..., lines[:, 0]] * seen.imag[..., lines[:, 1]] < -1  # it has the other's ends on either side
    return np.asarray((parts & parts.transpose(0, 2, 1)).sum(axis=2) + 4 * through.sum(axis=2))
