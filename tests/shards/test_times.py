"""`prepare` reads the times in a folder's parts as it would in one file."""

import numpy as np
import pandas as pd
import pytest

from dist_cs import CascadeGNN, Graph, InputError, PreparedGraph, prepare

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")

LONDON = "Europe/London"
TIMED = {"link": "card", "time": "ts", "label": "fraud", "label_delay": "7d"}


def events(count=2400):
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-02-13", "2024-06-01", periods=count, tz=LONDON).floor("s")
    columns = {"card": rng.integers(80, size=count), "x": rng.normal(size=count), "fraud": rng.random(count) < 0.2}
    return pd.DataFrame({"id": np.arange(count), "ts": times, **columns}).astype({"fraud": int})


def naive(rows, name="ts"):
    return rows.assign(**{name: rows[name].dt.tz_localize(None)})


def folder(place, first, second):
    place.mkdir()
    first.to_parquet(place / "0.parquet", index=False)
    second.to_csv(place / "1.csv", index=False)
    return place


def test_a_part_with_a_zone_beside_one_without_needs_the_zone(tmp_path):
    rows = events()
    parts = folder(tmp_path / "rows", rows[:1200], naive(rows[1200:]))
    with pytest.raises(InputError, match=r'"ts" have a time zone in .*0\.parquet, and none in .*1\.csv.*--time-zone'):
        prepare(parts, out=tmp_path / "refused", **TIMED)
    with pytest.raises(InputError, match='"ts" have a time zone in'):  # as a feature
        prepare(parts, out=tmp_path / "feature", link="card", label="fraud")
    options = {**TIMED, "time_zone": LONDON, "as_of": "2024-05-20"}
    graph, whole = prepare(parts, out=tmp_path / "graph", **options).sample, Graph.read(rows, **options)
    assert (graph.now, graph.timeline.clock.zone) == (whole.now, LONDON)
    np.testing.assert_array_equal(graph.times, whole.times)


def test_a_model_brings_its_zone_to_a_folder_and_refuses_one_that_has_none(tmp_path):
    rows = events(400)
    model = CascadeGNN(stages=0).fit(Graph.read(naive(rows), time_zone=LONDON, **TIMED))
    for name, written in (("zoned", rows), ("naive", naive(rows))):
        written.to_parquet(tmp_path / f"{name}.parquet")
        prepare(tmp_path / f"{name}.parquet", out=tmp_path / name, **TIMED)
    assert PreparedGraph.open(tmp_path / "zoned", like=model).sample.timeline.clock.zone == LONDON
    with pytest.raises(InputError, match="--time-zone"):
        PreparedGraph.open(tmp_path / "naive", like=model)


@pytest.mark.parametrize("on_edges", [False, True])
def test_a_stray_is_judged_among_all_the_parts(tmp_path, on_edges):
    rows = naive(events())
    rows.loc[2398, "ts"] = pd.Timestamp("2025-06-01 09:00")
    if on_edges:
        rows = rows.rename(columns={"id": "source", "card": "target"})
    parts = folder(tmp_path / "rows", rows[:2397], rows[2397:])
    files, options = ((None, parts), {"time": "ts"}) if on_edges else ((parts,), TIMED)
    with pytest.raises(InputError, match=r"1\.csv row 3: the time 2025-06-01 09:00:00"):
        prepare(*files, out=tmp_path / "refused", **options)
    assert prepare(*files, out=tmp_path / "trusted", trust="ts", **options).sample.now > rows.ts.max().timestamp()
    assert (
        prepare(*files, out=tmp_path / "earlier", as_of="2024-07-01", **options).sample.now < rows.ts.max().timestamp()
    )


def test_parts_with_a_date_and_a_time_apart_and_with_opposite_orders(tmp_path):
    rows = naive(events(400))
    apart = rows.drop(columns="ts").assign(day=rows.ts.dt.strftime("%d/%m/%Y"), at=rows.ts.dt.strftime("%H:%M:%S"))
    options = TIMED | {"time": ["day", "at"]}
    graph = prepare(folder(tmp_path / "rows", apart[:200], apart[200:]), out=tmp_path / "graph", **options)
    np.testing.assert_array_equal(graph.sample.times, Graph.read(rows, **TIMED).times)
    other = apart.assign(day=rows.ts.dt.strftime("%m/%d/%Y"))
    with pytest.raises(InputError, match=r"the day first in .*0\.parquet, and the month first in"):
        prepare(folder(tmp_path / "mixed", apart[:200], other[200:]), out=tmp_path / "refused", **options)


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_parquet_parts_in_several_zones_or_in_none_are_read_as_prepare_reads_them(tmp_path, unit):
    rows, parts = events(), tmp_path / "rows"
    rows["ts"] = rows.ts.dt.as_unit(unit)
    parts.mkdir()
    rows[:800].to_parquet(parts / "0.parquet", index=False)
    rows[800:1600].assign(ts=rows.ts.dt.tz_convert("UTC")).to_parquet(parts / "1.parquet", index=False)
    whole = Graph.read(rows, **TIMED).times
    np.testing.assert_array_equal(Graph.read(parts, **TIMED).times, whole[:1600])
    naive(rows[1600:]).to_parquet(parts / "2.parquet", index=False)
    with pytest.raises(InputError, match=r"2\.parquet.*has no time zone.*--time-zone"):
        Graph.read(parts, **TIMED)
    np.testing.assert_array_equal(Graph.read(parts, time_zone=LONDON, **TIMED).times, whole)
