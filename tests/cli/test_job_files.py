"""A job file gives what its flags would, in every command and in Python."""

import datetime
import json
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import typer

from dist_cs import Graph, Table
from dist_cs.cli.app import app
from dist_cs.cli.job_keys import job_keys
from dist_cs.data.bank import bank_tables
from dist_cs.errors import InputError
from dist_cs.read.job_file import read_job
from dist_cs.read.sources import DatabaseTable
from tests.cli.support import contents, dist_cs, read_metrics, read_scores, succeed, write_examples
from tests.databases import PASSWORD

CARDS = """
rows = "tx.csv"
label = "fraud"
time = "ts"
label-delay = "7d"
link = ["card", "merchant"]
cost = [5, 20]
stages = 0
"""
FLAGS = ("--label", "fraud", "--time", "ts", "--label-delay", "7d", "--link", "card", "merchant", "--cost", "5:20")


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    write_examples(folder)
    succeed("fit", folder / "tx.csv", *FLAGS, "--stages", 0, "--reasons", 0, "--out", folder / "by-flags")
    return folder


@pytest.fixture
def job(examples, tmp_path, monkeypatch):
    """Writes a job file beside the examples, in a folder that is not the working one."""
    shutil.copytree(examples, tmp_path / "data")
    monkeypatch.chdir(tmp_path)

    def write(text):
        Path("data/job.toml").write_text(text, encoding="utf-8")
        return "data/job.toml"

    return write


@pytest.fixture
def parsed(job):
    """Returns a command's parameters, as its function would get them. JOB stands for the job file."""

    def parse(text, name, *words):
        words = [job(text) if word == "JOB" else word for word in words]
        return typer.main.get_command(app).commands[name].make_context(name, words).params

    return parse


def test_one_file_serves_fit_predict_explain_backtest_and_prepare(job):
    file = job(CARDS + 'out = "run"\nreasons = 0\nperiods = 1\ntop = 2')
    succeed("fit", file)
    scores = read_scores(Path("data/run"))
    assert scores == read_scores(Path("data/by-flags"))
    succeed("predict", "data/run", file, "--budget", 7, "--out", "today")
    assert read_scores(Path("today"))["probability"] == scores["probability"]
    assert read_metrics(Path("today"))["budget"] == 7
    assert scores["id"][-1].as_py() in succeed("explain", "data/run", file, "--node", scores["id"][-1]).stdout
    succeed("backtest", file, "--horizon", "10d", "--out", "past")
    assert len(pq.read_table("past/periods.parquet")) == 1
    assert '"card"' in succeed("prepare", file, "--out", "blocks").stdout


def test_compare_takes_a_job_of_plain_tables(job):
    text = 'rows = "table.csv"\nlabel = "spam"\nmethod = "logistic"\ncost = "5:20"\nrepeats = 2\nworkers = 1'
    succeed("compare", job(text), "--out", "study")
    study = json.loads(Path("study/study.json").read_text())
    assert (study["tables"], study["intervals"], study["repeats"]) == (["table"], [[5, 20]], 2)
    assert 'has the key "link"' in dist_cs("compare", job(CARDS), "--out", "other").stderr


@pytest.mark.parametrize("name", ["fit", "predict", "explain", "backtest", "prepare", "compare"])
def test_every_flag_is_a_key(name):
    flags = set(re.findall(r"^  --([a-z][\w-]*)", succeed(name, "--help").stdout, re.MULTILINE)) - {"help"}
    assert len(flags) > 20
    assert {flag.replace("-", "_") for flag in flags} <= job_keys().keys()


def test_the_command_line_wins(parsed):
    text = CARDS + 'threshold = 0.5\nseed = 3\nout = "run"\n[set]\ntrees = 20\nPC = [1, 10]\nepochs = 9'
    own = parsed(text, "fit", "JOB")
    assert (own["nodes"], own["out"], own["seed"], own["cost"]) == ("data/tx.csv", "data/run", 3, "5:20")
    assert own["set"] == ["trees=20", "PC=[1, 10]", "epochs=9"]
    words = ("--seed", "0", "--budget", "5", "--out", "here", "--set", "trees=7", "--epochs", "2")
    flags = parsed(text, "fit", "--link", "card", "JOB", *words)
    assert (flags["seed"], flags["budget"], flags["threshold"], flags["out"]) == (0, 5, None, "here")
    assert (list(flags["link"]), flags["set"]) == (["card"], ["PC=[1, 10]", "trees=7"])


def test_a_backtest_neither_uses_nor_learns_from_the_jobs_split(parsed):
    flags = parsed(CARDS + 'split = "part"', "backtest", "JOB", "--horizon", "9d", "--periods", "1", "--out", "o")
    assert (flags["split"], flags["drop"]) == (None, ["part"])


def test_values_take_the_forms_of_toml(job):
    text = """
        rows = { source = "bank.db", query = "select 1" }
        edges = ["pays=a.csv", { source = "/abs/bank.db", table = "t" }, { knows = "s3://bucket/b.csv" }]
        labels = ["one.csv", "~/two.csv"]
        link = { payer = "accounts" }
        as_of = 2024-03-01
        from = 2024-02-01T10:00:00Z
        positive = true
        negative = 0
        undirected = false
        [tables.accounts]
        source = "bank.db"
        table = "accounts"
        key = "id"
    """
    assert read_job(job("\ufeff" + text.replace("\n", "\r\n")), job_keys()) == {
        "rows": DatabaseTable("data/bank.db", query="select 1"),
        "edges": [{"pays": "data/a.csv"}, DatabaseTable("/abs/bank.db", "t"), {"knows": "s3://bucket/b.csv"}],
        "labels": ["data/one.csv", str(Path.home() / "two.csv")],
        "link": ["payer=accounts"],
        "as_of": "2024-03-01",
        "from_": "2024-02-01T10:00:00+00:00",
        "positive": "true",
        "negative": "0",
        "tables": {"accounts": {"source": DatabaseTable("data/bank.db", "accounts"), "key": "id"}},
    }


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('lable = "fraud"', '"lable" is no key of a job file. Did you mean "label"?'),
        ("bugdet = 5", 'Did you mean "budget"?'),
        ('nodes = "tx.csv"', 'Did you mean "rows"?'),
        ('[accounts]\nsource = "a.csv"', 'is named "tables.accounts"'),
        ('[table.accounts]\nsource = "a.csv"', 'Did you mean "tables"?'),
        ('[tables.accounts]\nsorce = "a.csv"', 'Did you mean "source" by "sorce"?'),
        ('[tables.accounts]\nsource = "a.csv"\nlabel = "fraud"', "Move it above the first [section]"),
        ('rows = { source = "a.db", tabel = "t" }', 'Did you mean "table"?'),
        ('label = "fraud"', "must name one table of rows"),
        ("label_delay = 7d", "not valid TOML: Expected newline or end of document after a statement (at line 1"),
        ('label = ["a", "b"]', '"label" takes one value'),
        ('no_test = "false"', '"no_test" takes true or false'),
        ("rows = 3", '"rows" takes a path'),
        ('as_of = 1\n"as-of" = 2', "two spellings"),
    ],
)
def test_a_faulty_file_is_refused_alike_by_a_command_and_in_python(job, text, said):
    result = dist_cs("fit", job(text), "--out", "run")
    assert (result.exit_code, said in result.stderr) == (2, True), result.stderr
    with pytest.raises(InputError, match=re.escape(said)):
        Graph.read("data/job.toml")


def test_a_commands_own_complaints_name_the_job_file(job):
    assert '"budget" in the job file' in dist_cs("fit", job(CARDS + "budget = 2.5"), "--out", "run").stderr
    assert "the model and then the job file" in dist_cs("predict", job(CARDS), "--out", "run").stderr
    assert "job file absent.toml does not exist" in dist_cs("fit", "absent.toml", "--out", "run").stderr


def test_python_reads_a_job_and_its_keywords_win(job):
    plain = Graph.read("data/tx.csv", label="fraud", time="ts", label_delay="7d", link=["card", "merchant"])
    graph = Graph.read(Path(job(CARDS)))
    assert (graph.schema, graph.features, graph.labels.tolist()) == (
        plain.schema,
        plain.features,
        plain.labels.tolist(),
    )
    assert [link.name for link in Graph.read(job(CARDS), link="card").links] == ["card"]
    middle = datetime.datetime.fromtimestamp(int(plain.times[400]), datetime.UTC).replace(tzinfo=None)
    assert len(Graph.read(job(f"{CARDS}as_of = {middle.isoformat()}"))) == 400
    with pytest.raises(InputError, match=r"Graph\.read"):
        Table.read(job(CARDS))
    assert len(Table.read(job('rows = "table.csv"\nlabel = "spam"\nbudget = 5'))) == 600
    typed = Graph.read(job('rows = "accounts.csv"\n[edges]\npays = "payments.csv"\nrefers = "referrals.csv"'))
    assert [edges.name for edges in typed.edge_sets] == ["pays", "refers"]


def test_the_job_files_of_the_real_databases_load(shared_data):
    files = sorted(shared_data.glob("databases/*/*.toml"))
    assert files
    for file in files:
        values = read_job(file, job_keys())
        assert all(Path(one).is_file() for one in (values["rows"], *(t["source"] for t in values["tables"].values())))


BANK = """
label = "fraud"
time = "ts"
label_delay = "7d"
link = ["payer=accounts", "payee=accounts"]
reasons = 0
rows = {{ {payments} }}
tables.accounts = {{ {accounts}, key = "account_id", time = "opened", link = "owner=customers" }}
tables.customers = {{ {customers}, key = "customer_id" }}
tables.logins = {{ {logins}, key = "login_id", time = "at", link = "account=accounts" }}
"""


def fit_bank(folder, source):
    (folder / "bank.toml").write_text(BANK.format(**{name: source(name) for name in bank_tables(100)}))
    printed = succeed("fit", folder / "bank.toml", "--out", folder / "run").output
    assert not any(
        PASSWORD.encode() in one for one in [printed.encode(), *filter(None, contents(folder / "run").values())]
    )
    assert read_metrics(folder / "run")["subject"].startswith("payments")
    return read_scores(folder / "run")


@pytest.fixture(scope="module")
def bank_from_files(tmp_path_factory):
    folder, tables = tmp_path_factory.mktemp("bank"), bank_tables(1_200)
    for name, table in tables.items():
        pq.write_table(table, folder / f"{name}.parquet")
    return tables, fit_bank(folder, lambda name: f'source = "{name}.parquet"')


def test_the_same_related_tables_give_the_same_scores_from_a_database(bank_from_files, database, tmp_path):
    tables, scores = bank_from_files
    source = database(tables).replace("reader@", f"reader:{PASSWORD}@")
    assert fit_bank(tmp_path, lambda name: f'source = "{source}", table = "{name}"') == scores


@pytest.mark.slow
def test_the_same_related_tables_give_the_same_scores_from_delta_lake(bank_from_files, tmp_path):
    tables, scores = bank_from_files
    for name, table in tables.items():
        pytest.importorskip("deltalake").write_deltalake(tmp_path / name, table)
    assert fit_bank(tmp_path, lambda name: f'source = "{name}"') == scores


@pytest.mark.slow
def test_a_real_database_gives_the_same_scores_from_its_files_and_from_a_database(shared_data, database, tmp_path):
    file = shared_data / "databases/rel-f1/top3.toml"
    names = re.findall(r'"(\w+)\.parquet"', file.read_text())
    source = database({name: pq.read_table(file.with_name(f"{name}.parquet")) for name in names})
    text = re.sub(r'source = "(\w+)\.parquet"', rf'source = "{source}"\ntable = "\1"', file.read_text())
    (tmp_path / "job.toml").write_text(text.replace('"top3.parquet"', f'{{ source = "{source}", table = "top3" }}'))
    for job, out in ((file, "files"), (tmp_path / "job.toml", "database")):
        succeed("fit", job, "--reasons", 0, "--out", tmp_path / out)
    assert read_scores(tmp_path / "database") == read_scores(tmp_path / "files")
