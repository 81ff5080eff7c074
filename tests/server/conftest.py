from contextlib import contextmanager

import openai
import pytest

from mullover.server.app import make_app
from tests.loopback import serving


@pytest.fixture(scope="session")
def served():
    @contextmanager
    def served(solver, **options):
        """Yields the official client."""
        with serving(make_app(solver, **options)) as address:
            with openai.OpenAI(base_url=f"{address}/v1", api_key=options.get("key", "-"), max_retries=0) as client:
                client.address = address
                yield client

    return served


@pytest.fixture(scope="session")
def client(served, solver):
    with served(solver, max_budget=32) as client:
        yield client
