import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx2
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from mullover import InputError, Solver
from mullover.server.limits import MAX_BODY_BYTES, key_for
from mullover.server.request import ChatRequest
from tests.loopback import running, wait_until
from tests.remote.stand_in import reciting, stand_in

SUM = {"messages": [{"role": "user", "content": "What is 2 + 2?"}], "model": "mullover"}


def post(client, **options):
    return httpx2.post(f"{client.address}/v1/chat/completions", **options)


def metric(client, name, **labels):
    families = text_string_to_metric_families(httpx2.get(f"{client.address}/metrics").text)
    return sum(s.value for family in families for s in family.samples if (s.name, s.labels) == (name, labels))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.com", "10.0.0.1"])
def test_only_loopback_goes_without_a_key(host, monkeypatch):
    monkeypatch.delenv("MULLOVER_SERVE_KEY", raising=False)
    assert key_for("127.0.0.1") is key_for("::1") is key_for("localhost") is None
    with pytest.raises(InputError, match="MULLOVER_SERVE_KEY"):
        key_for(host)
    monkeypatch.setenv("MULLOVER_SERVE_KEY", "k")
    assert key_for(host) == "k"


def test_a_key_guards_all_but_health_and_the_page(served, solver):
    with served(solver, key="sesame") as client:
        assert client.models.list().data
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="other").chat.completions.create(**SUM)
        statuses = [
            httpx2.get(client.address + path).status_code for path in ("/", "/health", "/metrics", "/v1/models")
        ]
    assert statuses == [200, 200, 401, 401]


def test_another_sites_page_cannot_use_a_server_with_no_key(client):
    assert post(client, json=SUM, headers={"Host": "example.com"}).status_code == 403
    assert post(client, content=json.dumps(SUM), headers={"Origin": "https://example.com"}).status_code == 415


def test_a_large_or_broken_body_is_refused(client):
    large = b" " * (MAX_BODY_BYTES + 1)
    assert post(client, content=large).status_code == post(client, content=iter([large])).status_code == 413
    for body in (b"", b"[]", b"\xff", b"[" * 100_000, json.dumps(SUM).replace("2?", r"\ud800").encode()):
        assert post(client, content=body).json()["error"]["type"] == "invalid_request_error"
    assert httpx2.get(f"{client.address}/v1/embeddings").json()["error"]["message"] == "Not Found"


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.sampled_from(["user", "text"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["role", "content", "type", "text"]), inner)
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from([*ChatRequest.model_fields, "tools", "n"]), values, max_size=2))
def test_no_request_breaks_the_server(client, fields):
    body = SUM | {"budget": 1, "max_tokens": 2} | fields
    assert client._client.post("chat/completions", content=json.dumps(body)).status_code in (200, 400, 404)


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_is_refused_and_leaving_frees_the_work(served, stream):
    with stand_in(reciting("4"), faults=["stall"], rate=1) as server, Solver(base_url=server.url) as solver:
        with served(solver, max_requests=2) as client, ThreadPoolExecutor() as pool:
            waiting = [pool.submit(post, client, json=SUM | {"stream": stream}, timeout=2) for _ in range(2)]
            wait_until(lambda: len(server.bodies) >= 2 and metric(client, "mullover_requests_in_hand") == 2)
            refused = post(client, json=SUM)
            assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
            assert all(isinstance(request.exception(), httpx2.ReadTimeout) for request in waiting)
            wait_until(lambda: not server.in_hand and not metric(client, "mullover_requests_in_hand"), 10)
            assert metric(client, "mullover_requests_total", status="499") == 2
            server.faults = []
            usage = client.chat.completions.create(**SUM).usage
            assert metric(client, "mullover_tokens_total", kind="generated") == usage.completion_tokens


def test_leaving_frees_the_embedded_engine(served, solver, questions):
    with served(solver, max_budget=65536) as client:
        messages, ours = [{"role": "user", "content": questions[1].text}], {"budget": 8192, "strategy": "majority"}
        with client.chat.completions.create(
            model="mullover", messages=messages, extra_body=ours, temperature=2, stream=True
        ):
            wait_until(lambda: solver.backend.engine.busy)
        wait_until(lambda: not solver.backend.engine.busy)
        assert metric(client, "mullover_requests_total", status="499") == 1


def test_a_busy_upstream_is_a_429_and_a_failing_one_a_502(served, monkeypatch):
    monkeypatch.setattr("mullover.backends.remote.client.FIRST_WAIT", 0.002)
    with stand_in(reciting("4"), rate=1) as server, Solver(base_url=server.url) as solver, served(solver) as client:
        for fault, status in {"429": 429, "500": 502}.items():
            server.faults = [fault]
            assert post(client, json=SUM | {"budget": 1}).status_code == status


def test_the_command_serves_and_tells_its_clients_when_it_stops():
    command = [sys.executable, "-m", "mullover", "serve", "--budget", 2]
    with stand_in(reciting("The answer is 4."), rate=1) as server, ThreadPoolExecutor() as pool:
        with running(*command, "--base-url", server.url) as (address, process):
            ask = partial(httpx2.post, f"{address}/v1/chat/completions", json=SUM, timeout=60)
            found = ask().json()
            server.faults = ["stall"]
            waiting = pool.submit(ask)
            wait_until(lambda: server.in_hand)
            process.terminate()
            assert waiting.result().status_code == 503
    assert (found["model"], found["mullover"]["answer"], found["mullover"]["cost"]["generations"]) == ("toy", "4", 2)
