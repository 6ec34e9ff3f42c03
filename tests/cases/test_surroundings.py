"""What the words of a reason and the ring of a picture say of a row's surroundings."""

import re

import numpy as np
import pytest

from dist_cs import CascadeGNN, Graph
from dist_cs.cascade.reasons.words import GraphWords
from dist_cs.cases.in_memory import MemoryView
from dist_cs.cases.rings import MOST_ARCS, MOST_NODES, Cited, ring_of
from dist_cs.decision.reason_words import beside_usual
from tests.events import MOMENT, READERS, event_tables

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")


def view(graph, held_out=()):
    return MemoryView(graph, ~np.isin(np.arange(len(graph)), held_out))


def words(graph, row, held_out=()):
    return GraphWords(view(graph, held_out), np.array([row]), [(row, other) for other in range(len(graph))])


def roles(ring):
    return {node.name: node.role for node in ring.nodes}


@pytest.fixture(scope="module")
def accounts():
    rows = {
        "id": ["me", "u17", "u18", "u19", "u20"],
        "amount": [9_400, 120, 120, 120, 90],
        "country": ["nz", "fr", "fr", "fr", None],
        "device": ["d1", None, "d1", "d1", "d2"],
        "fraud": [None, 1, 0, 1, None],
    }
    edges = {
        "pays": {"source": ["me", "u18", "me", "u20"], "target": ["u17", "me", "u20", "me"]},
        "refers": {"source": ["u17"], "target": ["u19"]},
    }
    return Graph.read(rows, edges, link="device", label="fraud")


def test_a_reason_gives_the_direction_and_the_standing(accounts):
    mine = words(accounts, 0)
    assert [mine.neighbour(0, node) for node in range(1, 5)] == [
        "pays u17, known fraud",
        "pays from u18 (same device d1), known not fraud",
        "shares device d1 with u19, known fraud",
        "pays to and from u20",
    ]
    assert mine.link(0, "device") == "device d1: 2 other rows, 1 known fraud"
    assert words(accounts, 1).link(1, "device") == "no device"
    assert words(accounts, 4).link(4, "device") == "device d2: no other row"
    assert words(accounts, 3).link(3, "device") == "device d1: 2 other rows"  # its own label is no reason
    assert words(accounts, 4).company(0) == "1 known fraud among its 3 neighbours"


def test_close_values_get_the_digits_that_tell_them_apart():
    assert beside_usual("rate", 0.12341, 0.12344) == "rate 0.12341 (usual 0.12344)"


def test_a_label_that_is_held_out_is_neither_said_nor_drawn(accounts):
    mine = words(accounts, 0, held_out=[1, 3])
    assert mine.neighbour(0, 1) == "pays u17"
    assert mine.link(0, "device") == "device d1: 2 other rows"
    assert "costly" not in roles(ring_of(view(accounts, [1, 3]), np.array([0]), np.array([0]))).values()


def test_a_ring_has_each_nodes_role_and_each_edges_type_and_direction(accounts):
    ring = ring_of(view(accounts), np.array([0]), np.array([0, 4]))
    assert roles(ring) == {
        **{"me": "member", "u20": "queued", "d1": "value"},
        **{"u17": "costly", "u18": "cleared", "u19": "costly"},
    }
    assert {
        f"{ring.nodes[one].name} {edge_type.name} {ring.nodes[other].name}" for one, other, edge_type in ring.arcs
    } == {
        *("me pays u17", "u18 pays me", "me pays u20", "u20 pays me", "u17 refers u19"),
        *("me device d1", "u18 device d1", "u19 device d1"),
    }


def test_the_ring_of_a_hub_is_small_and_keeps_the_wanted_and_the_costly():
    row = np.arange(2_000)
    edges = {"source": np.append(row[1:], row[1:-1]), "target": np.append(row[1:] * 0, row[2:])}
    graph = Graph.read({"id": row, "x": row % 3, "fraud": (row > 1_990).astype(int)}, edges, label="fraud")
    ring = ring_of(view(graph), row[:1], row[:1], {0: Cited([700], "")})
    assert len(ring.nodes) <= MOST_NODES
    assert len(ring.arcs) <= MOST_ARCS
    assert ring.nodes[0].degree == 1_999
    assert roles(ring).keys() >= {"700", *map(str, range(1_991, 2_000))}


def test_a_hub_in_a_case_does_not_crowd_out_its_ring():
    row = np.arange(300)
    edges = {"source": [*row[1:], 1, 2, 3, 4], "target": [*row[1:] * 0, 2, 3, 4, 1]}
    graph = Graph.read({"id": row, "x": row % 3, "fraud": (row > 200).astype(int)}, edges, label="fraud")
    drawn = roles(ring_of(view(graph), row[:4], row[:4]))
    assert "4" in drawn
    assert list(drawn.values()).count("costly") == 3


def test_a_late_member_of_a_large_case_is_drawn_as_a_member():
    row = np.arange(40)
    graph = Graph.read({"id": row, "x": row % 3}, {"source": row[:-1], "target": row[1:]})
    assert set(roles(ring_of(view(graph), row[:30], row[:30])).values()) == {"member"}


@pytest.mark.parametrize("kind", ["no labels as inputs", "a delay", "dated labels, links of one kind"])
def test_words_and_rings_of_timed_rows_are_the_same_without_the_future(kind):
    given = event_tables()
    whole, then = READERS[kind](given), READERS[kind](given, as_of=str(MOMENT))
    assert len(then) < len(whole)

    def seen(graph, row):
        ring, others = ring_of(view(graph), np.array([row]), np.array([row])), range(0, row, 3)
        said = GraphWords(view(graph), np.array([row]), [(row, other) for other in others])
        arcs = {(ring.nodes[one].name, ring.nodes[other].name, edge_type) for one, other, edge_type in ring.arcs}
        return set(ring.nodes), arcs, [said.neighbour(row, other) for other in others]

    rows = range(len(then) - 10, len(then))
    assert [seen(whole, row) for row in rows] == [seen(then, row) for row in rows]
    shows_fraud = any("known fraud" in str(seen(whole, row)) for row in rows)
    assert shows_fraud == (kind != "no labels as inputs")


def test_the_ages_of_timed_edges_have_their_unit():
    graph = READERS["a horizon"](event_tables())
    model = CascadeGNN(stages=0).fit(graph)
    reasons = model.explain(graph, graph.ids.to_pylist(), top=50).to_pylist()
    said = [reason["words"] for reason in reasons if reason["code"].endswith(".age")]
    span = r"([\d.,]+ (day|hour|minute|second)s|never)"
    ages = [one for one in said if re.fullmatch(rf"edges \w+: [a-z ]+ age {span} \(usual {span}\)", one)]
    counts = [one for one in said if re.match(r"edges \w+: count in about the last [\w ]+ [\d.]+ \(usual", one)]
    assert ages
    assert counts
    assert sorted(set(said) - {*ages, *counts}) == []
    assert max(float(days) for one in ages for days in re.findall(r"([\d.]+) days", one)) <= 120  # the data's span
