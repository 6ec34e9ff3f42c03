"""What a fit makes of related tables, for each kind of label."""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import dist_cs
from dist_cs import CascadeGNN, Graph, InputError, backtest
from dist_cs.cascade.features import choosing
from dist_cs.data.task import training_set_of
from dist_cs.features.aggregates import describe
from dist_cs.features.declarations import History
from dist_cs.features.links import replay_graph
from dist_cs.features.routes import candidates
from dist_cs.metrics import auroc
from dist_cs.read.subsets import TEST
from tests.related.samples import HOUR, START, changed, clinics, fitted, later, read, with_column


def auroc_on_test_rows(model):
    scores = model.scores_ if model.past_scores_ is None else model.past_scores_
    tested = scores.filter(pc.field("split") == "test")
    return auroc(tested["probability"].to_numpy(), tested["label"].to_numpy())


def every_feature(graph):
    named = {describe(one).name: one for one in candidates(graph, graph.timed)}
    assert len(named) == len(candidates(graph, graph.timed))
    return replay_graph(History(named, graph.database.links), graph, graph.links)


def leading(model):
    return max(model.reliance_, key=lambda one: one["share"])["name"].partition(":")[0]


def test_features_are_what_their_names_say(job):
    found, tables = every_feature(read(job)), {name: one["source"].to_pandas() for name, one in job["tables"].items()}
    accounts, logins = tables["accounts"].set_index("account_id"), tables["logins"].sort_values(["at", "seconds"])
    for row in job["rows"].to_pandas().iloc[300::100].itertuples():
        owner = accounts.owner_id[row.payer]
        earlier = logins[logins["at"] < row.ts]
        own, theirs = earlier[earlier.account == row.payer], earlier[earlier.account.map(accounts.owner_id) == owner]
        days = (row.ts - theirs["at"]).dt.total_seconds() / 86_400
        expected = {
            "payer: time since opened": (row.ts - accounts.opened[row.payer]).total_seconds(),
            "payer's owner: age": tables["customers"].age[owner],
            "payer's owner: country=fr": float(tables["customers"].country[owner] == "fr"),
            "payer's owner's accounts: rows so far": (accounts.owner_id == owner).sum(),
            "payer's logins: mean seconds so far": own.seconds.mean(),
            "payer's logins: last seconds": own.seconds.iloc[-1],
            "payer's logins: rows with result=failed so far": (own.result == "failed").sum(),
            "payer's owner's accounts' logins: rows in about the last week": np.exp(-days / 7).sum(),
            "payer's owner's accounts' logins: time since the last row": days.min() * 86_400,
        }
        assert {name: found[name][row.Index] for name in expected} == pytest.approx(expected, 1e-4)


def test_events_are_judged_by_what_happened_two_keys_away(job, model):
    alone = fitted(Graph.read(job["rows"], label="fraud", time="ts", label_delay="2d", link="payer"))
    assert auroc_on_test_rows(model) > 0.85 > 0.75 > auroc_on_test_rows(alone)
    assert leading(model) == "payer's owner's accounts' logins"
    assert len(model._model.features.derived.is_text) <= choosing.CHOSEN + 2 < len(candidates(read(job), True))
    top = model.scores_.sort_by("rank")["id"][:5].to_pylist()
    assert any("'s owner's accounts' logins: " in words for words in model.explain(read(job), top)["words"].to_pylist())


def test_a_loaded_model_needs_only_the_sources_in_any_order_and_format(job, model, tmp_path):
    model.save(tmp_path / "model")
    loaded, files = dist_cs.load(tmp_path / "model"), {}
    for name, one in job["tables"].items():
        files[name.upper()] = tmp_path / f"{name}.csv"
        one["source"].to_pandas().sample(frac=1, random_state=0).to_csv(files[name.upper()], index=False)
    np.testing.assert_array_equal(loaded.margins(Graph.read(job["rows"], like=loaded, tables=files)), model.margins_)


@pytest.mark.slow
def test_only_train_labels_choose_the_features(job, model):
    graph, labels = read(job), job["rows"]["fraud"].to_numpy()
    flipped = read(job, rows=with_column("fraud", np.where(model.split_ == TEST, 1 - labels, labels))(job["rows"]))
    assert fitted(flipped)._model.spec == model._model.spec
    assert (flipped.labels != graph.labels).sum() > 200


def test_an_entity_is_judged_by_its_childrens_parents():
    job = clinics()
    model = fitted(read(job))
    assert auroc_on_test_rows(model) > 0.85
    assert leading(model) == "claims"
    claims, ages = (job["tables"][name]["source"] for name in ("claims", "patients"))
    mean_age = ages["age"].to_numpy()[claims["patient"].to_numpy()][claims["clinic"].to_numpy() == 7].mean()
    for one in (job, changed(job, "claims", time=None, drop=["filed"])):
        assert every_feature(read(one))["claims: mean patient's age so far"][7] == pytest.approx(mean_age)
    few = later(job | {"rows": job["rows"].slice(5, 20).drop_columns("fraud")}, model)
    np.testing.assert_array_equal(model.margins(few), model.margins_[5:25])


def test_an_entity_is_asked_about_at_moments_under_a_horizon():
    job = clinics(dated=True)
    model = fitted(read(job))
    assert auroc_on_test_rows(model) > 0.75
    cases = job["rows"].drop_columns("beds").drop_null()
    with pytest.raises(InputError, match="The related tables and the labels are dated, but without --horizon"):
        fitted(
            read(
                job,
                horizon=None,
                positives_only=True,
                rows=job["rows"].drop_columns(["fraud", "confirmed"]),
                labels=cases,
            )
        )


@pytest.mark.parametrize("kind", ["events", "entities"])
@pytest.mark.slow
def test_a_backtests_period_is_a_fit_as_of_its_start(job, kind):
    job = job | {"horizon": "20d"} if kind == "events" else clinics(dated=True)
    graph = read(job)
    result = backtest(CascadeGNN(budget=5, stages=0, workers=1, threads=1), graph, periods=1)
    start = graph.timeline.clock.spelt(graph.now - graph.timeline.horizon)
    then = fitted(read(job, as_of=start, no_test=True, **({"horizon": None} if graph.timed else {})))
    scores = then.score_table(later(job, then, from_=start)) if graph.timed else then.scores_
    same = scores.take(pc.index_in(result.scores["id"], scores["id"].combine_chunks()))
    assert same["probability"] == result.scores["probability"]


def test_many_links_are_cut_down_to_the_chosen_features(monkeypatch):
    rng, computed = np.random.default_rng(0), []
    links = {f"k{number}": rng.integers(40, size=800) for number in range(7)}
    rows = links | {"ts": np.arange(800), "y": (rng.random(800) < np.where(links["k3"] < 5, 0.6, 0.05)).astype(int)}
    original = dist_cs.features.links.replay
    monkeypatch.setattr(
        dist_cs.features.links,
        "replay",
        lambda plan, *rest: (computed.append((len(plan.history.features), rest[-1])), original(plan, *rest))[1],
    )
    model = fitted(Graph.read(rows, label="y", time="ts", label_delay=5, link=list(links)))
    assert sum(count for count, asked in computed if asked is not None) > 600
    assert [count < 200 for count, asked in computed if asked is None] == [True]
    assert leading(model) == "k3"


def test_a_bare_date_counts_from_the_end_of_its_day_but_a_parent_from_its_start():
    day = date(2024, 1, 1)
    tables = {
        "cards": {
            "source": {"card": [1, 2], "issued": [day, date(2024, 1, 6)], "limit": [10, 20]},
            "key": "card",
            "time": "issued",
        },
        "alerts": {"source": {"card": [1, 1], "on": [day, date(2024, 1, 2)]}, "time": "on", "link": "card=cards"},
    }
    rows = {"card": [1, 1, 1, 2], "ts": START + HOUR * np.array([9, 24, 33, 34])}
    found = every_feature(Graph.read(rows, time="ts", link="card=cards", tables=tables))
    assert found["card's alerts: rows so far"].tolist() == [0, 1, 1, 0]
    np.testing.assert_array_equal(found["card: limit"], [10, 10, 10, np.nan])


def test_a_timeless_child_is_seen_whole_however_long_it_is():
    orders = {"id": np.arange(3), "ts": [5, 1, 9]}
    items = {"order": np.arange(10_000) % 2, "price": np.arange(10_000) % 4}
    found = every_feature(
        Graph.read(orders, time="ts", tables={"items": {"source": items, "link": "order=rows", "timeless": True}})
    )
    assert found["items: total price so far"].tolist() == [5_000, 10_000, 0]


def test_a_parents_column_that_gives_the_label_away_is_refused():
    job = clinics()
    status = {
        "clinic": job["rows"]["id"],
        "status": np.array(["open", "shut", "sued"])[job["rows"]["fraud"].to_numpy() * (1 + np.arange(240) % 2)],
    }
    job = job | {"link": "id=licences", "tables": job["tables"] | {"licences": {"source": status, "key": "clinic"}}}
    with pytest.raises(
        InputError, match=r'"licences.status" alone .* "drop" of the table "licences".* --trust "licences.status"'
    ):
        fitted(read(job))
    assert training_set_of(read(job, trust="licences.status"), 0).rows.database


def test_a_parents_date_from_afterwards_is_refused(job):
    hit = job["rows"].filter(pc.field("fraud") == 1).group_by("payer").aggregate([("ts", "count")])
    often = pc.is_in(
        job["tables"]["accounts"]["source"]["account_id"],
        hit.filter(pc.field("ts_count") > 3)["payer"].combine_chunks(),
    )
    closed = pa.array(np.full(len(often), START + 3_000 * HOUR), mask=~often.to_numpy())
    with pytest.raises(InputError, match=r'"accounts.closed" holds dates from after their rows'):
        fitted(read(changed(job, "accounts", with_column("closed", closed))))


@pytest.mark.parametrize("dated", [False, True])
def test_a_childs_column_that_was_filled_in_afterwards_is_refused(dated):
    job = clinics(dated=dated)
    audited = with_column("audited", lambda claims: job["rows"]["fraud"].take(claims["clinic"]))
    with pytest.raises(InputError, match=r'"claims.audited" alone .* "drop" of the table "claims"'):
        fitted(read(changed(job, "claims", audited)))


def test_a_table_that_only_cases_have_is_refused():
    job = clinics()
    letters = {"source": job["rows"].filter(pc.field("fraud") == 1).select(["id"]), "link": "id=rows"}
    with pytest.raises(InputError, match=r'made from the table "letters", all but gives away .* --trust "letters"'):
        fitted(read(job, tables=job["tables"] | {"letters": letters}))
