"""Links and times as users give them: what is refused before any training, what is warned of, and what is the same."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from dist_cs import Graph
from dist_cs.cascade.stages.trees import TreeStages
from dist_cs.data.task import training_set_of
from dist_cs.errors import InputError
from tests.cli.support import dist_cs
from tests.events import DATED, DAY, MOMENT, READERS, TIMED, changed, event_tables

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")

GIVEN = event_tables()
TX, COUNT = GIVEN["tx"], len(GIVEN["tx"])
TIMES = TX["ts"].to_numpy()
ROWS = "tx.csv --link card merchant --time ts --label fraud"
EDGES = "--edges payments.csv --time ts --labels cases.csv --label fraud --label-time confirmed"


def with_time(cell):
    return {"ts": [cell if row == 40 else str(time) for row, time in enumerate(TIMES)]}


@pytest.mark.parametrize(
    ("flags", "columns", "message"),
    [
        (ROWS, with_time(""), 'row 42: the time in column "ts" is blank'),
        (ROWS, with_time("1704067200"), "row 42"),
        (ROWS, with_time("yesterday"), "row 42"),
        (ROWS, with_time("2024-01-09T10:00:00+02:00"), "has no time zone"),
        (f"{ROWS} --label-time confirmed", {"confirmed": TIMES - 2 * DAY}, "before its row's time"),
        (f"{ROWS} --label-time confirmed", {"confirmed": np.arange(COUNT)}, "holds plain numbers, but"),
        (f"{ROWS} --label-time confirmed", {}, "or give --label-delay"),
        (f"{ROWS} --label-delay 7", {}, "not a duration such as"),
        (f"{ROWS} --label-delay 1M", {}, "not a duration such as"),
        (f"{ROWS} --label-delay 200d", {}, "a shorter --label-delay"),
        (f"{ROWS} --as-of 2020-01-01", {}, "Nothing in the data is from before"),
        (f"{ROWS} --as-of soon", {}, "is not a date"),
        (f"{ROWS} --horizon 30d", {}, "--horizon is for timed edges"),
        (f"{ROWS} --split online", {"online": ["test", "train"] * (COUNT // 2)}, "runs against time"),
        (f"{ROWS} --edges referrals.csv", {}, "timed rows cannot have --edges"),
        (f"{ROWS} --edges payments.csv", {}, "--time could mean either"),
        (ROWS, {"card": ["c1"] * COUNT}, 'The link "card" holds "c1" in every row'),
        (ROWS, {"card": np.arange(COUNT)}, "another value in every row"),
        (ROWS, {"card": [""] * COUNT}, "blank in every row"),
        (f"{ROWS} --link fraud", {}, "named by two flags"),
        (f"{ROWS} --link iban", {}, '"iban"'),
        ("tx.csv --link card --label fraud --label-delay 7d", {}, "needs --time"),
        (f"{EDGES} --horizon 200d", {}, "too long for the data"),
        (f"{EDGES} --horizon 0", {}, "--horizon is 0"),
        (f"{EDGES} --horizon 10d --label-delay 7d", {}, "give each label its date with --label-time"),
        (f"{EDGES} --horizon 10d --edge-features fee", {}, '"fee"'),
        ("accounts.csv --edges payments.csv --time ts --label fraud --horizon 10d", {}, "--label-time"),
        ("accounts.csv --edges payments.csv --edges referrals.csv --label fraud", {}, "give each file a type"),
    ],
)
def test_bad_input_is_refused_before_any_training(flags, columns, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TreeStages, "fit", lambda *_: pytest.fail("Training began."))
    for name, table in {**GIVEN, "tx": changed(TX, **columns)}.items():
        pyarrow.csv.write_csv(table, f"{name}.csv")
    result = dist_cs("fit", *flags.split(), "--out", "run")
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "run").exists()


def warnings_of(graph):
    return " ".join([*graph.warnings, *training_set_of(graph, 0).warnings])


def test_times_that_are_ignored_or_that_a_split_runs_across_are_warned_of():
    accounts, payments, cases = GIVEN["accounts"], GIVEN["payments"], GIVEN["cases"]
    plain = warnings_of(Graph.read(accounts, payments, label="fraud"))
    assert 'the times in column "ts" were ignored' in plain
    assert 'the columns "ts", "amount", "kind" were ignored. Name those that should count with --edge-features' in plain
    labels = accounts.select(["id", "fraud"]).append_column("seen", pa.array(TIMES[: len(accounts)]))
    assert '--label-time "seen"' in warnings_of(Graph.read(accounts, payments, labels=labels, label="fraud"))
    assert "split is random" in warnings_of(Graph.read(accounts, payments, **TIMED))
    for rows in (TX.drop("confirmed"), changed(TX.drop("confirmed"), ts=TIMES.astype(np.int64))):
        assert warnings_of(Graph.read(rows, link="card", label="fraud")).count("split is random") == 1
    dated = Graph.read(accounts, payments, labels=labels, label_time="seen", **TIMED)
    with pytest.raises(InputError, match="without --horizon"):
        warnings_of(dated)
    assert "known throughout" in warnings_of(Graph.read(accounts, payments, labels=cases, horizon="15d", **DATED))
    assert "No label is an input" in warnings_of(READERS["no labels as inputs"](GIVEN))
    assert not warnings_of(READERS["a delay"](GIVEN))


def test_a_column_of_label_times_that_is_left_as_a_feature_is_refused():
    graph = Graph.read(TX, link=["card", "merchant"], label_delay="7d", **TIMED)
    with pytest.raises(InputError, match='"confirmed" alone all but gives away'):
        warnings_of(graph)


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S"])
def test_times_mean_the_same_however_they_are_written(form):
    written = changed(TX, ts=[time.strftime(form) for time in TX["ts"].to_pylist()])
    graph, typed = (READERS["a delay"]({"tx": table}, as_of="2024-03-31") for table in (written, TX))
    np.testing.assert_array_equal(graph.times, typed.times)
    assert len(graph) == np.count_nonzero(TIMES < MOMENT)


def test_blanks_connect_nothing_and_whole_numbers_are_one_value_however_they_are_written():
    (link,) = Graph.read({"card": ["7", "7.0", " 7", "", "N/A", None, "x", "007"]}, link="card").links
    assert link.codes.tolist() == [1, 1, 1, -1, -1, -1, 2, 0]


def test_with_cases_alone_a_row_is_innocent_once_its_delay_has_passed():
    cases = TX.filter(TX["confirmed"].is_valid()).select(["id", "confirmed"])
    rows = TX.drop(["fraud", "confirmed"])
    graph = Graph.read(rows, labels=cases, link="card", label_delay="7d", as_of=MOMENT, **DATED)
    confirmed = TX["confirmed"].to_numpy() < MOMENT
    expected = np.where(confirmed, 1, np.where(TIMES + 7 * DAY < MOMENT, 0, -1))
    np.testing.assert_array_equal(graph.labels, expected[TIMES < MOMENT])


def test_a_label_with_only_a_date_is_not_known_until_that_day_is_over():
    rows = {"card": [1, 1, 2], "ts": ["2024-01-01 10:00", "2024-01-01 12:00", "2024-01-02 09:00"]}
    rows |= {"fraud": [1, None, 0], "confirmed": ["2024-01-01", "", "2024-01-02"]}
    graph = Graph.read(rows, link="card", **DATED)
    assert graph.as_of("2024-01-01 23:00").labels.tolist() == [-1, -1]
    assert graph.as_of("2024-01-02").labels.tolist() == [1, -1]


def test_a_file_whose_name_holds_an_equals_sign_is_not_a_type(write):
    name = write("day=1.csv", "source,target\na,b\n")
    assert not Graph.read(None, name).edge_sets
    assert [edges.name for edges in Graph.read(None, f"pays={name}").edge_sets] == ["pays"]
