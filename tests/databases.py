"""The same Arrow tables written into each kind of database, and a PostgreSQL server on loopback."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path

import duckdb
import pytest

from dist_cs.read.formats.databases.connection import quoted

PASSWORD = "s3cret-of-the-test"


def to_sqlite(path, tables, script=""):
    """SQLite has no type for dates, so they go in as text, as its own date functions write them."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(script)
        for name, table in tables.items():
            database.execute(
                f"CREATE TABLE IF NOT EXISTS {quoted(name)} ({', '.join(map(quoted, table.column_names))})"
            )
            columns = [
                [str(one) if isinstance(one, date) else one for one in cells.to_pylist()] for cells in table.columns
            ]
            marks = ", ".join("?" * len(columns))
            database.executemany(f"INSERT INTO {quoted(name)} VALUES ({marks})", zip(*columns, strict=True))
    return str(path)


def to_duckdb(path, tables, script=""):
    with duckdb.connect(path) as database:
        database.execute(script)
        for name, table in tables.items():
            database.register("given", table)
            database.execute(f"CREATE TABLE IF NOT EXISTS {quoted(name)} AS FROM given LIMIT 0")
            database.execute(f"INSERT INTO {quoted(name)} FROM given")
    return str(path)


def to_postgres(address, tables, script=""):
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:
        for statement in filter(str.strip, script.split(";")):
            cursor.execute(statement)
        for name, table in tables.items():
            cursor.adbc_ingest(name, table, mode="create_append")
    return address


@contextmanager
def postgres_server():
    """Yield the address of a new server, less the name of a database. Its user needs PASSWORD."""
    pytest.importorskip("adbc_driver_postgresql")
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if programs is None:
        pytest.skip("PostgreSQL's server is not installed (Debian's package postgresql)")
    owner = {"user": "postgres"} if os.geteuid() == 0 else {}  # the server refuses to run as root

    def run(program, *words):
        subprocess.run([programs.parent / program, *words], check=True, capture_output=True, cwd=folder, **owner)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="dist-cs-postgres-") as folder:
        Path(folder, "password").write_text(PASSWORD)
        if owner:
            shutil.chown(folder, "postgres")
        login = ("--username", "reader", "--pwfile", "password", "--auth", "scram-sha-256")
        run("initdb", "-D", "data", *login, "--encoding", "UTF8", "--locale", "C", "--no-sync")
        settings = f"-h 127.0.0.1 -p {port} -k '' -F -c TimeZone=Asia/Tokyo"
        run("pg_ctl", "-D", "data", "-l", "log", "-o", settings, "--wait", "start")
        try:
            yield f"postgresql://reader@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "--wait", "stop")
