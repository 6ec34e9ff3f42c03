"""A fit that has seen the answer stops, on files and on prepared folders, and innocent likenesses go ahead."""

import numpy as np
import pandas as pd
import pytest

from dist_cs import CIHL, CascadeGNN, DistCSWarning, Graph, InputError, Table, backtest, prepare
from dist_cs.data.table import held
from dist_cs.data.task import training_set_of
from tests.cli.support import dist_cs, payment_tables, succeed
from tests.events import DATED, brief_fits  # noqa: F401
from tests.payments import TIMED, payments

ROWS = payments()
RNG = np.random.default_rng(1)
FRAUD = ROWS.fraud == 1
MOST = FRAUD & (ROWS.index % 4 > 0)
LATER = ROWS.ts + pd.Timedelta("20D")


def fit(graph):
    return CascadeGNN(stages=0, workers=1).fit(graph)


@pytest.fixture(params=["files", "prepared"])
def read(request, tmp_path):
    def prepared(rows, edges=None, **options):
        rows.to_parquet(tmp_path / "rows.parquet")
        if edges is not None:
            edges.to_parquet(edges := tmp_path / "edges.parquet")
        return prepare(tmp_path / "rows.parquet", edges, out=tmp_path / "g", overwrite=True, workers=1, **options)

    return Graph.read if request.param == "files" else prepared


@pytest.mark.parametrize(
    "column",
    [
        ROWS.amount * FRAUD,
        pd.Series([f"note {row}" for row in range(len(ROWS))]).where(FRAUD),
        LATER.where(FRAUD & (RNG.random(len(ROWS)) < 0.4)),
        LATER.where(~FRAUD | (RNG.random(len(ROWS)) < 0.5)),
        LATER.where(FRAUD & (RNG.random(len(ROWS)) < 0.6), pd.Timestamp("1900-01-01")),
        ("case " + ROWS.id).where(FRAUD, "none"),
        LATER.where(MOST, ROWS.ts),
        LATER.dt.strftime("%Y%m%d").astype(int).where(MOST),
        ((LATER - pd.Timestamp(0)) // pd.Timedelta("1ms")).where(MOST, 0),
    ],
    ids=[
        *("an amount", "a note", "a later date of some cases", "a date that cases lack", "a placeholder for none"),
        *("a case number", "the last update", "a date in digits", "a Unix time"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*differs in most rows")
def test_a_column_that_tells_the_label_is_refused_until_it_is_trusted(column, read):
    with pytest.raises(InputError, match=r'"after".*--drop "after".*--trust "after"'):
        fit(read(ROWS.assign(after=column), **TIMED))
    fit(read(ROWS.assign(after=column), trust="after", **TIMED))


@pytest.mark.parametrize(
    "column",
    [LATER, LATER.where(RNG.random(len(ROWS)) < 0.3), (ROWS.ts - pd.Timedelta("9D")).where(FRAUD & (ROWS.amount > 40))],
    ids=["a due date", "one that some rows have", "an earlier date that tells much"],
)
def test_other_dates_go_ahead(column):
    assert not training_set_of(Graph.read(ROWS.assign(day=column), **TIMED), 0).warnings


@pytest.mark.parametrize("start", [0, 1.7e9], ids=["steps", "Unix times"])
def test_beside_plain_times_a_later_time_is_refused_and_an_amount_is_not(start):
    rows = ROWS.assign(ts=start + (ROWS.ts - ROWS.ts.min()) // pd.Timedelta("1h"))
    options = TIMED | {"label_delay": 168}
    with pytest.raises(InputError, match='"x" holds dates from after'):
        training_set_of(Graph.read(rows.assign(x=(rows.ts + 400).where(MOST)), **options), 0)
    training_set_of(Graph.read(rows.assign(x=(3000 + rows.amount).where(MOST)), **options), 0)


def test_a_link_that_only_cases_have_is_refused(read):
    rows = payments(600)
    with pytest.raises(InputError, match='has a value of "ring"'):
        fit(read(rows.assign(ring=rows.shop.where(rows.fraud == 1)), **TIMED | {"link": ["card", "shop", "ring"]}))


def test_a_misspelt_trust_is_refused(read):
    with pytest.raises(InputError, match=r'--trust "amuont" names no column.*"amount"'):
        read(ROWS, trust="amuont", **TIMED)
    assert held(read(ROWS, trust=["Amount", "card", "ts"], **TIMED)).schema.trusts("amount")


def test_weights_and_a_mark_on_one_edge_of_each_case_are_refused_but_large_sums_are_not(read):
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": range(400), "y": np.arange(400) % 4 == 0})
    edges = pd.DataFrame({"source": np.tile(range(400), 6), "target": rng.integers(400, size=2400)})
    of_case = edges.source % 4 == 0
    with pytest.raises(InputError, match='--trust "weight"'):
        fit(read(nodes, edges.assign(weight=1 + of_case), label="y"))
    marked = edges.assign(state=np.where(of_case & (edges.index < 400), "returned", None))
    with pytest.raises(InputError, match='column "state" alone'):
        fit(read(nodes, marked, label="y", edge_features="state"))
    with pytest.warns(DistCSWarning, match=r"AUROC 0\.99"):
        fit(read(nodes, edges.assign(paid=rng.normal(9 + 1.4 * of_case)), label="y", edge_features="paid"))


def test_a_backtest_refuses_a_mark_on_cases_that_its_periods_do_not_know_yet():
    given = {name: table.to_pandas() for name, table in payment_tables().items()}
    edges = given["payments"].assign(shut=lambda t: t.target.isin(given["cases"].id))
    graph = Graph.read(None, edges, labels=given["cases"], edge_features="shut", horizon="90d", **DATED)
    with pytest.raises(InputError, match='--trust "shut"'):
        backtest(CascadeGNN(stages=0, workers=1), graph, periods=1)


def test_compare_refuses_a_column_that_is_the_label(tmp_path):
    ROWS[["amount", "fraud"]].assign(refunded=ROWS.fraud).to_csv(table := tmp_path / "t.csv", index=False)
    words = "compare", table, "--label", "fraud", "--method", "logistic", "--repeats", 1, "--out", tmp_path / "o"
    assert '--trust "refunded"' in dist_cs(*words).stderr
    succeed(*words, "--trust", "refunded")


@pytest.mark.parametrize(
    "options", [TIMED, {"link": TIMED["link"], "label": "fraud", "drop": "ts"}], ids=["timed", "not"]
)
def test_a_shops_label_on_its_payments_is_refused(options, read):
    rows = ROWS.assign(fraud=ROWS.shop.str[1:].astype(int) % 6 == 0)
    with pytest.raises(InputError, match='--trust "shop"'):
        fit(read(rows, **options))
    fit(read(rows, trust="shop", **options))


def test_an_edge_column_or_the_edges_themselves_can_tell_the_label(read):
    nodes = pd.DataFrame({"id": range(300), "x": RNG.normal(size=300), "y": np.arange(300) % 5 == 0})
    edges = pd.DataFrame({"source": RNG.integers(300, size=900), "target": RNG.integers(300, size=900)})
    with pytest.raises(InputError, match='--trust "state"'):
        fit(
            read(
                nodes, edges.assign(state=np.where(edges.source % 5, "open", "shut")), label="y", edge_features="state"
            )
        )
    only_cases = pd.DataFrame({"source": range(0, 300, 5), "target": np.roll(range(0, 300, 5), 1)})
    with pytest.raises(InputError, match='--trust "edges"'):
        fit(read(nodes, only_cases, label="y"))


def test_under_a_horizon_a_column_that_marks_every_later_case_is_refused():
    given = {name: table.to_pandas() for name, table in payment_tables().items()}
    edges, accounts = given["payments"], given["accounts"]
    options = {"labels": given["cases"], "horizon": "30d", **DATED}
    is_case = edges.target.isin(given["cases"].id)
    returned = (edges.ts + pd.Timedelta("50D")).where(is_case & (RNG.random(len(edges)) < 0.5))
    for column in (is_case, returned):
        with pytest.raises(InputError, match='--trust "later"'):
            training_set_of(Graph.read(None, edges.assign(later=column), edge_features="later", **options), 0)
    with pytest.raises(InputError, match='--trust "closed"'), pytest.warns(DistCSWarning):
        training_set_of(Graph.read(accounts.rename(columns={"fraud": "closed"}), edges, drop="device", **options), 0)


def test_a_table_is_refused_but_arrays_and_a_handful_of_labels_are_only_warned_of():
    y = np.arange(200) % 4 == 0
    x = np.column_stack([RNG.normal(size=200), y])
    with pytest.raises(InputError, match="--trust"):
        CIHL(trees=3).fit(Table.read({"a": x[:, 0], "b": x[:, 1], "y": y}, label="y"))
    with pytest.warns(DistCSWarning, match="gives away"):
        CIHL(trees=3).fit(x, y)
    (warning,) = training_set_of(Table.read({"b": np.arange(14) + 0.5, "y": np.arange(14) < 7}, label="y"), 0).warnings
    assert "gives away" in warning
