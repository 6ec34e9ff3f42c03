import secrets
from functools import partial
from pathlib import Path

import pytest

from dist_cs.wording import with_flags

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def messages_as_written():
    """Tests match messages as the source spells them, with flags. test_wording.py has what Python users read."""
    with with_flags():
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets beside the checkout. It is read in place."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets (../shared/data) are not beside this checkout")
    return SHARED_DATA


@pytest.fixture(scope="session")
def postgres_address():
    from tests.databases import postgres_server

    with postgres_server() as address:
        yield address


@pytest.fixture
def postgres(postgres_address, monkeypatch):
    """The address of an empty database on a real server, whose password is in the environment."""
    from tests.databases import PASSWORD, to_postgres

    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    name = f"bank_{secrets.token_hex(4)}"
    to_postgres(f"{postgres_address}/postgres", {}, f"CREATE DATABASE {name}")
    yield f"{postgres_address}/{name}"
    monkeypatch.setenv("PGPASSWORD", PASSWORD)  # a test may have taken it away
    to_postgres(f"{postgres_address}/postgres", {}, f"DROP DATABASE {name}")


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def database(request, tmp_path):
    """Runs a script in each kind of database, puts some Arrow tables into it, and returns its path or address."""
    from tests import databases

    place = request.getfixturevalue("postgres") if request.param == "postgres" else tmp_path / "bank.db"
    return partial(getattr(databases, f"to_{request.param}"), place)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file into the working folder, so that messages give its bare name."""
    monkeypatch.chdir(tmp_path)

    def write(name, content, encoding="utf-8"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return name

    return write
