"""The picture of a ring, as inline SVG. Shapes tell the nodes apart and dashes the edges, so it needs no colour."""

from collections import Counter, defaultdict
from itertools import takewhile
from typing import NamedTuple
from unicodedata import east_asian_width

import numpy as np
from markupsafe import Markup

from dist_cs.cases.graph_view import EdgeType
from dist_cs.cases.grouping import POPULAR
from dist_cs.cases.rings import Ring, RingNode, Role
from dist_cs.messages import counted
from dist_cs.report.markup import render, shortened
from dist_cs.report.ring_layout import WIDTH, laid_out

CHOICE = (
    "A picture has every edge that its reasons cite, and then the known and queued neighbours that there is room for."
)

_LETTERS = 11  # of a label, which then fits its place
_CLEAR = 11  # from a node's centre to the ends of its edges

_SHAPES: dict[Role, str] = {
    "member": "M-8 0a8 8 0 1 0 16 0a8 8 0 1 0-16 0",
    "queued": "M-7 0a7 7 0 1 0 14 0a7 7 0 1 0-14 0M-2 0a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
    "costly": "M0-10L9.5 7H-9.5z",
    "cleared": "M-6-6h12v12h-12zM-3.5 0l2.5 3l4.5-6",
    "other": "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
    "value": "M0-9L9 0L0 9L-9 0z",
}
_STAR = "M0-13l3.8 8 8.6 1-6.3 6 1.6 8.5L0 6.3l-7.7 4.2 1.6-8.5-6.3-6 8.6-1z"


class _Line(NamedTuple):
    path: str
    heads: str
    style: int
    cited: bool = False

    @property
    def dashes(self) -> str:
        return ["none", "6 3", "1.5 3"][self.style] if self.style < 3 else "9 3" + " 1.5 3" * (self.style - 2)

    @property
    def colour(self) -> str:
        return ("c2", "c1", "c4")[self.style % 3]


class _Mark(NamedTuple):
    node: RingNode
    at: complex
    shape: str
    label: str
    size: str
    above: bool

    @property
    def long(self) -> bool:
        """Whether the label must be fitted to its place, whatever the reader's font."""
        return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in self.label) >= _LETTERS - 1


def ring_figure(ring: Ring, title: str, members: str) -> Markup:
    """Draw a ring with its legend. `members` is what the legend calls the nodes that it is about."""
    points, drawn = laid_out(ring)
    edge_types = sorted({ring.arcs[arc][2] for arc in drawn})
    other, costly = (f"known {shortened(word, 20)}" for word in ring.class_words)
    meanings: dict[Role, str] = {
        "member": members,
        "queued": "also queued",
        "costly": costly,
        "cleared": other,
        "other": "no known label",
        "value": "shared value",
    }
    counts = Counter(node.role for node in ring.nodes)
    keys = [(_STAR, "member", "its top row" if counts["member"] > 1 else members)]
    keys += [(_SHAPES[role], role, words) for role, words in meanings.items() if counts[role] > (role == "member")]
    places = zip(ring.nodes, points.tolist(), labels(ring.nodes), _above(ring, drawn, points), strict=True)
    marks = [
        _Mark(node, at, _SHAPES[node.role] if place else _STAR, label, _size(node), above)
        for place, (node, at, label, above) in enumerate(places)
    ]
    return render(
        "ring.html",
        title=f"{title}: " + ", ".join(f"{counts[role]} {words}" for role, words in meanings.items() if counts[role]),
        ring=ring,
        width=WIDTH,
        height=round(points.imag.max()) + 40,
        lines=_lines(ring, drawn, points, edge_types),
        marks=marks,
        meanings=meanings,
        keys=keys,
        samples=[
            (kind, _line(-_CLEAR, 36 + _CLEAR, 0, [False, kind.directed], at)) for at, kind in enumerate(edge_types)
        ],
        left_out=ring.arcs_left_out + len(ring.arcs) - len(drawn),
    )


def labels(nodes: list[RingNode]) -> list[str]:
    """Shorten long names, so that no two come out alike."""
    alike = defaultdict(list)
    for place, node in enumerate(nodes):
        if len(node.name) > _LETTERS:
            alike[node.link].append(place)
    found = [node.name for node in nodes]
    for places in alike.values():
        for place, label in zip(places, _told_apart([found[place] for place in places]), strict=True):
            found[place] = label
    names = defaultdict(set)
    for node, label in zip(nodes, found, strict=True):
        names[label].add(node.name)
    return [
        label if len(names[label]) == 1 or label == node.name else f"{label[: _LETTERS - 3]}#{place + 1}"
        for place, (node, label) in enumerate(zip(nodes, found, strict=True))
    ]


def _told_apart(names: list[str]) -> list[str]:
    """Give each name its start, or else the stretch in which it first differs from the one that is most like it."""
    found = []
    for name in names:
        shared = max((_shared_start(name, other) for other in names if other != name), default=0)
        start = min(shared - 3, len(name) - _LETTERS + 1)
        if not shared:
            found.append(f"{name[:5]}…{name[-5:]}")
        elif shared < _LETTERS - 1:
            found.append(name[: _LETTERS - 1] + "…")
        elif start + _LETTERS - 1 >= len(name):
            found.append("…" + name[start:])
        else:
            found.append(f"…{name[start:][: _LETTERS - 2]}…")
    return found


def _shared_start(name: str, other: str) -> int:
    """Count the letters with which two names both start."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(name, other, strict=False))))


def _size(node: RingNode) -> str:
    if node.role == "value":
        return counted(node.degree, "row")
    return counted(node.degree, "edge") if node.degree > POPULAR else ""


def _above(ring: Ring, drawn: list[int], points: np.ndarray) -> list[bool]:
    """Say of each node whether most of its edges lead down, so that its name hides fewer of them above it."""
    pull = np.zeros(len(points))
    for source, target, _ in (ring.arcs[arc] for arc in drawn):
        down = _unit(points[target] - points[source]).imag
        pull[[source, target]] += down, -down
    return list(pull > 0)


def _lines(ring: Ring, drawn: list[int], points: np.ndarray, edge_types: list[EdgeType]) -> list[_Line]:
    """Give each pair of nodes one line for each type of edge, with a head at each end that an edge leads to."""
    heads: dict[tuple[int, int, EdgeType], list[bool]] = {}
    for source, target, kind in (ring.arcs[arc] for arc in drawn):
        ends = heads.setdefault((min(source, target), max(source, target), kind), [False, False])
        ends[target > source] |= kind.directed
    cited, bends, lines = {frozenset(arc[:2]) for arc in ring.arcs[: ring.cited]}, Counter[tuple[int, int]](), []
    for (one, other, kind), ends in heads.items():
        line = _line(points[one], points[other], 14 * bends[one, other], ends, edge_types.index(kind))
        lines.append(line._replace(cited=frozenset((one, other)) in cited))
        bends[one, other] += 1
    return lines


def _line(start: complex, end: complex, bend: float, heads: list[bool], style: int) -> _Line:
    middle = (start + end) / 2 + 1j * bend * _unit(end - start)
    ways = [_unit(middle - point) for point in (start, end)]
    tips = [point + _CLEAR * way for point, way in zip((start, end), ways, strict=True)]
    arrows = [
        f"M{_at(tip - way)}L{_at(tip + (7 + 3.2j) * way)}L{_at(tip + (7 - 3.2j) * way)}z"
        for tip, way, head in zip(tips, ways, heads, strict=True)
        if head
    ]
    return _Line(f"M{_at(tips[0])}Q{_at(middle)} {_at(tips[1])}", "".join(arrows), style)


def _unit(vector: complex) -> complex:
    return vector / abs(vector)


def _at(point: complex) -> str:
    return f"{point.real:.1f} {point.imag:.1f}"
