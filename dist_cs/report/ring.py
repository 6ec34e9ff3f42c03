"""The picture of a ring, as inline SVG. Shapes tell the nodes apart and dashes the edges, so it needs no colour."""

from itertools import takewhile
from unicodedata import east_asian_width
from xml.etree.ElementTree import Element

import numpy as np
import scipy  # its parts are slow to import, and load at first use

from dist_cs.cases.graph_view import EdgeType
from dist_cs.cases.grouping import POPULAR
from dist_cs.cases.rings import Ring, RingNode, Role
from dist_cs.messages import counted
from dist_cs.report.markup import shortened, tag

WIDTH = 380  # about a phone's width, so that the text is never scaled far
CHOICE = "A picture has room for few neighbours, and shows the known costly and the queued ones first."

_ACROSS, _STEP = 5, 62  # places in a line, and the distance between lines
_LETTERS = 11  # of a label, which then fits its place
_ROOM = 66  # the width of the longest label
_CLEAR = 11  # from a node's centre to the ends of its edges

_SHAPES: dict[Role, str] = {
    "member": "M-8 0a8 8 0 1 0 16 0a8 8 0 1 0-16 0",
    "queued": "M-7 0a7 7 0 1 0 14 0a7 7 0 1 0-14 0M-2 0a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
    "costly": "M0-10L9.5 7H-9.5z",
    "cleared": "M-6-6h12v12h-12zM-3.5 0l2.5 3l4.5-6",
    "other": "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
    "value": "M0-9L9 0L0 9L-9 0z",
}


def ring_figure(ring: Ring, title: str, members: str) -> Element:
    """Draw a ring with its legend. `members` is what the legend calls the nodes that it is about."""
    points, edge_types = _places(ring), sorted({edge_type for _, _, edge_type in ring.arcs})
    other, costly = (f"known {shortened(word, 40)}" for word in ring.class_words)
    meanings: dict[Role, str] = {
        "member": members,
        "queued": "also queued",
        "costly": costly,
        "cleared": other,
        "other": "no known label",
        "value": "shared value",
    }
    pieces = []
    drawn: set[tuple[int, int, EdgeType]] = set()
    for source, target, edge_type in ring.arcs:
        line = (min(source, target), max(source, target), edge_type)
        start, end = points[list(line[:2])]
        bend = 9 + 9 * sum(line[:2] == earlier[:2] and edge_type != earlier[2] for earlier in drawn)
        middle = (start + end) / 2 + bend * _normal(end - start)
        shapes = [] if line in drawn else [_line(start, middle, end, edge_types.index(edge_type))]
        if edge_type.directed:
            shapes.append(_head(points[target], _unit(points[target] - middle)))
        pieces.append(tag("g", *shapes, class_=_colour(edge_types.index(edge_type))))
        drawn.add(line)
    for node, label, (x, y), above in zip(ring.nodes, _labels(ring.nodes), points, _above(ring, points), strict=True):
        shapes = [tag("title", f"{shortened(node.name, 80)}: {meanings[node.role]}"), _shape(node.role)]
        shapes.append(_label(label, above))
        if node.role == "value" or node.degree > POPULAR:
            size = counted(node.degree, "row" if node.role == "value" else "edge")
            shapes.append(tag("text", size, y=-25 if above else 32, class_="size"))
        pieces.append(tag("g", *shapes, transform=f"translate({x:.0f} {y:.0f})"))

    roles = [role for role in meanings if any(node.role == role for node in ring.nodes)]
    counts = ", ".join(f"{sum(node.role == role for node in ring.nodes)} {meanings[role]}" for role in roles)
    box = f"0 0 {WIDTH} {points[:, 1].max() + 40:.0f}"
    picture = tag("svg", tag("title", f"{title}: {counts}"), *pieces, viewBox=box, role="img")
    keys = [tag("li", tag("svg", _shape(role), viewBox="-11 -11 22 22"), meanings[role]) for role in roles]
    keys += [
        tag("li", _sample(edge_type, index), shortened(edge_type.name, 40) or "edge")
        for index, edge_type in enumerate(edge_types)
    ]
    notes = ["It shows only what was known at the time."] if ring.timed else []
    if ring.arcs_left_out:
        notes.append(f"Not drawn: {counted(ring.arcs_left_out, 'more edge')}.")
    caption = tag("figcaption", " ".join(notes)) if notes else None
    return tag("figure", picture, tag("ul", *keys, class_="legend"), caption, class_="ring")


def _places(ring: Ring) -> np.ndarray:
    """Lay the nodes out by Kamada and Kawai's springs, and move each to a free place where its label has room."""
    import networkx as nx

    count, graph = len(ring.nodes), nx.Graph()
    graph.add_nodes_from(range(count))
    graph.add_edges_from(arc[:2] for arc in ring.arcs)
    apart = dict(nx.shortest_path_length(graph))
    far = 1 + max(max(lengths.values()) for lengths in apart.values())
    distances = {one: {other: apart[one].get(other, far) for other in graph} for one in graph}
    schema = nx.kamada_kawai_layout(graph, dist=distances)
    wanted = np.array([schema[node] for node in graph])
    wanted = (wanted - wanted.min(axis=0)) / np.maximum(np.ptp(wanted, axis=0), 1e-9)

    lines, gap = min(count, 2 + count // 3), WIDTH / _ACROSS
    free = np.array(
        [
            (x, 40 + line * _STEP)
            for line in range(lines)
            for x in np.arange(gap if line % 2 else gap / 2, WIDTH - gap / 4, gap)
        ]
    )
    if count == 1:
        return free[[_ACROSS // 2]]
    wanted = free.min(axis=0) + wanted * np.ptp(free, axis=0)
    return np.asarray(
        free[scipy.optimize.linear_sum_assignment(scipy.spatial.distance.cdist(wanted, free, "sqeuclidean"))[1]]
    )


def _above(ring: Ring, points: np.ndarray) -> list[bool]:
    """Say of each node whether most of its edges lead down, so that its name hides fewer of them above it."""
    pull = np.zeros(len(points))
    for source, target, _ in ring.arcs:
        down = _unit(points[target] - points[source])[1]
        pull[[source, target]] += down, -down
    return list(pull > 0)


def _label(text: str, above: bool) -> Element:
    """Write a name. A long one is fitted to its place, whatever the reader's font."""
    width = sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)
    fitted = {"textLength": _ROOM, "lengthAdjust": "spacingAndGlyphs"} if width >= _LETTERS - 1 else {}
    return tag("text", text, y=-14 if above else 21, **fitted)


def _labels(nodes: list[RingNode]) -> list[str]:
    """Shorten long names. Those of rows first lose the end and the start that they all share."""
    long = [node.name for node in nodes if node.role != "value" and len(node.name) > _LETTERS]
    start = _shared_start(long)
    end = _shared_start(["".join(reversed(name[start:])) for name in long])
    labels = []
    for node in nodes:
        label = node.name
        if label in long and end > 1:
            label = label[:-end] + "…"
        if node.name in long and len(label) > _LETTERS and start > 1:
            label = "…" + label[min(start, len(label) - _LETTERS + 1) :]
        labels.append(label if len(label) <= _LETTERS else f"{label[:5]}…{label[-5:]}")
    return labels


def _shared_start(names: list[str]) -> int:
    """Count the letters with which several names all start."""
    if len(names) < 2:
        return 0
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))))


def _shape(role: Role) -> Element:
    return tag("path", d=_SHAPES[role], class_=f"node {role}")


def _line(start: np.ndarray, middle: np.ndarray, end: np.ndarray, style: int) -> Element:
    start, end = (point + _CLEAR * _unit(middle - point) for point in (start, end))
    dashes = ["none", "6 3", "1.5 3"][style] if style < 3 else "9 3" + " 1.5 3" * (style - 2)
    return tag("path", d=f"M{_at(start)}Q{_at(middle)} {_at(end)}", stroke_dasharray=dashes, class_="edge")


def _head(node: np.ndarray, towards: np.ndarray) -> Element:
    tip = node - (_CLEAR - 1) * towards
    base, side = tip - 8 * towards, 3.2 * _normal(towards)
    return tag("path", d=f"M{_at(tip)}L{_at(base + side)}L{_at(base - side)}z", class_="head")


def _sample(edge_type: EdgeType, style: int) -> Element:
    start, middle, end = np.array([[-_CLEAR, 0], [18, 0], [36 + _CLEAR, 0]], float)
    head = _head(end, np.array([1.0, 0])) if edge_type.directed else None
    return tag("svg", _line(start, middle, end, style), head, viewBox="0 -8 38 16", class_=_colour(style))


def _colour(style: int) -> str:
    return ("c2", "c1", "c4")[style % 3]


def _unit(vector: np.ndarray) -> np.ndarray:
    return np.asarray(vector / np.hypot(*vector))


def _normal(vector: np.ndarray) -> np.ndarray:
    return _unit(np.array([-vector[1], vector[0]]))


def _at(point: np.ndarray) -> str:
    return f"{point[0]:.1f} {point[1]:.1f}"
