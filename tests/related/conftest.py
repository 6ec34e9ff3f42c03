import pytest

from tests.related.samples import bank, fitted, read


@pytest.fixture(scope="session")
def job():
    return bank()


@pytest.fixture(scope="session")
def model(job):
    return fitted(read(job))
