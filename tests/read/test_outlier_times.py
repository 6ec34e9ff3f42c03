"""An outlier time is refused by its row, and real data is not."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dist_cs import Graph, InputError, Table

DAY, YEAR = 86_400, 365 * 86_400
START = 1_704_067_200  # 2024


def spread(count, first=0, days=120, seed=0):
    return np.sort(START + first * DAY + np.random.default_rng(seed).integers(days * DAY, size=count))


def with_times(times, rows, values):
    times = times.copy()
    times[rows] = values
    return times


def dated(seconds):
    return np.asarray(seconds).astype("datetime64[s]")


USUAL, LONG = spread(3000), spread(3000, days=1200)
OUTLIERS = {
    "years ahead": with_times(USUAL, 100, USUAL[100] + 18 * YEAR),
    "a year ahead": with_times(USUAL, 100, USUAL[100] + YEAR),
    "a year behind": with_times(USUAL, -1, USUAL[-1] - YEAR),
    "zero": with_times(USUAL, 100, 0),
    "a few, ahead": with_times(USUAL, slice(100, 110), USUAL[100:110] + 2 * YEAR),
    "many, scattered": with_times(USUAL, slice(0, None, 60), USUAL[::60] + 2 * YEAR),
    "at both ends": with_times(USUAL, [5, 100], USUAL[[5, 100]] + [-YEAR, YEAR]),
    "several years behind": with_times(USUAL, [5, 100, 900], USUAL[[5, 100, 900]] - np.array([1, 2, 3]) * YEAR),
    "a placeholder in a third of the rows": with_times(USUAL, slice(0, None, 3), -2_208_988_800),
    "the last date there is": with_times(USUAL, slice(0, None, 4), 253_402_214_400),
    "in a small file": with_times(USUAL[::100], 3, USUAL[0] + 18 * YEAR),
}
REAL = {
    "a long pause": np.append(USUAL, spread(300, 1200, 10)),
    "a day's rows after a long pause": np.append(USUAL, spread(25, 500, 1)),
    "a thin beginning": np.append(spread(25, -2000, 1800), USUAL),
    "a few new rows after a break": np.append(USUAL, spread(3, 180, 1)),
    "the first rows of a season": np.concatenate([*(spread(500, 365 * k, 100) for k in range(4)), spread(2, 1460, 1)]),
    "snapshots": START + np.repeat([0, YEAR, 2 * YEAR], [1000, 1000, 10]),
    "one moment": np.full(100, START),
    "a tiny file": START + np.array([0, DAY, 5 * YEAR]),
}


@pytest.mark.parametrize("kind", [dated, np.asarray])
@pytest.mark.parametrize("name", OUTLIERS)
def test_an_outlier_is_refused_by_its_row_unless_it_is_trusted(name, kind):
    times = OUTLIERS[name]
    edges = {"source": np.arange(len(times)), "target": np.arange(len(times)) + 1, "ts": kind(times)}
    for read in (lambda **flags: Table.read(edges, **flags), lambda **flags: Graph.read(None, edges, **flags)):
        with pytest.raises(InputError, match='--trust "ts"') as refusal:
            read(time="ts")
        row = int(str(refusal.value).split(" row ")[1].split(":")[0]) - 1
        assert times[row] not in USUAL
        assert str(kind(times)[row])[:10] in str(refusal.value)
        assert read(time="ts", trust="TS").now > times.max()


@pytest.mark.parametrize("kind", [dated, np.asarray])
@pytest.mark.parametrize("name", REAL)
def test_real_times_are_read(name, kind):
    np.testing.assert_array_equal(Table.read({"ts": kind(REAL[name])}, time="ts").times, REAL[name])


def test_a_year_ahead_of_a_long_history_and_numbers_in_two_units():
    for times in (dated(with_times(LONG, -9, LONG[-9] + YEAR)), np.append(USUAL[:2000], USUAL[2000:] * 1000)):
        with pytest.raises(InputError, match="--trust"):
            Table.read({"ts": times}, time="ts")


def test_rows_after_the_moment_have_no_say_and_rows_that_are_asked_for_are_no_outliers():
    assert len(Table.read({"ts": dated(OUTLIERS["years ahead"])}, time="ts", as_of="2024-06-01")) == 2999
    with pytest.raises(InputError, match="row 101"):
        Table.read({"ts": dated(OUTLIERS["years ahead"])}, time="ts", from_="2024-04-20")
    assert len(Table.read({"ts": dated(np.append(USUAL, spread(3, 366, 1)))}, time="ts", from_="2025-01-01")) == 3003


@pytest.mark.parametrize(("outlier", "refused"), [("2042-01-01", True), ("1900-01-01", True), ("2024-12-01", False)])
def test_an_outlier_among_the_times_of_labels(outlier, refused):
    edges = {"source": np.arange(3000) % 50, "target": np.arange(3000) % 70, "ts": dated(USUAL)}
    labels = {"id": [1, 2, 3], "y": [1, 1, 0], "on": ["2023-03-01", outlier, "2024-03-01"]}
    options = {"labels": labels, "label": "y", "label_time": "on", "time": "ts", "as_of": "2050-01-01"}
    if refused:
        with pytest.raises(InputError, match=f'row 2: the time {outlier} in column "on".*--trust "on"'):
            Graph.read(None, edges, **options)
    assert len(Graph.read(None, edges, trust="on" if refused else None, **options).verdicts.times) == 3
    if outlier > "2024":
        assert len(Graph.read(None, edges, **options | {"as_of": "2024-05-01"}).verdicts.times) == 2


def test_no_real_column_of_times_has_an_outlier(shared_data):
    checked = 0
    for file in shared_data.rglob("*.parquet"):
        for field in pq.read_schema(file):
            if pa.types.is_timestamp(field.type) or (field.name == "time" and pa.types.is_integer(field.type)):
                times = pq.read_table(file, columns=[field.name]).drop_null()
                checked += Table.read(times, time=field.name).timed
    assert checked > 20
