"""A graph that cannot fit is refused before the work, and one that can is not."""

import pytest

from dist_cs import CascadeGNN, InputError
from dist_cs.cascade import sizing
from dist_cs.cascade.fitting import FitState, Fitting
from dist_cs.cascade.model import input_to_fit
from dist_cs.cascade.settings import resolve
from dist_cs.engine import capacity, launch
from dist_cs.engine.blocks import cut_blocks
from dist_cs.engine.group import LocalGroup
from dist_cs.engine.partition import partitions
from tests.graphs import split_graph


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        (100_000, r"Cutting this graph into blocks needs at least 0\.000\d+ GB, but this machine allows 0\.0001 GB"),
        (500_000, r"This graph needs at least 0\.00\d+ GB.*--address and --workers"),
    ],
)
def test_too_large_a_graph_is_refused_before_it_is_cut(monkeypatch, limit, message):
    monkeypatch.setattr(sizing, "memory_limit", lambda: limit)
    monkeypatch.setattr(launch, "cut_blocks", lambda *_: pytest.fail("the graph was cut"))
    with pytest.raises(InputError, match=message):
        CascadeGNN(workers=2).fit(split_graph())


def test_too_large_a_share_for_a_workers_machine_is_refused(monkeypatch):
    monkeypatch.setattr(capacity, "memory_limit", lambda: 500_000)
    with pytest.raises(InputError, match=r"A share of 600 nodes needs at least .* more machines with --workers"):
        CascadeGNN().fit(split_graph())


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("method", ["cascade", "gnn", "mlp"])
def test_the_estimate_is_no_more_than_the_workers_come_to_hold(monkeypatch, method, preset):
    graph = split_graph()
    blocks = cut_blocks(graph.arcs, False)
    settings = resolve(method, preset, {"epochs": 51})
    model_input = input_to_fit(graph, settings)
    group = LocalGroup(blocks, partitions(model_input.wiring, blocks, 2), 1)
    state = FitState.start(model_input, graph.split, settings, 0)

    def held():
        parts = [
            (*w.tables.values(), *w.partition.sets[0].incoming, *w.partition.sets[0].outgoing) for w in group.workers
        ]
        return sum(array.nbytes for arrays in parts for array in arrays)

    most = max(held() for _ in Fitting(group, model_input, graph.split, state, 0, 1).steps())
    monkeypatch.setattr(capacity, "memory_limit", lambda: most)
    sizing.check_workers(group, state.model)
    monkeypatch.setattr(capacity, "memory_limit", lambda: most // 5)
    with pytest.raises(InputError):
        sizing.check_workers(group, state.model)
