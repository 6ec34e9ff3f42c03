"""Whatever is dated from a moment on, in any table, changes no bit of what came before."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import dist_cs
from dist_cs.features.declarations import History
from dist_cs.features.links import replay_graph
from dist_cs.features.routes import candidates
from dist_cs.store.records import to_state
from tests.related.samples import STEPS, fitted, later, random_database, read

MOMENT = 45


def seeds(quick, count=6):
    return pytest.mark.parametrize(
        "seed", [pytest.param(one, marks=[pytest.mark.slow] * (one >= quick)) for one in range(count)]
    )


def with_another_future(job, seed):
    """Delete some of the later rows of every table, give the others new times and cells, and shuffle the tables."""
    rng = np.random.default_rng(seed)

    def rewritten(table, time="at"):
        if time not in table.column_names:
            return table
        late = table[time].to_numpy() >= MOMENT
        columns = {}
        for name in table.column_names:
            places = np.arange(len(table))
            if name != "id":
                places[late] = rng.permutation(places[late])
            columns[name] = table[name].take(places)
        columns[time] = np.where(late, rng.integers(MOMENT, STEPS + 5, len(table)), table[time].to_numpy())
        columns["x"] = pa.compute.if_else(late, 1e6, columns["x"])
        columns["kind"] = pa.compute.if_else(late, "new", columns["kind"])
        return pa.table(columns).filter(~late | (rng.random(len(table)) < 0.7))

    tables = {name: one | {"source": rewritten(one["source"])} for name, one in job["tables"].items()}
    for one in tables.values():
        one["source"] = one["source"].take(rng.permutation(len(one["source"])))
    rows = rewritten(job["rows"])
    if "known" in rows.column_names:
        known = rows["known"].to_numpy()
        known = np.where(known < MOMENT, known, np.where(rng.random(len(rows)) < 0.5, MOMENT, np.nan))
        rows = rows.drop_columns(["y", "known"]).append_column("y", [np.isfinite(known).astype(int)])
        rows = rows.append_column("known", pa.array(known, from_pandas=True))
    return job | {"rows": rows, "tables": tables}


def assert_same_model(one, other):
    np.testing.assert_equal(to_state(one._model), to_state(other._model))
    np.testing.assert_array_equal(one.margins_, other.margins_)


@seeds(4, 24)
def test_no_feature_that_could_be_chosen_sees_the_future(seed):
    job = random_database(seed)
    graph, other = read(job), read(with_another_future(job, seed))
    history = History({str(place): one for place, one in enumerate(candidates(graph, True)[::3])}, graph.database.links)
    before, after = (np.stack(list(replay_graph(history, one, one.links).values())) for one in (graph, other))
    np.testing.assert_array_equal(before[:, graph.times < MOMENT], after[:, other.times < MOMENT])
    asked = np.random.default_rng(seed).random(len(graph)) < 0.3
    some = replay_graph(history, graph, graph.links, asked=asked)
    np.testing.assert_array_equal(np.stack(list(some.values())), before[:, asked])


@seeds(1)
def test_a_saved_models_earlier_scores_and_a_fit_as_of_then_keep_their_bits(seed, tmp_path):
    job = random_database(seed)
    other = with_another_future(job, seed)
    model = fitted(read(job, as_of=MOMENT))
    assert any(one.table for one in model._model.spec.history.features.values())
    assert_same_model(model, fitted(read(other, as_of=MOMENT)))
    model.save(tmp_path)
    loaded = dist_cs.load(tmp_path)
    for graph in (later(job, loaded), later(other, loaded)):
        np.testing.assert_array_equal(loaded.margins(graph)[graph.times < MOMENT], model.margins_)


@seeds(0)
def test_so_do_those_of_entities_under_a_horizon(seed, tmp_path):
    job = random_database(seed, entities=True)
    other = with_another_future(job, seed)
    model = fitted(read(job, as_of=MOMENT))
    assert model._model.spec.related.features
    assert_same_model(model, fitted(read(other, as_of=MOMENT)))
    model.save(tmp_path)
    loaded = dist_cs.load(tmp_path)
    np.testing.assert_array_equal(loaded.margins(later(other, loaded, as_of=MOMENT)), model.margins_)


@seeds(3)
def test_an_entity_at_an_earlier_moment_has_the_features_that_it_had_then(seed):
    graph = read(random_database(seed, entities=True))
    history = History(
        {str(place): one for place, one in enumerate(candidates(graph, False)[::3])}, graph.database.links
    )
    then = graph.as_of(MOMENT)
    looking_back = replace(then, database=replace(then.database, tables=graph.database.tables))
    np.testing.assert_equal(replay_graph(history, looking_back, ()), replay_graph(history, then, ()))
