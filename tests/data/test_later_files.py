"""Later files are held to the fit's, a missing label keeps its meaning, and no row with a verdict is a lead."""

import warnings

import numpy as np
import pandas as pd
import pytest

from dist_cs import CIHL, CascadeGNN, DistCSWarning, Graph, InputError, PreparedGraph, Table, backtest, prepare
from tests.cli.support import payment_tables, read_metrics, succeed
from tests.events import DATED, brief_fits  # noqa: F401
from tests.payments import TIMED, chances, payments, shuffled

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")

ROWS, START = payments(), "2024-04-15"
NEW = ROWS.ts >= START
CASES = ROWS[ROWS.fraud == 1].assign(on=lambda t: t.ts + pd.Timedelta("2D"))[["id", "fraud", "on"]]
CLEARED = ROWS[ROWS.fraud == 0].assign(on=lambda t: t.ts + pd.Timedelta("1D"))[["id", "fraud", "on"]]
GIVEN = {name: table.to_pandas() for name, table in payment_tables().items()}
AHEAD = {"labels": GIVEN["cases"], "horizon": "30d", "edge_features": "amount", **DATED}


def fit(graph, **settings):
    return CascadeGNN(**{"stages": 0, "workers": 1, "budget": 10, **settings}).fit(graph)


@pytest.fixture(scope="module")
def model():
    return fit(Graph.read(ROWS, as_of=START, **TIMED))


@pytest.fixture(params=["files", "prepared"])
def later(request, tmp_path):
    """Reads rows for a model."""

    def prepared(rows, like, **options):
        rows.to_parquet(tmp_path / "rows.parquet")
        own = TIMED if "fraud" in rows else {"link": TIMED["link"], "time": "ts"}
        prepare(tmp_path / "rows.parquet", out=tmp_path / "g", overwrite=True, workers=1, **own)
        return PreparedGraph.open(tmp_path / "g", like=like, **options)

    return Graph.read if request.param == "files" else prepared


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (ROWS[NEW], "Too little history"),
        (ROWS[ROWS.ts >= "2024-02-01"], "Too little history"),
        (ROWS[(ROWS.ts < "2024-03-01") | NEW], "no row between"),
        (ROWS.assign(ts=ROWS.ts.mask(NEW, ROWS.ts.dt.floor("D"))), "whole days"),
        (ROWS.assign(ts=ROWS.ts + pd.Timedelta("5h")), "time zone"),
        (ROWS.assign(card=ROWS.card.mask(NEW, ROWS.card.str.lstrip("0"))), '"card" is spelt in another way'),
        (ROWS.assign(shop=ROWS.shop.mask(NEW, ROWS.shop.str.upper())), '"shop" is spelt in another way'),
        (ROWS.drop(columns="fraud"), "--labels"),
        (ROWS.assign(fraud=ROWS.fraud.where(ROWS.ts > "2024-03-15")), "--labels"),
        (ROWS.assign(ts=ROWS.ts.mask(NEW, ROWS.ts.dt.floor("min"))), "whole minutes"),
        (ROWS.assign(card=ROWS.card.mask(NEW, "card" + ROWS.card)), '"card", the new rows hold'),
        (ROWS.assign(card=ROWS.card.mask(NEW)), '"card", the new rows are blank'),
    ],
    ids=[
        *("none", "short", "a hole", "dates alone", "another zone", "zeros", "case", "no labels", "few labels"),
        *("no seconds", "a prefix", "blanks"),
    ],
)
def test_files_that_would_give_other_inputs_are_refused(model, later, rows, cause):
    with pytest.raises(InputError, match=cause):
        model.score_table(later(rows, like=model, from_=START))


def test_history_as_long_as_the_fits_is_enough_and_trust_takes_less():
    model = fit(Graph.read(ROWS, as_of="2024-03-01", **TIMED))
    assert len(chances(model, Graph.read(ROWS[ROWS.ts >= "2024-02-14"], like=model, from_=START))) == NEW.sum()
    assert len(chances(model, Graph.read(ROWS[NEW], like=model, trust="ts"))) == NEW.sum()


def test_a_table_model_is_held_to_the_hour_of_day_and_unix_times_to_their_fineness():
    options = {"drop": TIMED["link"], "time": "ts", "label": "fraud", "label_delay": "7d"}
    model = CIHL(trees=3).fit(Table.read(ROWS, **options))
    assert len(model.score_table(Table.read(ROWS[NEW].assign(ts=ROWS.ts.dt.floor("h")), like=model))) == NEW.sum()
    with pytest.raises(InputError, match="whole days"):
        model.score_table(Table.read(ROWS[NEW].assign(ts=ROWS.ts.dt.date), like=model))
    rows = ROWS.assign(ts=(ROWS.ts - pd.Timestamp(0)) // pd.Timedelta("1s"))
    model = fit(Graph.read(rows, **TIMED | {"label_delay": 604800}))
    with pytest.raises(InputError, match="whole days"):
        model.score_table(Graph.read(rows.assign(ts=rows.ts // 86400 * 86400), like=model))


def test_edges_with_a_hole_are_refused():
    edges = GIVEN["payments"]
    model = fit(Graph.read(None, edges, **AHEAD))
    with pytest.raises(InputError, match="no edge between"):
        model.margins(Graph.read(None, edges.drop(range(300, 700)), labels=GIVEN["cases"], like=model))


def test_a_spelling_that_the_fit_accepted_is_accepted_again_but_a_fit_refuses_two_joined_exports(later):
    rows = ROWS.assign(shop=ROWS.shop.mask(ROWS.index == len(ROWS) - 1, ROWS.shop.str.upper()))
    model = fit(Graph.read(rows, **TIMED))
    assert len(chances(model, later(rows, like=model, from_=START))) == NEW.sum()
    with pytest.raises(InputError, match=r'takes over.*--trust "card"'):
        fit(Graph.read(ROWS.assign(card=ROWS.card.mask(NEW, ROWS.card.str.lstrip("0"))), **TIMED))
    mixed = ROWS.assign(card=ROWS.card.mask(ROWS.index % 2 == 0, ROWS.card.str.lstrip("0")))
    assert "two values" in fit(Graph.read(mixed, **TIMED)).warnings_[0]


def test_a_backtest_goes_over_a_pause():
    rows = ROWS[(ROWS.ts < "2024-03-31") | (ROWS.ts > "2024-04-17")]
    result = backtest(CascadeGNN(stages=0, workers=1), Graph.read(rows, horizon="2w", **TIMED), periods=2)
    assert result.periods["rows"].to_pylist() == [0, (rows.ts > "2024-04-17").sum()]


def test_a_fit_on_a_later_window_and_with_another_meaning_is_compared_with_the_earlier_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS[ROWS.ts < "2024-03-25"].to_csv("old.csv", index=False)
    ROWS[ROWS.ts > "2024-02-01"].to_csv("new.csv", index=False)
    flags = ["--link", "card", "shop", "--time", "ts", "--label", "fraud", "--label-delay", "7d", "--reasons", "0"]
    succeed("fit", "old.csv", *flags, "--out", "old")
    succeed("fit", "new.csv", *flags, "--unlabelled", "innocent", "--against", "old", "--out", "new")
    assert read_metrics(tmp_path / "new")["against"]["verdict"]


def test_a_link_that_is_respelt_throughout_scores_alike(model):
    whole = chances(model, Graph.read(ROWS, like=model, from_=START))
    assert chances(model, Graph.read(ROWS.assign(card=ROWS.card.astype(int)), like=model, from_=START)).equals(whole)


@pytest.mark.parametrize("factor", [1000, 1 / 1000])
def test_another_unit_of_plain_times_is_refused(factor):
    rows = ROWS.drop(columns="id").assign(ts=(ROWS.ts - pd.Timestamp(0)) // pd.Timedelta("1s"))
    model = fit(Graph.read(rows, **TIMED | {"label_delay": 604800}))
    with pytest.raises(InputError, match="another unit"):
        model.score_table(Graph.read(rows.assign(ts=rows.ts * factor), like=model))


@pytest.mark.parametrize("options", [{"from_": START}, {}])
def test_drift_is_judged_on_the_new_rows(model, later, options):
    with pytest.warns(DistCSWarning, match='differ markedly.*"amount"'):
        model.score_table(later(ROWS.assign(amount=ROWS.amount.mask(NEW, 100 * ROWS.amount)), like=model, **options))


def test_under_a_horizon_the_fits_own_files_have_not_drifted_but_cents_have():
    edges = GIVEN["payments"]
    model = fit(Graph.read(None, edges, **AHEAD))
    for factor, expected in ((1, []), (100, ['"amount"'])):
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.margins(
                Graph.read(None, edges.assign(amount=edges.amount * factor), labels=GIVEN["cases"], like=model)
            )
        assert [word for one in caught for word in expected or ["differ"] if word in str(one.message)] == expected


def test_a_sparse_list_with_some_cleared_rows_must_say_what_the_others_are(tmp_path):
    rows, listed = ROWS.drop(columns="fraud"), pd.concat([CASES, CLEARED[::100]])
    options = {"labels": listed, "label_time": "on", **TIMED}
    rows.to_parquet(tmp_path / "rows.parquet")
    for graph in (Graph.read(rows, **options), prepare(tmp_path / "rows.parquet", out=tmp_path / "g", **options)):
        with pytest.raises(InputError, match="--unlabelled innocent"):
            fit(graph)
    assert fit(Graph.read(rows, unlabelled="innocent", **options)).schema_.unlabelled == "innocent"


def test_no_later_file_changes_what_a_missing_label_means(later):
    rows = ROWS.drop(columns="fraud")
    model = fit(Graph.read(rows, labels=CASES, label_time="on", **TIMED))
    more = pd.concat([CASES, CLEARED[CLEARED.on >= "2024-04-20"][:1]])
    first, second = (chances(model, later(rows, labels=labels, like=model)) for labels in (CASES, more))
    earlier = ROWS.id[ROWS.ts < "2024-04-20"]
    assert first[earlier].equals(second[earlier])
    np.testing.assert_allclose(first, chances(model, Graph.read(rows, labels=CASES, like=model)), atol=1e-6)
    with pytest.raises(InputError, match="--unlabelled"):
        Graph.read(rows, labels=CASES, like=model, unlabelled="unknown")
    dense = fit(Graph.read(ROWS, **TIMED))
    assert (Graph.read(ROWS.assign(fraud=ROWS.fraud.where(ROWS.fraud == 1)), like=dense).labels != 0).all()


def test_a_row_that_is_cleared_inside_its_delay_is_no_lead(model, later):
    rows = ROWS.assign(fraud=ROWS.fraud.mask(ROWS.ts >= "2024-04-25"))
    first = model.queue(later(rows, like=model, from_="2024-04-25"))["id"].to_pylist()
    rows = rows.assign(fraud=rows.fraud.mask(rows.id.isin(first), 0))
    second = model.queue(later(rows, like=model, from_="2024-04-25"))["id"].to_pylist()
    assert len(second) == 10
    assert not set(first) & set(second)


def test_under_a_horizon_late_and_recent_verdicts_are_no_leads_but_old_clearings_may_be():
    edges, end = GIVEN["payments"], GIVEN["payments"].ts.max()
    model = fit(Graph.read(None, edges, **AHEAD))
    top = model.queue(Graph.read(None, edges, labels=GIVEN["cases"], like=model))["id"].to_pylist()[:3]
    when = end + pd.to_timedelta([1, -3, -90], unit="D")
    labels = pd.concat([GIVEN["cases"], pd.DataFrame({"id": top, "fraud": [1, 0, 0], "confirmed": when})])
    queue = model.queue(Graph.read(None, edges, labels=labels, like=model))["id"].to_pylist()
    assert [one in queue for one in top] == [False, False, True]


def test_rows_whose_label_the_fit_knew_are_no_leads_when_the_labels_are_forgotten(tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(200) % 4 == 0
    nodes = pd.DataFrame(
        {"id": range(200), "x": rng.normal(size=200) + y, "y": np.where(np.arange(200) < 150, y, np.nan)}
    )
    edges, bare = pd.DataFrame({"source": range(200), "target": np.roll(range(200), 4)}), nodes.drop(columns="y")
    graph, table = fit(Graph.read(nodes, edges, label="y")), CIHL(budget=10, trees=3).fit(Table.read(nodes, label="y"))
    bare.to_csv(tmp_path / "n.csv", index=False), edges.to_csv(tmp_path / "e.csv", index=False)
    prepare(tmp_path / "n.csv", tmp_path / "e.csv", out=tmp_path / "g")
    for queue in (
        graph.queue(Graph.read(bare, edges, like=graph)),
        graph.queue(PreparedGraph.open(tmp_path / "g", like=graph)),
        table.queue(Table.read(tmp_path / "n.csv", like=table)),
    ):
        assert len(queue) == 10
        assert min(queue["id"].to_pylist()) >= 150
    cleared = nodes[nodes.y == 0][["id", "y"]]  # the file of cases is forgotten
    for rows in (
        Graph.read(bare, edges, labels=cleared, like=graph),
        PreparedGraph.open(tmp_path / "g", labels=cleared, like=graph),
    ):
        assert min(graph.queue(rows)["id"].to_pylist()) >= 150
    counted_anew = bare[:100].assign(x=rng.normal(size=100))
    assert len(table.queue(Table.read(counted_anew, like=table))) == 10


@pytest.mark.parametrize("undirected", [False, True])
def test_leads_are_of_the_labelled_kind(undirected, tmp_path):
    rng = np.random.default_rng(0)
    edges = pd.DataFrame({"source": rng.integers(100, size=900), "target": 1000 + rng.integers(60, size=900)})
    options = {"labels": pd.DataFrame({"id": range(70), "y": np.arange(70) % 3 == 0}), "label": "y"}
    edges.to_csv(tmp_path / "e.csv", index=False)
    for graph in (
        Graph.read(None, edges, undirected=undirected, **options),
        prepare(None, tmp_path / "e.csv", out=tmp_path / "g", undirected=undirected, **options),
    ):
        assert sorted(fit(graph, budget=50).queue(graph)["id"].to_pylist()) == list(range(70, 100))


def visits():
    """Many customers visit a few shops at random, and 40 of the shops are confirmed."""
    rng, start = np.random.default_rng(0), pd.Timestamp("2024-01-01")
    ends = {"source": 1000 + rng.integers(9000, size=12_000), "target": rng.integers(100, size=12_000)}
    edges = pd.DataFrame(ends | {"ts": start + pd.to_timedelta(rng.integers(200, size=12_000), unit="D")})
    return edges, pd.DataFrame({"id": range(40), "fraud": 1, "confirmed": pd.date_range(start, periods=40, freq="5D")})


def test_nodes_of_another_kind_do_not_stand_in_for_innocent_ones():
    edges, cases = visits()
    ahead = fit(Graph.read(None, edges, labels=cases, horizon="30d", **DATED))
    assert max(ahead.past_scores_["id"].to_pylist()) < 100
    listed = fit(Graph.read(None, edges[["source", "target"]], labels=cases[["id"]], positives_only=True))
    assert listed.scores_.to_pandas().dropna(subset="split").id.tolist() == list(range(100))


@pytest.mark.parametrize("when", [pd.Timestamp("2024-02-01"), pd.NaT])
def test_under_a_horizon_cleared_nodes_show_the_labelled_kind_too(when):
    edges, cases = visits()
    cleared = pd.DataFrame({"id": edges.source.unique()[:20], "fraud": 0, "confirmed": when})
    assert Graph.read(None, edges, labels=pd.concat([cases, cleared]), horizon="30d", **DATED).review.allowed is None


@pytest.mark.parametrize("ids", [True, False], ids=["ids", "no ids"])
@pytest.mark.parametrize("options", [{}, {"positives_only": True}], ids=["labels", "cases"])
def test_the_order_of_timed_rows_changes_nothing(ids, options):
    rows = ROWS.assign(ts=ROWS.ts.dt.floor("D"))  # so that many share a time
    if options:
        rows = rows.assign(fraud=rows.fraud.where(rows.fraud == 1))
    scores = []
    for frame in (rows, shuffled(rows)):
        model = fit(Graph.read(frame if ids else frame.drop(columns="id"), **TIMED | options), stages=1, epochs=3)
        scores.append(model.scores_.to_pandas().set_index(frame.id).loc[rows.id])
    np.testing.assert_allclose(scores[1].probability, scores[0].probability, rtol=0, atol=1e-6)
    assert scores[1].split.equals(scores[0].split)


def test_the_order_of_prepared_rows_or_of_a_tables_changes_nothing(tmp_path):
    rows, fits = ROWS.assign(ts=ROWS.ts.dt.floor("h")), []
    for frame in (rows, shuffled(rows)):
        frame.to_parquet(tmp_path / "rows.parquet")
        graph = prepare(tmp_path / "rows.parquet", out=tmp_path / "g", overwrite=True, **TIMED)
        table = Table.read(frame, drop=TIMED["link"], **{name: TIMED[name] for name in TIMED if name != "link"})
        fits.append([chances(fit(graph), graph).sort_index(), chances(CIHL(trees=3).fit(table), table).sort_index()])
    np.testing.assert_allclose(*fits, rtol=0, atol=1e-9)


def test_the_order_of_timed_edges_and_of_their_nodes_changes_nothing():
    nodes, edges = GIVEN["accounts"].drop(columns="fraud"), GIVEN["payments"]
    graphs = (Graph.read(*files, link="device", **AHEAD) for files in ((nodes, edges), map(shuffled, (nodes, edges))))
    first, second = (chances(fit(graph, stages=1, epochs=3), graph).sort_index() for graph in graphs)
    np.testing.assert_allclose(second, first, rtol=0, atol=1e-6)


def test_labels_that_fall_due_as_the_test_starts_are_learnt_from():
    month, rng = np.repeat(np.arange(4), 100), np.random.default_rng(0)
    rows = {"user": np.tile(np.arange(100), 4), "ts": 30 * month, "y": rng.random(400) < 0.3}
    part = np.array(["train", "train", "valid", "test"])[month]
    model = fit(Graph.read(rows | {"part": part}, link="user", time="ts", label="y", label_delay=30, split="part"))
    assert model.scores_["split"].to_pylist() == part.tolist()
