"""Links, edge types and time keep what a plain graph has: the same bits on any workers, after a resume, and saved."""

import re

import numpy as np
import pyarrow.compute as pc
import pytest

from dist_cs import DistCSWarning, Graph, InputError, load
from dist_cs.cascade.stages import boosting
from dist_cs.engine import checkpoints
from dist_cs.read.subsets import TEST, TRAIN, VALID
from tests.events import DAY, MOMENT, READERS, TIMED, brief_fits, cascade, changed, event_tables  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")

GIVEN = event_tables()
KINDS = ["a delay", "a horizon, types and a link", "no time"]


@pytest.fixture(scope="module")
def models():
    return {kind: cascade().fit(READERS[kind](GIVEN)) for kind in KINDS}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_two_ray_actors_give_the_bits_of_one_process(kind, monkeypatch):
    monkeypatch.setattr(boosting, "_MOST_ROUNDS", 1_000)  # as the workers have it
    graph = READERS[kind](GIVEN)
    alone, model = cascade().fit(graph), cascade(workers=2).fit(graph)
    assert model.run_["workers"] == 2
    assert model.scores_ == alone.scores_
    ids = graph.ids[-3:].to_pylist()
    assert model.explain(graph, ids) == alone.explain(graph, ids)


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_repeats_the_fit_from_its_own_schema(models, kind, tmp_path):
    models[kind].save(tmp_path)
    model = load(tmp_path)
    files = {
        "a delay": (GIVEN["tx"], None, None),
        "a horizon, types and a link": (GIVEN["accounts"].drop("fraud"), GIVEN["payments"], GIVEN["cases"]),
        "no time": (GIVEN["accounts"], {"refers": GIVEN["referrals"], "pays": GIVEN["payments"]}, None),
    }
    nodes, edges, labels = files[kind]
    margins = model.margins(Graph.read(nodes, edges, labels=labels, like=model))
    np.testing.assert_array_equal(margins, models[kind].margins_)


@pytest.mark.parametrize("kind", KINDS)
def test_a_resumed_fit_is_the_unbroken_fit(models, kind, tmp_path, monkeypatch):
    save = checkpoints.Checkpoints.save

    def stop(self, state):
        save(self, state)
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "TIME_SHARE", float("inf"))
    graph = READERS[kind](GIVEN)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.Checkpoints, "save", stop)
        with pytest.raises(KeyboardInterrupt):
            cascade().fit(graph, checkpoint=tmp_path)
    name, column = ("tx", "card") if kind == "a delay" else ("accounts", "device")
    other = {**GIVEN, name: changed(GIVEN[name], **{column: GIVEN[name][column][::-1]})}
    with pytest.raises(InputError, match="other links"):
        cascade().fit(READERS[kind](other), checkpoint=tmp_path, resume=True)
    resumed = cascade().fit(graph, checkpoint=tmp_path, resume=True)
    assert resumed.run_["resumed"]
    assert resumed.scores_ == models[kind].scores_


def test_timed_rows_are_split_by_time_and_learn_only_from_labels_whose_delay_had_passed(models):
    model, times = models["a delay"], GIVEN["tx"]["ts"].to_numpy()
    train, valid, test = (times[model.split_ == part] for part in (TRAIN, VALID, TEST))
    assert train.max() < valid.min() <= valid.max() < test.min() - 7 * DAY
    assert test.max() <= times.max() - 7 * DAY
    assert len(test) == pytest.approx(0.2 * np.count_nonzero(times <= times.max() - 7 * DAY), abs=2)
    in_use = cascade(stages=0).fit(READERS["a delay"](GIVEN, no_test=True))
    assert times[in_use.split_ == VALID].max() == test.max()
    assert not (in_use.split_ == TEST).any()


def test_from_ranks_only_the_later_rows_and_changes_no_score(models):
    model, later = models["a delay"], GIVEN["tx"]["ts"].to_numpy() >= MOMENT
    scores = model.score_table(Graph.read(GIVEN["tx"], like=model, from_=MOMENT))
    assert scores.select(["id", "probability"]) == model.scores_.filter(later).select(["id", "probability"])
    assert sorted(scores["rank"].to_pylist()) == list(range(1, later.sum() + 1))


def test_the_values_of_a_link_are_only_ids(models):
    model, tx = models["a delay"], GIVEN["tx"]
    renamed = changed(tx, card=pc.utf8_reverse(tx["card"]), merchant=pc.utf8_upper(tx["merchant"]))
    np.testing.assert_array_equal(model.margins(Graph.read(renamed, like=model)), model.margins_)


def test_reasons_name_a_link_in_words_that_were_true_at_the_rows_time(models):
    model, tx = models["a delay"], GIVEN["tx"]
    times, fraud = tx["ts"].to_numpy(), tx["fraud"].to_numpy() == 1
    ids = tx["id"].filter(fraud).to_pylist()
    checked = 0
    for reason in model.explain(Graph.read(tx, like=model), ids).to_pylist():
        link, _, family = reason["code"].partition(".")
        if reason["kind"] == "link" and link in ("card", "merchant"):
            row, values = int(reason["id"][1:]), tx[link].to_numpy()
            assert reason["words"].startswith(f"{link} {values[row]}: ")
            if family == "known_costly":
                known = np.count_nonzero((values == values[row]) & fraud & (times + 7 * DAY < times[row]))
                assert sum(map(int, re.findall(r"(\d+) known fraud", reason["words"]))) == known
                checked += known > 0
    assert checked


def test_confirmed_cases_are_inputs_and_never_queued(models):
    model = models["a horizon, types and a link"]
    graph = READERS["a horizon, types and a link"](GIVEN, like=model)
    queue = set(model.set_params(budget=60).queue(graph)["id"].to_pylist())
    model.set_params(budget=None)
    assert queue == set(graph.ids.to_pylist()) - set(GIVEN["cases"]["id"].to_pylist())
    assert model.uses_labels_


def test_a_type_that_the_fit_never_saw_is_left_out_with_a_warning(models):
    model = models["no time"]
    edges = {"pays": GIVEN["payments"], "refers": GIVEN["referrals"], "likes": GIVEN["referrals"][::2]}
    with pytest.warns(DistCSWarning, match='never saw edges of the type "likes"'):
        margins = model.margins(Graph.read(GIVEN["accounts"], edges, like=model))
    np.testing.assert_array_equal(margins, model.margins_)


def test_only_the_type_of_an_edge_can_tell_the_label():
    fraud = np.random.default_rng(0).random(200) < 0.3
    edges = {"source": np.arange(200), "target": np.roll(np.arange(200), 1), "type": np.where(fraud, "cash", "wire")}
    graph = Graph.read({"id": np.arange(200), "fraud": fraud}, edges, label="fraud", edge_type="type", trust="type")
    model = cascade().fit(graph)
    tested = model.split_ == TEST
    assert model.margins_[tested & fraud].min() > model.margins_[tested & ~fraud].max()


def test_a_test_period_with_far_more_cases_than_expected_gets_a_warning():
    tx = GIVEN["tx"].drop("confirmed")
    drifted = changed(tx, fraud=np.where(np.arange(len(tx)) > 520, 1, tx["fraud"]))
    model = cascade(stages=0).fit(Graph.read(drifted, link="card", drop="merchant", **TIMED))
    assert any("catches were expected" in message for message in model.warnings_)
