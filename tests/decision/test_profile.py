from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from dist_cs.data.generate import web_graph
from dist_cs.data.table import Table
from dist_cs.decision.profile import Profile, drift_warnings, sample_warnings
from dist_cs.store.records import from_state, to_state


def accounts(rows, seed, **changed):
    rng = np.random.default_rng(seed)
    columns = {
        "spend": pa.array(rng.lognormal(size=rows), mask=rng.random(rows) < 0.1),
        "logins": rng.poisson(0.2, rows),
        "country": rng.choice(["fr", "de", "it"], rows, p=[0.5, 0.3, 0.2]),
        "note": [f"{seed}-{row}" for row in range(rows)],
    }
    columns |= {name: change(columns[name]) for name, change in changed.items()}
    return Table(ids=pa.array(range(rows)), features=pa.table(columns), labels=np.full(rows, -1, np.int8))


FITTED = from_state(Profile, to_state(Profile.of(accounts(6_000, 0))))


@pytest.mark.parametrize("rows", [0, 1, 5, 30, 5_000])
def test_more_rows_of_the_same_population_raise_no_warning(rows):
    assert not any(drift_warnings(FITTED, accounts(rows, seed)) for seed in range(1, 6))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("spend", lambda values: pa.array(values.to_numpy(zero_copy_only=False) * 100)),
        ("spend", lambda values: pa.nulls(len(values))),
        ("logins", lambda values: values + 1),
        ("logins", lambda values: values - 1),
        ("country", lambda values: np.char.add(values, "a")),
    ],
)
def test_a_changed_column_is_named(name, change):
    assert FITTED.unlike(accounts(500, 1, **{name: change})) == [f'"{name}"']


def test_a_graph_with_far_fewer_arcs_is_named_by_its_degrees():
    profile = Profile.of(web_graph(2_000, 40_000, 3))
    assert profile.unlike(web_graph(3_000, 60_000, 3, seed=1)) == []
    assert set(profile.unlike(web_graph(2_000, 6_000, 3, seed=1))) == {"in-degree", "out-degree"}


def test_labels_picked_by_a_feature_are_warned_of_and_random_ones_are_not():
    table = accounts(3_000, 0)
    spend = table.features["spend"].to_numpy()
    assert sample_warnings(replace(table, labels=np.where(np.arange(3_000) < 300, 0, -1))) == []
    (warning,) = sample_warnings(replace(table, labels=np.where(spend > 3, 0, -1)))
    assert 'in "spend", so' in warning


def test_typical_values_are_the_median_and_the_commonest():
    assert FITTED.typical("spend") == pytest.approx(1, abs=0.06)
    assert [FITTED.typical(name) for name in ("logins", "country", "note")] == [0, "fr", None]
