"""A prepared folder with related tables gives what the same tables give in memory."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from dist_cs import CascadeGNN, InputError, PreparedGraph, backtest, prepare
from dist_cs.cascade.features import choosing
from dist_cs.cascade.model import input_to_fit
from dist_cs.cascade.prepared import related
from dist_cs.cascade.settings import resolve
from dist_cs.data.table import held
from dist_cs.engine.group import LocalGroup
from dist_cs.features.links import replay_graph
from tests.related.samples import changed, clinics, fitted, random_database, read, with_column


def prepared(job, folder, **more):
    options = job | more
    pq.write_table(options.pop("rows"), folder / "rows.parquet")
    return prepare(folder / "rows.parquet", out=folder / "graph", workers=1, **options)


@pytest.fixture(scope="module")
def folder(job, tmp_path_factory):
    prepared(job, place := tmp_path_factory.mktemp("bank"))
    return place / "graph"


def test_a_model_scores_and_explains_the_folder_as_it_does_the_tables(job, model, folder):
    graph = PreparedGraph.open(folder, like=model)
    np.testing.assert_array_equal(model.margins(graph), model.margins_)
    top = model.scores_.sort_by("rank")["id"][:2].to_pylist()
    assert model.explain(graph, top)["words"] == model.explain(read(job), top)["words"]


def test_a_fit_of_a_small_folder_chooses_the_same_features(model, folder):
    again = fitted(PreparedGraph.open(folder))
    assert again._model.spec == model._model.spec
    np.testing.assert_allclose(again.scores_["probability"], model.scores_["probability"], atol=1e-6)


@pytest.mark.slow
def test_a_backtest_of_the_folder_is_that_of_the_tables(job, folder):
    both = read(job, horizon="20d"), PreparedGraph.open(folder, horizon="20d")
    results = [backtest(CascadeGNN(budget=5, workers=1, threads=1), one, periods=1) for one in both]
    assert results[0].figures[0]["caught"] == results[1].figures[0]["caught"]
    np.testing.assert_allclose(*(one.scores.sort_by("id")["probability"] for one in results), atol=1e-6)


@pytest.mark.slow
def test_tables_that_are_given_later_replace_those_of_the_folder(job, model, folder):
    other = changed(job, "customers", with_column("age", np.arange(60)))
    margins = model.margins(PreparedGraph.open(folder, like=model, tables=other["tables"]))
    np.testing.assert_array_equal(margins, model.margins(read(other, like=model)))
    assert (margins != model.margins_).any()


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))])
def test_every_feature_of_a_random_schema_is_the_same_on_several_workers(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(related, "_ROWS", 100)
    monkeypatch.setattr(
        choosing,
        "_best",
        lambda history, features, *_: [one for one in features if not one.table or len(one.column) % 2][::2],
    )
    job = random_database(seed)
    job["link"] = [link.replace("=rows", "=device") for link in job["link"]]
    graph, sample = read(job), held(prepared(job, tmp_path))
    model_input = input_to_fit(sample, resolve("cascade", None, {}, timed=True))
    source = model_input.source(True)
    found = model_input.completed(LocalGroup(source.blocks(), source.partitions(source.blocks(), 3), 1)).derived
    for name, values in replay_graph(model_input.spec.history, graph, graph.links).items():
        np.testing.assert_allclose(found[name].values, values, 1e-6, err_msg=name)


def test_rows_without_a_time_are_refused(tmp_path):
    with pytest.raises(InputError, match="related tables only if its rows have a --time"):
        prepared(clinics(), tmp_path)
