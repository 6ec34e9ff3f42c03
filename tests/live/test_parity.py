"""Rows in order of time get the bits of a batch run, however they are divided."""

import shutil
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from dist_cs import CIHL, Graph, Live, Table, load
from dist_cs.live import folder
from dist_cs.tabular.methods import METHODS
from tests.cli.support import read_scores, succeed
from tests.live.support import DATED, ROWS, TIMED, as_json, batch, cards, chances, fit, hours, payments
from tests.store.keep_models import KEPT

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")
slow = partial(pytest.param, marks=pytest.mark.slow)

FULL = payments()
BARE = FULL.drop(columns=["fraud", "confirmed"])
BY_DAY = FULL.assign(confirmed=FULL.confirmed.dt.strftime("%Y-%m-%d"))
IN_STEPS = ROWS.assign(id=np.arange(len(ROWS))[::-1], ts=ROWS.index // 3)
ONE_KIND = {"link": ["card=party", "merchant=party"]}
SEEDS = st.integers(0, 2**32 - 1)
KINDS = {
    "trees": ({}, {}),
    "silence is innocence": ({"unlabelled": "innocent"}, {}),
    "networks": (ONE_KIND, {"stages": 2}),
}


@cache
def model_of(kind):
    """Its trees learn labels that follow every kind of input, so that few of those could be wrong unseen."""
    reading, how = KINDS[kind]
    noisy = FULL.assign(fraud=FULL.fraud | (np.random.default_rng(0).random(len(FULL)) < 0.3))
    return fit(Graph.read(noisy, **DATED | reading), **how)


def verdicts(rng):
    """For some rows one verdict, and for others a second, which may overturn it. Some fall on the time of a row."""
    places = rng.integers(len(FULL), size=400)
    times = (FULL.ts[places] + hours(6) * rng.integers(1, 50, len(places))).to_numpy() + np.timedelta64(3_600, "s")
    times = np.where(rng.random(len(places)) < 0.2, FULL.ts[np.minimum(places + 9, len(FULL) - 1)], times)
    found = pd.DataFrame(
        {"id": FULL.id[places].to_numpy(), "fraud": rng.integers(2, size=len(places)), "confirmed": times}
    )
    return found[found.confirmed.dt.hour > 0].drop_duplicates(["id", "confirmed"])


class Driver:
    """Hands rows and labels to one state, through `Live` or through files."""

    def __init__(self, model, place):
        self.place, self.live = Path(place), None
        model.save(self.place / "model")

    def open(self):
        self.live = self.live or Live(self.place / "model", self.place / "state", max_gap="1000d", trust="ts")
        return self.live

    def stop(self, how):
        if self.live and how == "as if killed":
            self.live.ledger.folder.close(save=False)
        elif self.live:
            self.live.close()
        if how == "with no snapshot":
            shutil.rmtree(self.place / "state" / "snapshot", ignore_errors=True)
        self.live = None

    def predict(self, rows, labels):
        self.stop("cleanly")
        rows.to_csv(self.place / "rows.csv", index=False)
        labels.to_csv(self.place / "labels.csv", index=False)
        flags = ["--labels", self.place / "labels.csv"] if len(labels) else []
        flags += ["--state", self.place / "state", "--out", self.place / "out", "--overwrite", "--trust", "ts"]
        succeed("predict", self.place / "model", self.place / "rows.csv", *flags, "--reasons", 0, "--max-gap", "1000d")
        return read_scores(self.place / "out")["probability"].to_numpy()


@settings(max_examples=1, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(seed=SEEDS)
def test_any_division_into_calls_files_and_restarts_gives_the_batchs_bits(seed):
    divide("trees", seed)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=5, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(seed=SEEDS)
def test_so_it_does_for_many_divisions_and_every_kind_of_model(kind, seed):
    divide(kind, seed)


def divide(kind, seed):
    """A label may come long before its time. For trees it may come after it too, and holds for the rows after that."""
    model, rng = model_of(kind), np.random.default_rng(seed)
    labels, cuts = verdicts(rng), np.unique([0, *rng.integers(1, len(BARE), 24), *(rng.integers(400) + np.arange(8))])
    row_of = labels.id.map(dict(zip(BARE.id, range(len(BARE)), strict=True)))
    sent, expected = np.zeros(len(labels), bool), batch(model, BARE, labels=labels)
    with tempfile.TemporaryDirectory() as place, pytest.MonkeyPatch.context() as patch:
        patch.setattr(folder, "_BETWEEN", 100)
        driver = Driver(model, place)
        for low, high in zip(cuts, [*cuts[1:], len(BARE)], strict=True):
            rows, due = BARE[low:high].sample(frac=1, random_state=seed), labels.confirmed < BARE.ts[high - 1]
            held_back = (rng.random(len(labels)) < 0.1) & (kind != "networks")
            along = row_of.between(low, high - 1) & due
            now = (~sent & (row_of < low) & (due | (rng.random(len(labels)) < 0.3)) & ~held_back).to_numpy()
            if rng.random() < 0.15 or (kind == "networks" and along.any()):
                sent |= now | along.to_numpy()
                found = driver.predict(rows, labels[now | along])
            else:
                live = driver.open()
                sent |= now
                live.label(as_json(labels[now | (sent & (rng.random(len(labels)) < 0.05))]))
                tried = chances(live.score(as_json(rows), remember=False))
                live.score(as_json(BARE[high : high + 20]), remember=False)
                found = chances(live.score(as_json(rows)))
                np.testing.assert_array_equal(tried, found)
                np.testing.assert_array_equal(chances(live.score(as_json(rows[:3]))), found[:3])
            if (due & ~sent).any():
                wanted = batch(model, BARE[:high], labels=labels[sent]) if sent.any() else None
            else:
                wanted = expected
            if wanted is not None:
                np.testing.assert_array_equal(found, wanted[rows.index])
            if rng.random() < 0.3:
                driver.stop(rng.choice(["cleanly", "as if killed", "with no snapshot"]))
        driver.stop("cleanly")


@pytest.mark.parametrize(
    ("rows", "reading", "how"),
    [
        pytest.param(FULL, DATED, {"stages": 1}, id="dated"),
        slow(ROWS, TIMED, {}, id="a delay"),
        slow(BY_DAY, DATED | {"time_zone": "Asia/Tokyo"}, {}, id="dates alone"),
        slow(FULL.assign(fraud=FULL.fraud.where(FULL.fraud == 1)), DATED, {"budget": 5}, id="cases alone"),
        slow(ROWS, TIMED | {"label_delay": None}, {"base_rate": 0.01}, id="no labels"),
        slow(ROWS, TIMED | {"positives_only": True}, {"base_rate": 0.1}, id="positives"),
        slow(ROWS, TIMED, {"method": "mlp"}, id="mlp"),
        slow(ROWS, TIMED | ONE_KIND, {"preset": "paper", "stages": 2}, id="paper"),
        slow(IN_STEPS, TIMED | {"label_delay": 9}, {"method": "gnn"}, id="steps"),
    ],
)
def test_rows_that_come_one_by_one_with_their_labels(rows, reading, how, tmp_path):
    model = fit(Graph.read(rows, **reading), **how)
    expected = model.score_table(Graph.read(rows, like=model))
    with Live(model, tmp_path) as live:
        answers = [live.score(row) for row in as_json(rows)]
    np.testing.assert_array_equal(chances(answers), expected["probability"])
    assert [answer["id"] for answer in answers] == rows.id.tolist()
    assert not any(answer["late"] for answer in answers)
    if "budget" not in how:
        assert [answer["flag"] for answer in answers] == expected["flag"].to_pylist()


def test_a_timed_model_of_format_2_gives_its_kept_scores(tmp_path):
    kept = KEPT / "format-2"
    rows, model = pq.read_table(kept / "events.parquet").to_pylist(), load(kept / "timed")
    with Live(kept / "timed", tmp_path) as live:
        found = chances([live.score(row) for row in rows[:100]])
    with Live(kept / "timed", tmp_path) as live:
        found = np.append(found, chances(live.score(rows[100:])))
    np.testing.assert_array_equal(found, batch(model, kept / "events.parquet"))
    scores = pq.read_table(kept / "scores.parquet").to_pandas()
    np.testing.assert_allclose(found, scores.probability[scores.model == "timed"], atol=1e-3)


def test_a_label_with_no_date_counts_from_the_present(tmp_path):
    model, labels = model_of("trees"), []
    with Live(model, tmp_path) as live:
        found = chances(live.score(as_json(BARE[:301])))
        for code, id in enumerate(BARE.id[200:300]):
            live.label(id, 0), live.label(id, code % 2), live.label(id, code % 2)
            labels.append({"id": id, "fraud": code % 2, "confirmed": BARE.ts[300]})
        found = np.append(found, chances(live.score(as_json(BARE[301:]))))
    assert BARE.ts[300].hour
    np.testing.assert_array_equal(found, batch(model, BARE, labels=pd.DataFrame(labels)))


def test_a_late_row_is_marked_and_counts_for_later_rows_at_its_true_time(tmp_path):
    rows = ROWS.drop(columns="merchant")
    model, late = fit(Graph.read(rows, **TIMED | {"link": "card"})), (rows.index % 5 == 0) & (rows.index < 300)
    with Live(model, tmp_path) as live:
        live.score(as_json(rows[:350][~late[:350]]))
        assert all(live.score(row)["late"] for row in as_json(rows[late][::-1]))
    shutil.rmtree(tmp_path / "snapshot")
    with Live(model, tmp_path) as live:
        np.testing.assert_allclose(chances(live.score(as_json(rows[350:]))), batch(model, rows)[350:], atol=1e-9)


def test_a_late_row_does_not_see_its_own_label(tmp_path):
    first, *others = as_json(ROWS[:200])
    found = []
    for label in (0, 1):
        with Live(cards(), tmp_path / str(label)) as live:
            live.score(others)
            found.append(live.score(first | {"fraud": label}, reasons=20))
    assert found[0] == found[1]


@pytest.mark.parametrize(("method", "timed"), [("cihl", True), *(slow(method, False) for method in METHODS)])
def test_a_plain_tables_rows_are_simply_scored(method, timed, tmp_path):
    """Matrix products round a row otherwise when it comes alone."""
    rows = ROWS.drop(columns=["id", "card"]).rename(columns={} if timed else {"ts": "opened"})
    table = Table.read(rows, label="fraud", time="ts" if timed else None)
    model = (CIHL(cost=10, trees=10) if method == "cihl" else METHODS[method](cost=10)).fit(table)
    expected = model.score_table(table)
    with Live(model, tmp_path) as live:
        answers = [*map(live.score, as_json(rows[:40])), *live.score(as_json(rows[40:]))]
        assert live.score(as_json(rows[:1])[0] | {"id": 1}) == answers[0] | {"id": 1}
        assert live.score(as_json(rows[1:2])[0] | {"id": 1}) == answers[1] | {"id": 1}
    np.testing.assert_allclose(chances(answers), expected["probability"], atol=1e-9)
    assert [answer["flag"] for answer in answers] == expected["flag"].to_pylist()


@pytest.mark.parametrize("name", ["cihl", "cisvm"])
def test_a_table_model_of_format_2_gives_its_scores(name, tmp_path):
    kept = KEPT / "format-2"
    model, rows = load(kept / name), pd.read_csv(kept / "nodes.csv", dtype=str, keep_default_na=False)
    with Live(kept / name, tmp_path) as live:
        found = chances(live.score(rows.to_dict("records")))
    np.testing.assert_allclose(
        found, model.score_table(Table.read(kept / "nodes.csv", like=model))["probability"], atol=1e-9
    )
