import pytest

from mullover.backends.remote import client
from tests.remote.stand_in import writer_of


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.002)


@pytest.fixture(scope="session")
def write(solver):
    return writer_of(solver)
