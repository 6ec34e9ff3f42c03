"""A time is read as it was meant, or refused with the way out."""

import datetime
import re
from dataclasses import replace
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_cs import DistCSWarning, Graph, InputError, Table
from dist_cs.decision.reasons import feature_values
from dist_cs.features.encoding import FeatureEncoder
from dist_cs.read import spellings, zones
from dist_cs.read.options import Schema
from dist_cs.store.migrations import migrate
from dist_cs.store.records import from_state, to_state

QUICK = settings(max_examples=40, deadline=None, derandomize=True, database=None)
UTC = pd.date_range("2024-01-01 00:00:07", "2024-12-31", periods=500, tz="UTC").floor("s")
SECONDS = np.array([time.timestamp() for time in UTC])
LONDON = {"time_zone": "Europe/London"}


def at(text):
    return pd.Timestamp(text, tz="UTC").timestamp()


def read(ts, **options):
    return Table.read({"ts": ts}, time="ts", **options)


def model_of(table, schema=None):
    schema = from_state(Schema, schema or to_state(table.schema))
    return SimpleNamespace(schema_=schema, classes_=np.array([0, 1]), encoder_=FeatureEncoder.fit(table.features))


@pytest.mark.parametrize(
    ("zone", "form", "options"),
    [
        ("UTC", "%Y-%m-%d %I:%M:%S %p", {}),
        ("UTC", "%Y/%m/%d %I:%M:%S%p", {}),
        ("UTC", "%m/%d/%Y, %I:%M:%S\u202f%p", {}),
        ("UTC", "%d %b %Y %H:%M:%S GMT", {}),
        ("UTC", "%Y-%m-%dT%H:%M:%S.000000000Z", {}),
        ("UTC", "%Y-%m-%d %H:%M:%S,000", {}),
        ("Asia/Kolkata", "%Y-%m-%d %H:%M:%S.000 +05:30", {}),
        ("Etc/GMT-2", "%d.%m.%Y %H:%M:%S UTC+2", {}),
        ("America/St_Johns", "%Y-%m-%d %H:%M:%S %z", {}),
        ("America/New_York", "%Y-%m-%d %H:%M:%S %z %Z", {}),
        ("America/Lima", "%Y-%m-%d %H:%M:%S America/Lima", {}),
        ("America/Lima", "%Y %j %H:%M:%S America/Lima", {"date_format": "%Y %j %H:%M:%S %Z"}),
        ("Asia/Yerevan", "%Y-%m-%d %H:%M:%S AMT", {"time_zone": "Asia/Yerevan"}),
        ("Europe/London", "%Y-%m-%d %H:%M:%S %Z", LONDON),
        ("Europe/London", "%d/%m/%Y %H:%M:%S", LONDON),
        ("Asia/Dhaka", "%Y-%m-%d %H:%M:%S BST", {"time_zone": ZoneInfo("Asia/Dhaka")}),
        ("America/Chicago", "%m/%d/%Y %I:%M:%S %p CT", {"time_zone": "America/Chicago"}),
        ("UTC", "%d%m%Y %H:%M:%S", {"date_format": "%d%m%Y"}),
        ("UTC", "%y-%m-%d %H:%M:%S", {"date_format": "TS=%y-%m-%d"}),
        ("UTC", "%d%m%Y%H%M%S", {"date_format": ["%d%m%Y", "%d%m%Y%H%M%S"]}),
        ("UTC", "%Y%m%dT%H%M%SZ", {"date_format": "%Y%m%dT%H%M%SZ", **LONDON}),
        ("Europe/Paris", "%d/%b/%Y:%H:%M:%S %z", {"date_format": "%d/%b/%Y:%H:%M:%S %z"}),
        ("Europe/London", "%a %b %d %H:%M:%S %Z %Y", {"date_format": "%a %b %d %H:%M:%S %Z %Y", **LONDON}),
    ],
)
def test_each_spelling_gives_the_true_moment(zone, form, options):
    cells = UTC.tz_convert(zone).strftime(form)
    np.testing.assert_array_equal(read(cells, **options).times, SECONDS)
    days = Table.read({"ts": cells}, **options).features["ts"].to_numpy()
    np.testing.assert_array_equal(days, SECONDS / 86_400)


@pytest.mark.parametrize("kind", [int, float, str])
def test_digits_are_dates_in_any_type_and_without_their_leading_zero(kind):
    cells = [kind(int(text)) for text in UTC.strftime("%d%m%Y%H%M%S")]
    np.testing.assert_array_equal(read(cells, date_format="%d%m%Y%H%M%S").times, SECONDS)
    for name, ticks in spellings.UNIX.items():
        table = read([kind(int(second) * int(ticks)) for second in SECONDS], date_format=name, label_delay="7d")
        np.testing.assert_array_equal(table.times, SECONDS)
    assert len(read(SECONDS, date_format="unix-s", as_of=int(SECONDS[9]))) == 9


@pytest.mark.parametrize(
    ("date", "time", "options"),
    [
        (UTC.strftime("%d/%m/%Y"), UTC.strftime("%I:%M:%S %p"), {}),
        (UTC.date, UTC.time, {}),
        (UTC.floor("D"), UTC - UTC.floor("D"), {}),
        (UTC.strftime("%Y-%m-%d 00:00:00"), UTC.strftime("1899-12-30 %H:%M:%S"), {}),
        (UTC.tz_convert("Asia/Tokyo").date, UTC.tz_convert("Asia/Tokyo").strftime("%H:%M:%S%z"), {}),
        (UTC.strftime("%Y%m%d").astype(int), UTC.strftime("%H%M%S").astype(int), {"date_format": "%Y%m%d %H%M%S"}),
        (UTC.strftime("%Y-%m-%d"), UTC.strftime("%H.%M.%S"), {"date_format": "time=%H.%M.%S"}),
    ],
)
def test_a_date_and_a_time_of_day_are_one_time(date, time, options):
    rows = {"Date": date, "Time": time, "amount": SECONDS}
    table = Table.read(rows, time=["Date", "Time"], **options)
    assert table.features.column_names == ["amount"]
    edges = Graph.read(None, {"source": range(500), "target": range(1, 501), **rows}, time=["Date", "Time"], **options)
    for times in (table.times, Table.read(rows, like=model_of(table)).times, edges.edge_sets[0].times):
        np.testing.assert_array_equal(times, SECONDS)
    assert table.schema.updated(time="ts").time_columns == ["ts"]


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        (["2024-07-01 10:00 BST"], {}, 'row 1: .*"2024-07-01 10:00 BST".*--time-zone'),
        (["2024-07-01 10:00 IST"], {"date_format": "%Y-%m-%d %H:%M %Z"}, "letters IST.*--time-zone"),
        (["2024-01-01 10:00 EST", "2024-01-01 10:00 PST"], {"time_zone": "America/New_York"}, "row 2: .*PST"),
        (["2024-07-01 10:00 EST"], {"time_zone": "America/New_York"}, "on that day"),
        (["2024-01-01 10:00 SGT", "2024-01-01 10:00 PST"], {"time_zone": "Asia/Singapore"}, "cannot both be"),
        (["2024-01-01 10:00 Mars/Gale"], {}, "no time zone"),
        (["2024-01-01 10:00+01:00", "2024-01-02"], {}, "row 2: .*has no time zone"),
        (["2024-01-01 10:00"], {"time_zone": "BST"}, "not an IANA zone"),
        (["2024-01-01 10:00"], {"as_of": "2024-02-01T00:00+01:00"}, "but the data has none.*--time-zone"),
        (["2024-01-01 10:00"], {"date_format": "dd/mm/yyyy"}, "neither a format"),
        (["2024-01-01 10:00"], {"date_format": "when=%d/%m/%Y"}, 'no column "when".*--date-format'),
        (["01/02/2024"], {"date_format": ["%d/%m/%Y", "%m/%d/%Y"]}, "Say which"),
        (["01/02/2024"], {}, '--date-format "ts=%d/%m/%Y"'),
        (["13:00"], {}, '"13:00" is not a time.*--time DATE_COL --time TIME_COL'),
        (["2024-01-01 13:00 PM"], {}, "is not a date"),
        (["20240131", "31012024"], {"date_format": "%Y%m%d"}, 'row 2: .*"31012024" is not a date in the format'),
        ([20240131, 20240201], {"label_delay": 7}, '--date-format "ts=%Y%m%d"'),
        (SECONDS * 1000, {"date_format": "unix-s"}, "row 1: .*in the year 559"),
        (SECONDS, {"date_format": "unix-ms"}, "in the year 1970"),
        (pd.date_range("2024-03-31", periods=200, freq="min"), LONDON, "row 61: .*skipped that hour"),
    ],
)
def test_a_doubtful_time_is_refused(cells, options, cause):
    with pytest.raises(InputError, match=cause):
        read(cells, **options)


@pytest.mark.parametrize(
    ("time", "cause"),
    [(["b", "a"], "the date first"), (["c", "b"], "has a time of day already"), (["a", "b", "c"], "Give one column")],
)
def test_two_columns_that_are_no_date_and_time_are_refused(time, cause):
    with pytest.raises(InputError, match=cause):
        Table.read({"a": ["2024-01-31"], "b": ["14:00"], "c": ["2024-01-31 09:00"]}, time=time)


def test_the_hours_around_a_change_of_the_clocks():
    cells = ["2024-10-27 01:30 BST", "2024-10-27 01:30 GMT", "2024-10-27 01:30", "2024-03-31 01:30"]
    expected = ["2024-10-27 00:30", "2024-10-27 01:30", "2024-10-27 00:30", "2024-03-31 01:30"]
    assert read(cells, **LONDON).times.tolist() == list(map(at, expected))
    rows = {"ts": ["2024-10-26 12:00"] * 2, "y": [0, 1], "on": ["2024-10-27 01:30"] * 2}
    assert Table.read(rows, time="ts", label="y", label_time="on", **LONDON).verdicts.times[0] == at(expected[1])


@QUICK
@given(
    st.sampled_from(["Europe/London", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"]),
    st.integers(at("1995"), at("2060")),
)
def test_whole_columns_are_converted_as_python_converts_one_time(zone, start):
    moments = start + np.arange(0.0, 200 * 86_400, 9_001)
    times = [datetime.datetime.fromtimestamp(moment, ZoneInfo(zone)) for moment in moments]
    local = zones.to_local(moments, zone)
    assert local.tolist() == [time.replace(tzinfo=datetime.UTC).timestamp() for time in times]
    back = [zones.from_local(local, zone, fold=fold) for fold in (0, 1)]
    np.testing.assert_array_equal(np.choose([time.fold for time in times], back), moments)


@QUICK
@given(
    st.datetimes(datetime.datetime(1970, 1, 1), datetime.datetime(2067, 1, 1)),
    st.sampled_from([one for one in spellings.UNAMBIGUOUS if "%Y" in one]),
    st.sampled_from(spellings.TIMES_OF_DAY),
    st.sampled_from(["", " Z", " -0330", "+09"]),
)
def test_the_lists_alone_are_enough_to_read_one_cell_in_plain_python(time, date, clock, zone):
    cell = time.strftime(f"{date} {clock}{zone}")
    parts = re.match(spellings.CELL, cell).groupdict("")
    local = datetime.datetime.strptime(f"{parts['date']} {parts['clock']}{parts['half']}", f"{date} {clock}")
    assert read([cell]).times[0] == at(local) - (spellings.offset_of(parts["zone"]) or 0)


def test_the_zone_sets_the_flags_the_hour_and_how_times_are_shown():
    rows = {"ts": UTC, "seen": ["2024-07-01"] * 500}
    table = Table.read(rows, time="ts", time_zone="America/New_York", as_of="2024-07-01", from_="2024-01-05T00:00Z")
    clock = table.timeline.clock
    assert (table.now, table.timeline.start) == (at("2024-07-01 04:00"), at("2024-01-05"))
    assert clock.words(table.now) == "2024-07-01"
    assert clock.column(np.array([table.now]))[0].as_py().isoformat() == "2024-07-01T00:00:00-04:00"
    assert feature_values(table, np.array([0]))["seen"][0].as_py().isoformat() == "2024-07-01T00:00:00-04:00"
    np.testing.assert_array_equal(clock.local(SECONDS) // 3600 % 24, UTC.tz_convert("America/New_York").hour)
    assert read(UTC.tz_convert("Asia/Tokyo"), as_of="2024-07-01").now == at("2024-07-01")


@pytest.mark.parametrize(
    ("zone", "day", "end"),
    [("America/Los_Angeles", "2024-03-10", "2024-03-11 07:00"), ("America/Santiago", "2024-09-08", "2024-09-09 03:00")],
)
def test_a_bare_label_date_counts_from_the_end_of_its_local_day(zone, day, end):
    rows = {"ts": pd.DatetimeIndex([f"{day} 20:00"] * 2, tz=zone), "y": [0, 1], "on": [day] * 2}
    options = {"time": "ts", "label": "y", "label_time": "on"}
    with pytest.raises(InputError, match=r'"ts" have a time zone, but those in "on" have none.*--time-zone'):
        Table.read(rows, **options)
    assert Table.read(rows, time_zone=zone, **options).verdicts.times[0] == pytest.approx(at(end) - 1e-3, abs=1e-5)


def test_beside_unix_times_other_times_are_in_utc_and_are_said_to_be():
    rows = {"ts": [at("2024-01-02 10:00")] * 2, "y": [0, 1], "on": ["03/01/2024 09:00"] * 2}
    with pytest.warns(DistCSWarning, match='"on" have no zone'):
        table = Table.read(rows, time="ts", label="y", label_time="on", date_format=["unix-s", "on=%d/%m/%Y"])
    assert table.verdicts.times[0] == at("2024-01-03 09:00")


@pytest.mark.parametrize("options", [{"time": "ts"}, {}])
def test_a_later_file_is_held_to_the_fits_zone(options):
    def values(table):
        return table.timeline.clock.local(table.times) if options else table.features["ts"].to_numpy()

    zoned = UTC.tz_convert("Europe/London")
    for first, later in ((zoned, zoned.tz_localize(None)), (zoned.tz_localize(None), zoned)):
        fitted = Table.read({"ts": first}, **options)
        with pytest.raises(InputError, match=r"the model was fitted on times with.*--time-zone"):
            Table.read({"ts": later}, like=model_of(fitted))
        np.testing.assert_array_equal(
            values(Table.read({"ts": later}, like=model_of(fitted), **LONDON)), values(fitted)
        )


def test_files_of_edges_with_and_without_zones_are_not_mixed():
    ends = {"source": range(500), "target": range(1, 501)}
    edges = {"a": {**ends, "ts": UTC}, "b": {**ends, "ts": UTC.tz_convert("Europe/London").tz_localize(None)}}
    edges = {name: pa.table(columns) for name, columns in edges.items()}
    with pytest.raises(InputError, match="--time-zone"):
        Graph.read(None, edges, time="ts")
    np.testing.assert_array_equal(*(one.times for one in Graph.read(None, edges, time="ts", **LONDON).edge_sets))


def test_a_format_for_one_column_leaves_the_models_others():
    first = Table.read({"ts": [60], "on": ["13/01/1970"]}, time="ts", date_format="ts=unix-s")
    later = Table.read({"ts": [120], "on": [19700102]}, like=model_of(first), date_format="on=%Y%m%d")
    assert (later.times[0], later.timeline.clock.dated, later.features["on"][0].as_py()) == (120, True, 1)


def test_a_model_of_format_2_reads_as_it_did():
    state = {"layout": {"time": "ts", "date_format": "%Y%m%d", "link": ["card"], "edge_features": ["sum"]}}
    old = model_of(Table.read({"id": [1]}), migrate("prepared graph", state | {"marks": "", "ties": 0}, 2)["schema"])
    assert not Table.read({"ts": [20240131], "card": ["4.1E+15"]}, like=old).timeline.clock.dated
    cells = ["2024-07-01 10:00:00 EST", "2024-07-01 10:00:00", "2042-07-01 10:00:00", *["2024-07-02"] * 50]
    times = Table.read({"ts": cells, "card": cells}, like=old).times
    assert times[:2].tolist() == [at("2024-07-01 15:00"), at("2024-07-01 10:00")]
    old.schema_ = replace(old.schema_, link=())
    edges = {"source": [1], "target": [2], "ts": [1], "sum": ["- $12"]}
    assert Graph.read(None, edges, like=old).edge_sets[0].columns["sum"].to_pylist() == ["- $12"]
