import asyncio
import time

import pytest

from mullover import InputError, ServerError, Solver
from mullover.study.run import run
from tests.loopback import free_port, wait_until
from tests.remote.stand_in import FAULTS, reciting, stand_in

FOUR = reciting("The answer is 4.")


def by_length(question, steps):
    return len("".join(steps)) % 7 / 7


def found(results):
    return [(result.answer, result.confidence, [c.text for c in result.candidates]) for result in results]


@pytest.mark.parametrize(
    ("kind", "strategy"), [("vllm", "auto"), ("vllm", "beam"), ("sglang", "beam"), ("openai", "majority")]
)
def test_faults_lose_no_question_and_change_no_answer(kind, strategy, write, questions):
    def answers(**faults):
        with stand_in(write, kind, **faults) as server:
            with Solver(
                base_url=server.url, verifier=by_length, timeout=1.5 if faults else 60, concurrency=16
            ) as solver:
                results = solver.solve_all(questions[: 40 if kind == "openai" else 8], budget=6, strategy=strategy)
            return found(results), set(server.injected)

    troubled, injected = answers(faults=FAULTS, rate=0.45)
    assert injected == set(FAULTS) and troubled == answers()[0]


def test_a_request_that_comes_back_in_parts_of_which_one_has_no_counts_changes_no_sample(questions):
    async def write(question, written, seed, temperature):
        return f"The answer is {seed}."

    def answers(**faults):
        with stand_in(write, "openai", **faults) as server, Solver(base_url=server.url) as solver:
            return found(solver.solve_all(questions[:40], budget=6, strategy="majority"))

    assert answers(faults=["too few", "no usage"], rate=0.4) == answers()


@pytest.mark.parametrize("fault", ["500", "429", "cut", "too few", "abort", "not JSON"])
def test_a_lasting_fault_stops_a_run_which_then_resumes(fault, questions, tmp_path):
    with stand_in(FOUR) as server, Solver(base_url=server.url) as solver:
        run(solver, questions[:2], tmp_path, budget=4, strategy="majority")
        server.faults, server.rate = [fault], 1
        with pytest.raises(ServerError, match="keeps failing"):
            run(solver, questions[:4], tmp_path, budget=4, strategy="majority")
        assert len((tmp_path / "answers.jsonl").read_text().splitlines()) == 2
        server.faults = []
        assert run(solver, questions[:4], tmp_path, budget=4, strategy="majority").cost.generations == 16


def test_a_server_that_never_counts_is_soon_not_asked_twice():
    with stand_in(FOUR, faults=["no usage"], rate=1) as server, Solver(base_url=server.url) as solver:
        with pytest.warns(UserWarning, match="estimated"):
            solver.solve("2+2?", strategy="greedy")
            server.bodies.clear()
            result = solver.solve("2+2?", budget=4, strategy="majority")
        assert (len(server.bodies), result.answer, result.cost.generated_tokens) == (4, "4", 16)


def test_a_garbled_sample_is_drawn_again_with_another_seed():
    with stand_in(FOUR, faults=["garbled"], rate=0) as server, Solver(base_url=server.url) as solver:
        server.rate = 0.3
        result = solver.solve("2+2?", budget=8, strategy="majority")
    assert [candidate.answer for candidate in result.candidates] == ["4"] * 8
    assert len({body["seed"] for body in server.bodies}) == 8 + server.injected["garbled"] > 8


def test_a_server_that_will_not_sample_is_refused():
    with stand_in(FOUR, "transformers") as server, pytest.raises(InputError, match="continuous-batching"):
        Solver(base_url=server.url)


def test_retry_after_holds_back_every_request():
    with stand_in(FOUR, faults=["429"], rate=1) as server, Solver(base_url=server.url, concurrency=1) as solver:
        server.retry_after = "0.6"

        async def ask():
            started, pending = time.monotonic(), asyncio.ensure_future(solver.asolve("2+2?", strategy="majority"))
            await asyncio.to_thread(wait_until, lambda: server.injected)
            server.faults = []
            await asyncio.to_thread(wait_until, lambda: len(server.bodies) > 1)
            waited = time.monotonic() - started
            return waited, await pending

        waited, result = asyncio.run(ask())
    assert waited >= 0.6 and len(result.candidates) == 16


def test_urls_share_the_load_within_their_bound_and_cover_for_each_other(write, questions):
    with stand_in(write) as one, stand_in(write) as two, Solver(base_url=[one.url, two.url], concurrency=3) as solver:
        shared = found(solver.solve_all(questions[:6], budget=8, strategy="majority"))
        assert min(len(one.bodies), len(two.bodies)) >= 12 and max(one.most_in_hand, two.most_in_hand) <= 3
        two.faults, two.rate = ["500"], 1
        assert found(solver.solve_all(questions[:6], budget=8, strategy="majority")) == shared
        two.faults, two.retry_after = ["429"], "3600"
        assert found(solver.solve_all(questions[:6], budget=8, strategy="majority")) == shared
        one.faults, one.rate, one.retry_after = ["429"], 1, "3600"
        with pytest.raises(ServerError, match="60 minutes"):
            solver.solve("2+2?")


def test_urls_that_serve_different_models_are_refused():
    with (
        stand_in(FOUR) as one,
        stand_in(FOUR, models=["other"]) as two,
        pytest.raises(InputError, match="cannot share"),
    ):
        Solver(base_url=[one.url, two.url])


@pytest.mark.parametrize("kind", ["vllm", "openai"])
def test_abandoned_work_is_cancelled_on_the_server(kind):
    with stand_in(FOUR, kind, faults=["stall"], rate=1) as server, Solver(base_url=server.url) as solver:

        async def abandon():
            pending = asyncio.ensure_future(solver.asolve("2+2?", strategy="majority"))
            await asyncio.to_thread(wait_until, lambda: server.in_hand)
            pending.cancel()

        asyncio.run(abandon())
        wait_until(lambda: not server.in_hand, 10)


def test_auto_asks_for_no_sample_that_it_does_not_use():
    with stand_in(FOUR) as server, Solver(base_url=server.url) as solver:
        assert len(solver.solve("2+2?", budget=64).candidates) == len(server.bodies) == 4


def test_a_server_that_is_down_is_named():
    with pytest.raises(InputError, match=r"cannot reach http://127\.0\.0\.1"):
        Solver(base_url=f"http://127.0.0.1:{free_port()}")


@pytest.mark.parametrize("url", ["localhost:8000", "", "ftp://localhost", "http://me:secret@localhost/v1", "http://"])
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(InputError, match="URL") as refusal:
        Solver(base_url=url)
    assert "secret" not in str(refusal.value)


def test_a_key_goes_only_to_the_origin_that_it_is_named_for(monkeypatch, questions, tmp_path):
    with stand_in(FOUR, key="sk-one") as one, stand_in(FOUR) as two:
        monkeypatch.setenv("OPENAI_API_KEY", "sk-openai")
        for name in ("OPENAI_BASE_URL", "NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", two.url.removesuffix("/v1"))
        monkeypatch.setenv("MULLOVER_KEYS", f"{one.url}=sk-one {two.url.replace('http', 'https')}=sk-secure")
        with Solver(base_url=[one.url, two.url], store=tmp_path / "store") as solver:
            run(solver, questions[:2], tmp_path, budget=8, strategy="majority")
        assert {headers.get("authorization") for headers in one.headers} == {"Bearer sk-one"}
        assert {headers.get("authorization") for headers in two.headers} == {None}
        assert not any(b"sk-" in path.read_bytes() for path in tmp_path.iterdir())

        monkeypatch.delenv("MULLOVER_KEYS")
        monkeypatch.setenv("OPENAI_BASE_URL", one.url)
        with Solver(base_url=one.url) as solver, pytest.raises(InputError, match=r"wrong key: Bearer \[key\]"):
            solver.solve("2+2?")
