"""One row is typed without Arrow or DuckDB, and yet as the same row of a file is."""

import csv
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dist_cs import Graph, InputError, Live
from dist_cs.live.model import RowModel
from dist_cs.live.runs import by_row
from dist_cs.read.options import Schema
from dist_cs.read.single_cells import number
from tests.live.support import ROWS, TIMED, as_json, batch, cards, chances, fit

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")

AMOUNTS = ["{:.2f}", "{:,.2f}", "{:.4e}", "${:,.2f}", "- ${:.2f}", "({:.2f})", " {:.0f} ", "{:.1f}%", "NA", "", "NULL"]
DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y"]
CLOCKS = [" %H:%M:%S", "T%H:%M:%S.%f", " %I:%M:%S %p", " %H:%M"]
ZONES = ["", "Z", " UTC", "+01", " +0100", "-05:30", " UTC+1", " Europe/London"]


def write(path, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([rows.columns, *rows.to_numpy()])
    return path


def as_text(rows):
    return rows.astype(object).where(rows.notna(), "").map(str)


def typed(reader, entries):
    rows = reader.read(entries)
    return list(zip(rows.names, rows.times, by_row(rows.cells, len(rows)), strict=True))


@cache
def reader_for(day, zoned):
    """A reader that holds what a fit on times of this kind would have learnt."""
    rows, model = ROWS.assign(ts=ROWS.ts.dt.strftime(f"{day} %H:%M:%S{'Z' if zoned else ''}")), cards()
    other = type(model).__new__(type(model))
    vars(other).update(vars(model), schema_=Graph.read(rows, **TIMED).schema)
    return other, RowModel(other).reader


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    day=st.sampled_from(DAYS),
    clock=st.sampled_from(CLOCKS),
    zone=st.sampled_from(ZONES),
    times=st.lists(st.datetimes(datetime(2024, 1, 13), datetime(2024, 11, 1)), min_size=5, max_size=7),
)
def test_a_time_is_that_of_the_same_cell_in_a_file(day, clock, zone, times):
    assume((clock[-2:], zone) != ("%p", "Z"))
    model, reader = reader_for(day, bool(zone))
    rows = ROWS[: len(times)].assign(ts=[time.strftime(day + clock) + zone for time in times])
    expected = Graph.read(rows, like=model, trust="ts").times
    assert [reader.read([row]).times[0] for row in as_json(rows)] == expected.tolist()
    assert reader.read(as_json(rows)).times == expected.tolist()


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(form=st.sampled_from(AMOUNTS), values=st.lists(st.floats(0, 1e9), min_size=3, max_size=6, unique=True))
def test_a_number_is_that_of_the_same_cell_in_a_file(tmp_path_factory, form, values):
    cells = [*map(form.format, values), *(() if "{" in form else ("1.5", "2.5"))]
    file = write(tmp_path_factory.mktemp("file") / "rows.csv", as_text(ROWS[: len(cells)]).assign(amount=cells))
    expected = Graph.read(file, like=cards()).features["amount"].to_pylist()
    assert [number(cell, cards().schema_) for cell in cells] == expected


NAMES = st.integers() | st.sampled_from(
    ["c1", "a-b_c", "007", "7.0", " x", "na", "None", "", "a\nb", "4e+15", "é", True]
)
NUMBERS = st.floats() | st.integers(-(10**400), 10**400) | st.sampled_from([None, True, "2"])
MOMENTS = st.datetimes(datetime(1960, 1, 1), datetime(2100, 1, 1))
ISO = st.tuples(MOMENTS.map(str), st.sampled_from(["", "", "", "Z", "\n"])).map("".join) | st.just(
    "2023-02-29 10:00:00"
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    plain=st.sampled_from([{"card": 5, "ts": datetime(2024, 1, 1, 9)}, {"card": "c5", "ts": "2024-01-01T09:00:00.5"}]),
    odd=st.fixed_dictionaries({}, optional={"id": NAMES, "card": NAMES, "amount": NUMBERS, "ts": ISO | MOMENTS}),
)
def test_a_list_is_typed_as_its_rows_are_one_by_one(plain, odd):
    reader, row = reader_for(DAYS[0], False)[1], {"id": plain["card"], "merchant": 1, "amount": 2.5, "online": "no"}
    rows = [row | plain] * 3 + [row | plain | odd] + [row | plain] * 3
    try:
        expected = [typed(reader, [one])[0] for one in rows]
    except InputError:
        with pytest.raises(InputError, match="Entry 4 of 7"):
            reader.read(rows)
    else:
        assert typed(reader, rows) == expected


def test_a_comma_that_may_mean_two_things_is_refused_unless_the_fit_showed_which():
    with pytest.raises(ValueError, match="decimals or thousands"):
        number("1,234", Schema())
    assert [number("1,234", Schema(feature_decimal=mark)) for mark in ".,"] == [1234, 1.234]


def test_an_untidy_export_gives_the_same_scores_row_by_row(tmp_path):
    opened = ROWS.ts - pd.to_timedelta(ROWS.index % 90 + 900 * (ROWS.index % 2) * ROWS.fraud, "D")
    rows = as_text(ROWS).assign(
        ts=ROWS.ts.astype("datetime64[ms]").astype("int64"),
        card=[f"{int(card[1:]):05}" for card in ROWS.card],
        amount=[f"{amount:.2f} €".replace(".", ",") if amount > 0 else "N/A" for amount in 100 * ROWS.amount],
        online=np.where(ROWS.index % 3, ROWS.online.str.upper(), " " + ROWS.online),
        opened=opened.dt.strftime("%d.%m.%Y"),
        fraud=ROWS.fraud.map({0: "genuine", 1: "Fraud"}),
    )
    file = write(tmp_path / "rows.csv", rows)
    model = fit(Graph.read(file, **TIMED, date_format="ts=unix-ms", positive="fraud", time_zone="America/New_York"))
    with open(file, newline="") as lines, Live(model, tmp_path / "state") as live:
        answers = live.score([{name.upper(): cell for name, cell in row.items()} for row in csv.DictReader(lines)])
    np.testing.assert_array_equal(chances(answers), batch(model, file))


def test_the_values_of_pandas_and_of_database_drivers_are_read():
    reader, row = RowModel(cards()).reader, {"id": 7, "card": 17, "merchant": None, "amount": 2.5, "online": None}
    expected = typed(reader, [row | {"ts": "2024-03-01"}])
    for time, card, gap, amount in [
        (pd.Timestamp("2024-03-01"), np.int64(17), pd.NA, np.float32(2.5)),
        (np.datetime64("2024-03-01"), 17.0, np.nan, Decimal("2.50")),
        (date(2024, 3, 1), "17", "NULL", "2.5"),
    ]:
        given = pd.Series(row | {"ts": time, "card": card, "merchant": gap, "amount": amount})
        assert typed(reader, [given]) == expected
    with pytest.raises(InputError, match="has a time zone"):
        reader.read([row | {"ts": datetime(2024, 3, 1, 10, tzinfo=UTC)}])


@pytest.mark.parametrize("other", [{}, {"note": [{"a": 1}, {"b": 2}]}, {"note": None}, {"its own": 5}])
def test_each_row_of_a_list_keeps_its_own_other_columns(other):
    reader, rows = reader_for(DAYS[0], False)[1], [row | {"note": "x"} for row in as_json(ROWS[:7])]
    rows[3] |= other
    expected = [typed(reader, [row])[0] for row in rows]
    assert typed(reader, rows) == expected
    rows[3]["note"] = [[[[[[[[[other]]]]]]]]]
    with pytest.raises(InputError, match=r"Entry 4 of 7.*nested"):
        reader.read(rows)
