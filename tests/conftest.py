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


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file into the working folder, so that messages give its bare name."""
    monkeypatch.chdir(tmp_path)

    def write(name, content, encoding="utf-8"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return name

    return write
