"""Small databases, as the arguments of `Graph.read`."""

from copy import deepcopy

import numpy as np
import pyarrow as pa

from dist_cs import CascadeGNN, Graph

START, HOUR = np.datetime64("2024-01-01T00:00", "us"), np.timedelta64(1, "h")


def read(job, **more):
    options = job | more
    return Graph.read(options.pop("rows"), **options)


def later(job, model, **more):
    """Read as for `predict`, with nothing but the sources."""
    return Graph.read(
        job["rows"], like=model, tables={name: one["source"] for name, one in job["tables"].items()}, **more
    )


def fitted(graph, **settings):
    return CascadeGNN(cost=5, stages=0, workers=1, threads=1, **settings).fit(graph)


def changed(job, name, source=None, **keys):
    """Return a job in which one table has other keys, or has its source changed by a function."""
    job = job | {"tables": deepcopy(job["tables"])}
    table = job["tables"][name]
    table.update(keys, source=source(table["source"]) if source else table["source"])
    return job


def with_column(name, values):
    """Return a function that gives a table this column, whose values may be a function of the table."""

    def change(table):
        columns = dict(zip(table.column_names, table.columns, strict=True))
        return pa.table(columns | {name: values(table) if callable(values) else values})

    return change


def bank(payments=1_500, accounts=120, seed=0):
    """A payment is fraud mostly after failed logins to any account of its payer's owner, or if that owner is young."""
    rng, customers, days = np.random.default_rng(seed), accounts // 2, 100
    owner, age = rng.integers(customers, size=accounts), rng.integers(18, 80, customers)
    payer, at = rng.integers(accounts, size=payments), np.sort(rng.integers(60, days * 24 * 60, payments)) / 60
    attacked = rng.random(payments) < 0.1
    sibling = [rng.choice(np.flatnonzero(owner == owner[account])) for account in payer[attacked].repeat(3)]
    login_at = np.append(
        rng.uniform(0, days * 24, 2 * payments), at[attacked].repeat(3) - rng.uniform(0.1, 1, len(sibling))
    )
    failed = np.append(rng.random(2 * payments) < 0.1, np.ones(len(sibling), bool))
    fraud = rng.random(payments) < np.where(attacked, 0.8, np.where(age[owner[payer]] < 25, 0.2, 0.01))

    def when(hours):
        return START + (hours * 3_600).astype("timedelta64[s]")

    def names(numbers):
        return [f"a{number}" for number in numbers]

    rows = {
        "id": np.arange(payments),
        "ts": when(at),
        "payer": names(payer),
        "amount": rng.lognormal(3, 1, payments).round(2),
    }
    parents = {
        "account_id": names(range(accounts)),
        "opened": when(-rng.uniform(0, 9_000, accounts)),
        "owner_id": owner,
    }
    logins = {
        "login_id": np.arange(len(login_at)),
        "at": when(login_at),
        "account": names([*rng.integers(accounts, size=2 * payments), *sibling]),
        "result": np.where(failed, "failed", "ok"),
        "seconds": rng.exponential(30, len(login_at)).round(1),
    }
    people = {"customer_id": np.arange(customers), "age": age, "country": rng.choice(["fr", "de"], customers)}
    return {
        "rows": pa.table(rows | {"fraud": fraud.astype(int)}),
        **{"label": "fraud", "time": "ts", "label_delay": "2d", "link": ["payer=accounts"]},
        "tables": {
            "accounts": {
                "source": pa.table(parents),
                "key": "account_id",
                "time": "opened",
                "link": ["owner_id=customers"],
            },
            "customers": {"source": pa.table(people), "key": "customer_id"},
            "logins": {"source": pa.table(logins), "key": "login_id", "time": "at", "link": ["account=accounts"]},
        },
    }


def clinics(count=240, *, dated=False, seed=0):
    """Crooked clinics bill for old patients. With `dated` labels, that is in the 40 days until they are caught."""
    rng, days = np.random.default_rng(seed), 360
    crooked, caught = rng.random(count) < 0.3, rng.uniform(30, days, count)
    clinic, day = rng.integers(count, size=40 * count), rng.uniform(0, days, 40 * count)
    age = np.sort(rng.integers(1, 95, 500))
    cheating = crooked[clinic] & ((abs(caught[clinic] - day - 20) < 20) if dated else rng.random(len(day)) < 0.35)
    patient = np.where(cheating, rng.integers(400, 500, len(day)), rng.integers(500, size=len(day)))
    claims = {"clinic": clinic, "patient": patient, "filed": START + (day * 86_400).astype("timedelta64[s]")}
    rows = {"id": np.arange(count), "beds": rng.integers(1, 50, count), "fraud": crooked.astype(int)}
    if dated:
        rows["confirmed"] = pa.array(START + (caught * 86_400).astype("timedelta64[s]"), mask=~crooked)
    return {
        "rows": pa.table(rows),
        "label": "fraud",
        **({"label_time": "confirmed", "horizon": "30d"} if dated else {}),
        "tables": {
            "claims": {"source": pa.table(claims), "time": "filed", "link": ["clinic=rows", "patient=patients"]},
            "patients": {"source": pa.table({"patient_id": np.arange(500), "age": age}), "key": "patient_id"},
        },
    }


STEPS = 60


def random_database(seed, *, entities=False):
    """A random schema with cycles, self-references, blank and unknown keys, and many rows at each of few times.

    Keys grow with time, and most links point back, as they do in life. `job["rows"]` has the label "y".
    """
    rng = np.random.default_rng(seed)
    names = [f"t{number}" for number in range(rng.integers(2, 5))]
    sizes = {name: int(rng.integers(30, 200)) for name in names} | {"rows": 150 if entities else 400, "device": 12}
    timed = {name: rng.random() < 0.75 for name in names} | {"t0": True, "rows": not entities, "device": False}

    def table(name, kinds):
        size = sizes[name]
        times = np.sort(rng.integers(STEPS, size=size))
        columns = {"id": np.arange(size), "x": pa.array(rng.normal(size=size).round(2), mask=rng.random(size) < 0.2)}
        columns["kind"] = pa.array(rng.choice(["a", "b", "c"], size), mask=rng.random(size) < 0.1)
        for place, kind in enumerate(kinds):
            reach = (times + 1) / STEPS if timed[name] and timed[kind] else np.ones(size)
            keys = (rng.random(size) * reach * sizes[kind] * (1.1 if timed[name] or not timed[kind] else 0.6)).astype(
                int
            )
            columns[f"k{place}"] = pa.array(keys, mask=rng.random(size) < 0.1)
        return columns | ({"at": times} if timed[name] else {}), [
            f"k{place}={kind}" for place, kind in enumerate(kinds)
        ]

    tables = {}
    for name in names:
        kinds = list(rng.choice([*names, "rows", "device"], rng.integers(1, 3)))
        columns, links = table(name, [*kinds, "device", "rows"] if name == "t0" else kinds)
        when = {"time": "at"} if timed[name] else {"timeless": True}
        tables[name] = {"source": pa.table(columns), "key": "id", "link": links, **when}
    columns, links = table("rows", ["device", *rng.choice([*names, "rows"], rng.integers(1, 3))])
    columns["y"] = (rng.random(sizes["rows"]) < (0.6 if entities else 0.3)).astype(int)
    job = {"label": "y", "link": links, "tables": tables}
    if entities:
        columns["known"] = pa.array(rng.integers(STEPS, size=sizes["rows"]), mask=columns["y"] == 0)
        return job | {"rows": pa.table(columns), "label_time": "known", "horizon": 6}
    return job | {"rows": pa.table(columns), "time": "at", "label_delay": 3}
