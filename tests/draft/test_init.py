"""`init` finds every declared key, and the likely ones without inventing others. What it writes can be read."""

import datetime
import re
import tomllib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_cs import Graph, Table
from dist_cs.data.bank import SCHEMA, bank_tables
from dist_cs.draft.sections import DraftSection
from dist_cs.draft.vocabulary import names_table
from dist_cs.read.formats.databases.connection import quoted
from dist_cs.run.init_job import init_job
from tests.cli.support import dist_cs, succeed
from tests.databases import PASSWORD, to_postgres, to_sqlite

BANK = {
    ("rows", "id"),
    ("rows", "payer=accounts"),
    ("rows", "payee=accounts"),
    ("accounts", "account_id"),
    ("accounts", "owner=customers"),
    ("customers", "customer_id"),
    ("logins", "login_id"),
    ("logins", "account=accounts"),
}
START = datetime.datetime(2024, 1, 1, 9, 30)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(source, *flags):
    succeed("init", source, "--out", "job.toml", "--overwrite", *flags)
    return tomllib.loads(Path("job.toml").read_text(encoding="utf-8"))


def keys_of(job):
    sections = {"rows": job | {"key": job.get("id")}, **job.get("tables", {})}
    return {(name, key) for name, one in sections.items() for key in (one.get("key"), *one.get("link", ())) if key}


def folder_of(tables, write=pyarrow.csv.write_csv, ending="csv"):
    Path("data").mkdir()
    for name, columns in tables.items():
        write(pa.table(columns), f"data/{name}.{ending}")
    return "data"


def days(numbers):
    return [START + datetime.timedelta(days=float(number)) for number in numbers]


def test_a_databases_declared_keys_and_its_times_are_found(database):
    tables = bank_tables(600)
    script = re.sub(r"\b(opened|at|ts) TEXT", r'"\1" TIMESTAMP', SCHEMA).replace("INTEGER", "BIGINT")
    job = init(database(tables, script.replace("REAL", "DOUBLE PRECISION")), "--label", "fraud")
    assert keys_of(job) == BANK
    times = {name: table.get("time") for name, table in job["tables"].items()}
    assert (job["time"], times) == ("ts", {"accounts": "opened", "customers": None, "logins": "at"})
    assert Path("job.toml").read_text().count("declared foreign key") == 4
    assert len(Graph.read("job.toml").database.tables["logins"].times) == len(tables["logins"])


def test_the_same_keys_are_found_in_files_although_the_names_do_not_say_them():
    job = init(folder_of(bank_tables(3_000)))
    assert keys_of(job) == BANK
    assert "label" not in job
    assert '# label = "fraud"' in Path("job.toml").read_text()
    assert len(Graph.read("job.toml", label="fraud")) == 3_000


AWKWARD = """
    CREATE TABLE shops (chain TEXT, branch BIGINT, town TEXT, PRIMARY KEY (chain, branch));
    CREATE TABLE cards (n BIGINT PRIMARY KEY, pan TEXT UNIQUE, colour TEXT);
    CREATE TABLE "rows" (n BIGINT PRIMARY KEY, pan TEXT REFERENCES cards (pan), size BIGINT);
    CREATE TABLE sales (n BIGINT PRIMARY KEY, chain TEXT, branch BIGINT, card BIGINT REFERENCES cards, bad BIGINT,
        FOREIGN KEY (chain, branch) REFERENCES shops (chain, branch));
    CREATE TABLE refunds (n BIGINT PRIMARY KEY, sale BIGINT REFERENCES sales, amount BIGINT);
    CREATE TABLE notes (words TEXT);
    CREATE VIEW bad_sales AS SELECT * FROM sales WHERE n < 4;
    INSERT INTO shops VALUES ('a', 1, 'York'), ('a', 2, 'Bath'), ('b', 1, 'York');
    INSERT INTO cards VALUES (1, 'x', 'red'), (2, 'y', 'blue');
    INSERT INTO "rows" VALUES (1, 'y', 5), (2, 'y', 6);
    INSERT INTO sales VALUES (1, 'a', 1, 1, 0), (2, 'a', 2, 2, 1), (3, 'b', 1, 1, 0), (4, 'a', 2, 2, 1);
    INSERT INTO refunds VALUES (1, 2, 10), (2, 2, 5);
    INSERT INTO notes VALUES ('hello'), ('hello')"""


def test_keys_of_several_columns_second_keys_and_links_to_the_rows(database):
    source = database({}, AWKWARD)
    assert keys_of(init(source, "--label", "bad")) == {
        ("rows", "n"),
        ("rows", "card=cards"),
        ("rows", "chain+branch=shops"),
        ("shops", "chain+branch"),
        ("cards", "n"),
        ("cards_by_pan", "pan"),
        ("rows_2", "n"),
        ("rows_2", "pan=cards_by_pan"),
        ("refunds", "n"),
        ("refunds", "sale=rows"),
    }
    graph = Graph.read("job.toml")
    assert not graph.database.unmatched
    assert all(name in Path("job.toml").read_text() for name in ('"notes"', '"bad_sales"'))
    assert init(source, "--rows", "bad_sales")["rows"]["table"] == "bad_sales"


def test_of_too_many_tables_the_nearest_are_kept():
    script = "CREATE VIRTUAL TABLE search USING fts5(body);"
    for place in range(40):
        script += f"CREATE TABLE t{place} (id INT PRIMARY KEY, next INT REFERENCES t{place + 1}, y INT);"
        script += f"INSERT INTO t{place} VALUES (1, 1, 0), (2, 2, 1), (3, 2, 0);"
    job = init(to_sqlite("chain.db", {}, script), "--rows", "t0", "--label", "y")
    assert job["tables"].keys() == {f"t{place}" for place in range(1, 33)}
    assert "search_data" not in Path("job.toml").read_text()
    assert len(Graph.read("job.toml")) == 3


NAMES = st.text(st.sampled_from("ab \"'.#\\\né"), min_size=1, max_size=4).map(lambda name: f"t{name}x")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(NAMES, min_size=1, max_size=5, unique=True), st.data())
def test_every_key_of_a_random_schema_is_found_even_with_no_rows(tmp_path_factory, names, data):
    parents = {name: data.draw(st.lists(st.sampled_from(names), max_size=3)) for name in names}
    script = ""
    for name in names:
        links = "".join(f", c{place} INT REFERENCES {quoted(parent)}" for place, parent in enumerate(parents[name]))
        script += f"CREATE TABLE {quoted(name)} ({quoted(name)} INT PRIMARY KEY{links});"
    folder = tmp_path_factory.mktemp("schema")
    init_job(to_sqlite(folder / "a.db", {}, script), str(folder / "job.toml"), rows=names[0])
    kinds = {name: name for name in names} | {names[0]: "rows"}
    links = {(kinds[name], f"c{place}={kinds[one]}") for name in names for place, one in enumerate(parents[name])}
    found = keys_of(tomllib.loads((folder / "job.toml").read_text(encoding="utf-8")))
    assert found == {(kinds[name], name) for name in names} | links


@given(st.text(), st.text())
@settings(max_examples=50, derandomize=True)
def test_names_stay_text_in_values_and_in_comments(name, grounds):
    section = DraftSection(name)
    section.set("key", name, grounds)
    section.add("link", name, grounds)
    section.note(grounds)
    assert tomllib.loads("\n".join(section.written())) == {"tables": {name: {"key": name, "link": [name]}}}
    section.left_out = f"{grounds}."
    assert not tomllib.loads("\n".join(section.written()))


def test_numbers_that_merely_lie_among_a_tables_keys_are_no_links():
    rng, count = np.random.default_rng(0), 4_000
    orders = {
        "id": np.arange(count) + 1,
        "order": rng.integers(1, 900, count),
        "age": rng.integers(18, 90, count),
        "items": rng.geometric(0.03, count).clip(max=200),
        "day": rng.integers(1, 32, count),
        "status_id": rng.integers(1, 6, count),
        "ShopID": rng.integers(1, 60, count),
        "fraud": (rng.random(count) < 0.05).astype(int),
    }
    shops = {"id": np.arange(200) + 1, "area": rng.permutation(200) + 1}
    job = init(folder_of({"orders": orders, "dim_shops": shops, "regions": {"id": np.arange(31) + 1, "tax": [1] * 31}}))
    assert keys_of(job) == {("rows", "id"), ("rows", "ShopID=dim_shops"), ("dim_shops", "id"), ("regions", "id")}
    assert job["category"] == ["status_id"]


@pytest.mark.parametrize(
    ("column", "table"),
    [
        ("OwnerUserId", "users"),
        ("userid", "Users"),
        ("id_user", "app.users"),
        ("company_no", "companies"),
        ("movieId", "movies"),
        ("billing_address", "dim_addresses"),
        ("status_code", "statuses"),
        ("warehouse_id", "warehouses"),
        ("ORDER_ITEM_ID", "OrderItems"),
        ("person_id", "people"),
    ],
)
def test_a_column_names_its_table_in_any_style(column, table):
    assert names_table(column, table)
    assert not names_table(column, "ser")


def test_times_are_those_at_which_rows_were_known_and_later_dates_are_dropped():
    count, rng = 300, np.random.default_rng(0)
    when, devices = rng.uniform(0, 90, count), [f"d{number}" for number in rng.integers(60, size=count)]
    tables = {
        "claims": {
            "paid": days(when + 9),
            "created_at": days(when),
            "patient_id": rng.integers(50, size=count),
            "device": devices,
            "text": [f"note {number} of a kind" for number in range(count)],
            "tags": [["a"] * (number % 3) for number in range(count)],
            "verdict": rng.choice(["fine", "fine", "false claim"], count),
        },
        "patients": {"id": range(50), "date_of_birth": days(range(-9_000, -8_950)), "last_seen": days(range(50))},
        "visits": {"device": devices, "day": days(when), "loaded_at": (1.71e12 + when * 8.64e7).astype(int)},
        "scores": {"patient_id": rng.integers(50, size=count), "value": when, "is_fraud": when > 80},
    }
    said = succeed("init", folder_of(tables, pq.write_table, "parquet"), "--label", "verdict", "--out", "job.toml")
    job = tomllib.loads(Path("job.toml").read_text())
    assert (job["time"], job["link"]) == ("created_at", ["patient_id=patients", "device"])
    assert job["drop"] == ["paid", "text", "tags"]
    assert job["tables"]["patients"] == {"source": "data/patients.parquet", "key": "id", "drop": ["last_seen"]}
    visits = job["tables"]["visits"]
    assert (visits["time"], visits["date_format"], visits["link"]) == ("loaded_at", ["loaded_at=unix-ms"], ["device"])
    assert (job["tables"]["scores"]["drop"], "timeless" in job["tables"]["scores"]) == (["is_fraud"], False)
    assert 'Give the table "scores" its "time"' in said.stdout
    assert '# positive = "false claim"' in Path("job.toml").read_text()


def clinics(wait):
    rng, opened = np.random.default_rng(0), np.linspace(0, 200, 60)
    clinic = rng.integers(60, size=400)
    return {
        "clinics": {"clinicid": range(60), "opened": days(opened), "beds": rng.integers(9, size=60)},
        "claims": {"claimid": range(400), "clinicid": clinic, "filed": days(opened[clinic] + wait * rng.random(400))},
        "audits": {"clinicid": range(40), "fraud": np.arange(40) % 4 == 0},
    }


@pytest.mark.parametrize(("wait", "time"), [(300, None), (2, "opened")])
def test_entities_see_their_later_children_and_events_do_not(wait, time):
    job = init(folder_of(clinics(wait)), "--label", "fraud")
    assert (job["rows"], job["labels"], job.get("time")) == ("data/clinics.csv", "data/audits.csv", time)
    assert keys_of(job) == {("rows", "clinicid"), ("claims", "claimid"), ("claims", "clinicid=rows")}
    assert np.bincount(Graph.read("job.toml").labels + 1).tolist() == [20, 30, 10]


def test_a_databases_table_of_labels_may_name_the_ids_in_its_own_way(database):
    tables = {name: pa.table(columns) for name, columns in clinics(300).items()}
    tables["audits"] = tables["audits"].rename_columns(["clinic", "fraud"])
    job = init(database(tables), "--label", "fraud", "--rows", "clinics")
    assert (job["rows"]["table"], list(job["tables"])) == ("clinics", ["claims"])
    assert np.bincount(Graph.read("job.toml").labels + 1).tolist() == [20, 30, 10]


def test_one_file_or_a_folder_of_its_parts_is_one_table():
    rows = {"size": [1.5, 2.5, 3.5], "spam": [0, 1, 0]}
    assert init(folder_of({"january": rows, "february": rows}), "--label", "spam") == {"rows": "data", "label": "spam"}
    assert len(Table.read("job.toml")) == 6
    Path("data/broken.parquet").write_text("junk")
    assert init("data/january.csv")["rows"] == "data/january.csv"


def test_paths_lead_from_the_job_file_and_an_unreadable_file_is_named():
    folder_of(bank_tables(600))
    Path("data/broken.parquet").write_text("junk")
    succeed("init", "data", "--label", "fraud", "--out", "jobs/new/bank.toml")
    text = Path("jobs/new/bank.toml").read_text()
    assert 'rows = "../../data/payments.csv"' in text
    assert "Left out: data/broken.parquet is not a whole Parquet file" in text
    assert len(Graph.read("jobs/new/bank.toml")) == 600


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("data", "--out", "mine.toml"), "mine.toml exists already"),
        (("data", "--out", "data/a.csv", "--overwrite"), "must name a job file"),
        (("absent", "--out", "job.toml"), "absent does not exist"),
        (("empty", "--out", "job.toml"), "No table could be read in empty"),
        (("data", "--out", "job.toml", "--label", "frod"), 'Did you mean "fraud"?'),
        (("data", "--out", "job.toml", "--label", "id"), "Name one with --rows"),
        (("data", "--out", "job.toml", "--rows", "c"), 'There is no table "c"'),
    ],
)
def test_a_refusal_writes_nothing(words, said):
    folder_of({"a": {"id": [1, 2], "fraud": [0, 1]}, "b": {"id": [1, 2]}})
    Path("empty").mkdir()
    Path("mine.toml").write_text("# mine")
    result = dist_cs("init", *words)
    assert (result.exit_code, said in result.stderr) == (2, True), result.stderr
    assert (Path("mine.toml").read_text(), Path("job.toml").exists()) == ("# mine", False)


@pytest.mark.slow
def test_a_password_in_the_address_is_not_written_down(postgres):
    to_postgres(postgres, bank_tables(600))
    result = succeed("init", postgres.replace("@", f":{PASSWORD}@"), "--label", "fraud", "--out", "job.toml")
    assert PASSWORD not in result.output + Path("job.toml").read_text()
    assert len(Graph.read("job.toml")) == 600


@pytest.mark.parametrize("name", ["rel-f1/top3", "stack-travel/downvoted", "nycflights/flights"])
def test_the_keys_and_times_of_real_databases_are_found_from_their_files(shared_data, name):
    file = shared_data / f"databases/{name}.toml"
    written, job = tomllib.loads(file.read_text()), init(file.parent, "--rows", file.stem)
    assert keys_of(job) - {("rows", "id")} == keys_of(written)
    times = [{name: table.get("time") for name, table in one["tables"].items()} for one in (job, written)]
    assert (job["time"], times[0]) == (written["time"], times[1])
