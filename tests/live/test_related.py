"""Related tables in a state: each is one more stream of events, and the scores are still the batch's."""

from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc
import pyarrow.csv
import pytest

from dist_cs import DistCSWarning, InputError, Live
from dist_cs.live.ledger import ConflictError
from tests.cli.support import dist_cs, read_queue, read_scores, succeed
from tests.live.support import Client, as_json, chances, fit, in_a_thread, logged
from tests.related.samples import START, STEPS, bank, changed, clinics, later, random_database, read

BANK = bank(500, 60)
TABLES = {name: one["source"] for name, one in BANK["tables"].items()}


@cache
def banking():
    model = fit(read(BANK))
    return model, model.score_table(later(BANK, model))["probability"].to_numpy()


def sent(table):
    return as_json(table.to_pandas())


@pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")
@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed > 0)) for seed in range(16)])
def test_random_schemas_give_the_batchs_bits_in_any_division(seed, tmp_path):
    """A table's rows come in time, or early, or twice. Labels come with their rows, or later with their times."""
    job, rng = random_database(seed), np.random.default_rng(seed)
    model, found = fit(read(job), stages=seed % 4 // 3), []
    live, tables = Live(model, tmp_path, max_gap=STEPS), {name: one["source"] for name, one in job["tables"].items()}
    cuts = np.unique([0, *rng.integers(STEPS, size=15), STEPS])
    for low, high in pairwise(cuts):
        for name, table in tables.items():
            if "at" in table.column_names:
                table = table.filter((pc.field("at") >= low - 2) & (pc.field("at") < high + rng.integers(5)))
            live.add(name, table.take(rng.permutation(len(table))).to_pylist())
        rows = job["rows"].filter((pc.field("at") >= low) & (pc.field("at") < high)).to_pylist()
        apart = [row for row in rows if row["at"] + 3 >= high and rng.random() < 0.5]
        labels = [{"id": row["id"], "label": row.pop("y"), "time": row["at"] + 3} for row in apart]
        tried = live.score(rows, remember=False)
        found += live.score(rows)
        assert tried == found[len(found) - len(rows) :]
        live.label(labels)
        if rng.random() < 0.3:
            live.ledger.folder.close(save=rng.random() < 0.5)
            live = Live(model, tmp_path, max_gap=STEPS)
    live.close()
    np.testing.assert_array_equal(chances(found), model.score_table(later(job, model))["probability"])


def test_the_service_takes_tables_and_each_key_counts_once(tmp_path):
    model, expected = banking()
    with in_a_thread(Live(model, tmp_path).application()) as port:
        ask = Client(port)
        for name, table in [*TABLES.items(), ("logins", TABLES["logins"][:9])]:
            assert ask(f"/tables/{name}", sent(table)) == (200, {"taken": len(table)})
        before, login = logged(tmp_path), sent(TABLES["logins"][:1])[0]
        assert ask("/tables/logins", [login | {"login_id": -1}, login | {"account": "another"}])[0] == 409
        assert ask("/tables/logins", login | {"login_id": None})[1]["column"] == "login_id"
        assert ask("/tables/logins", login | {"login_id": -1, "at": "teatime"})[1]["column"] == "at"
        assert ask("/tables/logons", login)[0] == 404
        assert logged(tmp_path) == before
        assert len(before["related"]) == sum(map(len, TABLES.values()))
        answers = ask("/score?reasons=2", sent(BANK["rows"]))[1]
        assert "/tables/logins" in ask("/openapi.json")[1]["paths"]
    np.testing.assert_array_equal(chances(answers), expected)
    assert "logins" in str(max(answers, key=lambda answer: answer["probability"])["reasons"])


def test_predict_takes_whole_tables_or_only_their_new_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (model, expected), cut = banking(), START + np.timedelta64(80, "D")
    model.save("model")

    def job(rows, **tables):
        for name, table in {"rows": rows, **tables}.items():
            pyarrow.csv.write_csv(table, f"{name}.csv")
        parts = [f'[tables.{name}]\nsource = "{name}.csv"' for name in tables]
        (tmp_path / "job.toml").write_text("\n".join(['rows = "rows.csv"', *parts]))
        return "predict", "model", "job.toml", "--state", "state", "--out", "out", "--overwrite"

    rows, logins = BANK["rows"], TABLES["logins"]
    early = rows.filter(pc.field("ts") < cut)
    assert (
        '"logins", of which the state has no rows'
        in dist_cs(*job(early, accounts=TABLES["accounts"], customers=TABLES["customers"])).stderr
    )
    succeed(*job(early, **TABLES | {"logins": logins.filter(pc.field("at") < cut)}), "--reasons", 0)
    succeed(*job(rows[len(early) :], accounts=TABLES["accounts"], logins=logins.filter(pc.field("at") >= cut)))
    np.testing.assert_array_equal(read_scores(tmp_path / "out")["probability"], expected[len(early) :])
    assert "logins" in str(read_queue(tmp_path / "out")["reasons"].to_pylist())
    succeed("predict", "model", "--state", "state", "--out", "all", "--reasons", 1)
    np.testing.assert_array_equal(read_scores(tmp_path / "all")["probability"], expected)

    with Live(model, "state") as live:  # the same rows, as a client would send them
        assert [live.add(name, sent(table)) for name, table in TABLES.items()] == list(map(len, TABLES.values()))
        with pytest.raises(ConflictError, match='"accounts"'):
            live.add("accounts", sent(TABLES["accounts"][:1])[0] | {"opened": "2020-01-01 10:00:00"})
        trusted = [live.ledger.reader.schema.time, "logins"]
        with pytest.raises(InputError, match="Too little history"):
            live.forget(cut)
    with Live(model, "state", trust=trusted) as live, pytest.warns(DistCSWarning, match="less history"):
        live.forget(cut)
    left = [row[-1] for row in logged("state")["related"]]
    assert left.count("accounts") == len(TABLES["accounts"])
    assert left.count("logins") == len(logins.filter(pc.field("at") >= cut))


def test_a_table_that_has_not_come_is_refused_and_one_that_has_stopped_is_warned_of(tmp_path):
    with Live(banking()[0], tmp_path) as live, pytest.raises(InputError, match='"accounts" has no rows'):
        live.score(sent(BANK["rows"][:1]))
    trusting = Live(banking()[0], tmp_path, trust=list(TABLES))
    with trusting as live, pytest.warns(DistCSWarning, match="no rows of the related table"):
        live.score(sent(BANK["rows"][:1]))
    with Live(banking()[0], tmp_path) as live:
        for name, table in TABLES.items():
            live.add(
                name,
                sent(table.filter(pc.field("at") < START + np.timedelta64(50, "D")) if name == "logins" else table),
            )
        with pytest.warns(DistCSWarning, match='"logins" ends at'):
            live.score(sent(BANK["rows"]))


@pytest.mark.slow
def test_a_table_with_no_key_and_rows_with_no_times_are_refused(tmp_path):
    with pytest.raises(InputError, match='"logins" has no "key"'):
        Live(fit(read(changed(BANK, "logins", key=None, drop=["login_id"]))), tmp_path)
    with pytest.raises(InputError, match="no times of their own"):
        Live(fit(read(clinics()), stages=0), tmp_path)
