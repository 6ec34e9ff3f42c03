"""Related tables are checked as they are read, and later ones are held to those of the fit."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from dist_cs import Graph, InputError
from dist_cs.errors import DistCSWarning
from tests.related.samples import HOUR, START, changed, clinics, later, read, with_column


@pytest.mark.parametrize(
    ("name", "source", "keys", "message"),
    [
        ("logins", None, {"tme": "at"}, 'unknown key "tme". Did you mean "time"'),
        ("logins", None, {"link": ["account=acounts"]}, 'kind "acounts", which is no table. Did you mean "accounts"'),
        ("logins", None, {"link": ["account=people"]}, 'no table. The tables are "accounts", "customers", "logins"'),
        ("logins", None, {"link": ["acount=accounts"]}, 'table "logins".* has no column "acount"'),
        ("logins", None, {"time": None}, 'has no "time", so every row would see all of it.* timeless = true'),
        ("logins", None, {"timeless": True}, 'has a "time", and yet is "timeless"'),
        ("logins", None, {"timeless": "no"}, "Give true or false"),
        ("logins", None, {"key": ["account", "at"]}, "the name of one column"),
        ("logins", None, {"key": None, "link": None}, 'neither a "key" nor a "link"'),
        ("logins", None, {"drop": ["agent"]}, 'has no column "agent"'),
        (
            "logins",
            with_column("at", lambda one: np.arange(len(one))),
            {},
            "plain numbers, but those of the rows are dates",
        ),
        ("logins", with_column("at", lambda one: pc.assume_timezone(one["at"], "UTC")), {}, "have a time zone, but"),
        ("accounts", None, {"key": None}, 'refers to the table "accounts", which has no "key"'),
        ("accounts", lambda one: pa.concat_tables([one, one[3:4]]), {}, 'row 121: the key "a3" .* repeated from row 4'),
        ("accounts", lambda one: one[:40], {}, 'link "payer", .* of 1,500 keys match none of the table "accounts"'),
        ("customers", with_column("customer_id", [None, *range(1, 60)]), {}, 'the key "customer_id" is blank'),
        ("customers", with_column("customer_id", [f"{one:03}" for one in range(60)]), {}, 'parents\' like "000"'),
    ],
)
def test_a_fault_is_named(job, name, source, keys, message):
    with pytest.raises(InputError, match=message):
        read(changed(job, name, source, **keys))


def test_faults_of_the_whole_are_named(job):
    with pytest.raises(InputError, match="33 related tables, and the limit is 32"):
        read(job, tables={f"t{number}": job["tables"]["customers"] for number in range(33)})
    with pytest.raises(InputError, match="as the rows themselves are"):
        read(job, tables={"Rows": job["tables"]["customers"]})
    with pytest.raises(InputError, match="holds the rows' ids, but they have none"):
        read(clinics(), rows=clinics()["rows"].drop_columns("id"))
    with pytest.raises(InputError, match='The rows have no column "filed"'):
        read(clinics(), time="filed")
    claims = (dated := clinics(dated=True))["tables"]["claims"]
    with pytest.raises(InputError, match='"claims" has no "time"'):
        read(dated, tables=dated["tables"] | {"claims": claims | {"time": None}, "more": claims})
    with pytest.raises(InputError, match='Did you mean "accounts"'):
        read(changed(job, "logins", link="account=acounts"), link="payer=acounts")


def test_a_key_with_no_parent_is_a_gap_and_is_counted(job):
    graph = read(changed(job, "accounts", lambda one: one[1:]))
    payments = pc.sum(pc.equal(job["rows"]["payer"], "a0")).as_py()
    assert f'Keys that match no parent: {payments} in "payer", ' in graph.describe()


def test_keys_match_however_they_are_stored(job, model):
    as_text = changed(job, "customers", with_column("customer_id", [f" {one}.0" for one in range(60)]))
    as_floats = changed(as_text, "accounts", with_column("owner_id", lambda one: one["owner_id"].cast(pa.float64())))
    np.testing.assert_array_equal(model.margins(later(as_floats, model)), model.margins_)


def test_a_table_that_no_key_leads_to_is_named(job):
    far = {"source": {"code": [1, 2], "size": [3, 4]}, "key": "code"}
    with pytest.warns(DistCSWarning, match='No key connects the rows with the table "regions"'):
        read(job, tables=job["tables"] | {"regions": far})


@pytest.mark.parametrize("file", [False, True])
def test_a_table_with_no_rows_holds_no_events(job, model, file, write):
    header = ",".join(job["tables"]["logins"]["source"].column_names) + "\n"
    empty = changed(job, "logins", lambda one: write("logins.csv", header) if file else one[:0])
    assert not read(empty).schema.related["logins"].is_text
    with pytest.raises(InputError, match='the table "logins" has no rows by then'):
        model.margins(later(empty, model))
    future = changed(job, "logins", with_column("at", lambda one: np.full(len(one), START + 9_000 * HOUR)))
    np.testing.assert_array_equal(*(model.margins(later(one, model, trust="logins")) for one in (empty, future)))


def test_entities_whose_own_time_hides_their_children_are_warned_of():
    job = clinics()
    with pytest.warns(DistCSWarning, match='Nothing in the table "claims" is from before its row'):
        read(job, rows=with_column("opened", START - HOUR * np.arange(240))(job["rows"]), time="opened")
    assert "Time: related tables before 2024-12-25" in read(job).describe()


def test_free_text_is_no_feature(job):
    graph = read(changed(job, "customers", with_column("name", [f"Person {one}" for one in range(60)])))
    assert list(graph.schema.related["customers"].is_text) == ["age", "country"]


def since(hours):
    return lambda table: table.filter(pc.field("at") >= START + hours * HOUR)


def dates_in_the_next_month(logins):
    dates = pc.floor_temporal(pc.add(logins["at"], np.timedelta64(100 * 86_400, "s")), unit="day")
    more = with_column("login_id", lambda one: pc.add(one["login_id"], len(one)))(with_column("at", dates)(logins))
    return pa.concat_tables([logins, more])


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("logins", lambda one: one.drop_columns("result"), 'The table "logins" lacks the column "result"'),
        ("logins", lambda one: one.drop_columns("at"), 'has no column "at"'),
        ("logins", since(2_000), 'Too little history: the table "logins" starts at 2024-03-24'),
        ("logins", dates_in_the_next_month, 'new rows of the table "logins" have only dates'),
        (
            "customers",
            with_column("age", ["old"] * 60),
            'has "old" in column "age", where the model was fitted on numbers',
        ),
        ("customers", with_column("age", np.full(60, START)), '"age" holds dates, but held no dates'),
    ],
)
def test_later_tables_are_held_to_the_fits(job, model, name, source, message):
    rows = with_column("ts", lambda one: np.append(one["ts"][:-1], START + 2_800 * HOUR))(job["rows"])
    with pytest.raises(InputError, match=message):
        model.margins(later(changed(job, name, source) | {"rows": rows}, model, trust="ts"))


def test_later_tables_must_all_be_there_in_the_same_roles(job, model):
    with pytest.raises(InputError, match='fitted with the related table "accounts", "customers", "logins"'):
        Graph.read(job["rows"], like=model)
    with pytest.raises(InputError, match='The table "logins" is given another "time" than at the fit'):
        read(changed(job, "logins", with_column("on", lambda one: one["at"]), time="on"), like=model)
    with pytest.warns(DistCSWarning, match='The fit had no related table "more"'):
        read(job, like=model, tables=job["tables"] | {"more": "absent.csv"})


def test_a_stale_table_is_warned_of_and_a_short_one_may_be_trusted(job, model):
    stale = changed(job, "logins", lambda one: one.filter(pc.field("at") < START + 2_000 * HOUR))
    with pytest.warns(DistCSWarning, match='The table "logins" ends at 2024-03-24'):
        model.margins(later(stale, model))
    assert len(model.margins(later(changed(job, "logins", since(2_000)), model, trust="logins"))) == 1_500
