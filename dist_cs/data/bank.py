"""A generated bank in four tables, for the demo and the tests. What gives a fraud away is not in its own row."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_cs.data.transactions import CONFIRMED_WITHIN, START
from dist_cs.read.dates import DAY

DAYS = 180
FRAUD = 0.04  # of the payments
PAYMENTS_PER_ACCOUNT, LOGINS_PER_PAYMENT = 15, 2
NEW = 30 * DAY  # the age up to which an account is likely to be a mule's

SCHEMA = """
CREATE TABLE customers (customer_id INTEGER PRIMARY KEY, age INTEGER, region TEXT);
CREATE TABLE accounts (account_id INTEGER PRIMARY KEY, owner INTEGER REFERENCES customers, opened TEXT, kind TEXT);
CREATE TABLE logins (login_id INTEGER PRIMARY KEY, account INTEGER REFERENCES accounts, at TEXT, outcome TEXT);
CREATE TABLE payments (
    id TEXT PRIMARY KEY, ts TEXT, payer INTEGER REFERENCES accounts, payee INTEGER REFERENCES accounts,
    amount REAL, fraud INTEGER
);
"""


def bank_tables(payments: int, *, seed: int = 0) -> dict[str, pa.Table]:
    """Generate customers, their accounts, and the accounts' logins and payments.

    Thieves prefer old customers, often fail to log in during the hours before they pay, and mostly pay into a new
    account. Honest people forget their passwords too. The labels of the last week are blank.
    """
    rng = np.random.default_rng(seed)
    accounts = max(20, payments // PAYMENTS_PER_ACCOUNT)
    customers = 3 * accounts // 4
    age, owner = rng.integers(18, 90, customers), rng.integers(customers, size=accounts)
    opened = np.sort(np.append(-rng.uniform(NEW, 2_000 * DAY, 10), rng.uniform(-3, 1, accounts - 10) * DAYS * DAY))
    time, fraud = np.sort(rng.uniform(0, DAYS * DAY, payments)), rng.random(payments) < FRAUD

    existing = np.searchsorted(opened, time)
    payer, payee, other = rng.integers(existing, size=(3, payments))
    payer = np.where(fraud & (age[owner[other]] > age[owner[payer]]), other, payer)
    new = np.maximum(existing - np.searchsorted(opened, time - NEW), 1)
    payee = np.where(fraud & (rng.random(payments) < 0.5), existing - 1 - rng.integers(new), payee)

    everyday = np.repeat(np.arange(payments), LOGINS_PER_PAYMENT)
    struggles = np.repeat(np.flatnonzero(rng.random(payments) < np.where(fraud, 0.6, 0.04)), 3)
    at = np.append(rng.uniform(np.maximum(opened[payer], 0)[everyday], DAYS * DAY), time[struggles])
    at[len(everyday) :] -= rng.uniform(60, DAY / 6, len(struggles))
    failed = rng.random(len(at)) < np.repeat([0.05, 0.8], [len(everyday), len(struggles)])
    order = np.argsort(at)

    columns = {
        "customers": {
            "customer_id": np.arange(customers) + 1,
            "age": age,
            "region": rng.choice(["north", "south", "east", "west"], customers),
        },
        "accounts": {
            "account_id": np.arange(accounts) + 1,
            "owner": owner + 1,
            "opened": _timestamps(opened),
            "kind": rng.choice(["current", "current", "savings"], accounts),
        },
        "logins": {
            "login_id": np.arange(len(at)) + 1,
            "account": payer[np.append(everyday, struggles)][order] + 1,
            "at": _timestamps(at[order]),
            "outcome": np.where(failed, "failed", "ok")[order],
        },
        "payments": {
            "id": [f"p{row}" for row in range(payments)],
            "ts": _timestamps(time),
            "payer": payer + 1,
            "payee": payee + 1,
            "amount": np.round(rng.lognormal(np.where(fraud, 4.4, 4.0), 1.0), 2),
            "fraud": pa.array(fraud.astype(np.int64), mask=time > time[-1] - CONFIRMED_WITHIN),
        },
    }
    return {name: pa.table(table) for name, table in columns.items()}


def write_bank(path: Path, payments: int, *, seed: int = 0) -> None:
    """Write the bank as a new SQLite file that declares its keys."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(SCHEMA)
        for name, table in bank_tables(payments, seed=seed).items():
            cells = [one.cast(pa.string()) if pa.types.is_timestamp(one.type) else one for one in table.columns]
            rows = zip(*(column.to_pylist() for column in cells), strict=True)
            database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(cells))})", rows)


def _timestamps(seconds: NDArray[np.float64]) -> NDArray[np.datetime64]:
    return START + seconds.astype("timedelta64[s]")
