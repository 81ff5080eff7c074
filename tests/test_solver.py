import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import mullover
from mullover import InputError, Question, Solver, Task


def texts(result):
    return [candidate.text for candidate in result.candidates]


def test_the_package_and_its_help_load_neither_torch_nor_rich():
    code = "import sys, mullover, mullover.cli; sys.exit('torch' in sys.modules or 'rich' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_way_of_asking_gives_each_question_its_own_samples(solver, questions):
    async def concurrently():
        return await asyncio.gather(*(solver.asolve(question, **how) for question in some))

    some, how = questions[:12], {"budget": 6, "strategy": "majority"}
    alone = [texts(solver.solve(question.text, **how)) for question in some]
    assert list(map(texts, solver.solve_all(some, **how))) == alone
    assert list(map(texts, asyncio.run(concurrently()))) == alone
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda question: texts(solver.solve(question, **how)), some)) == alone


def test_a_small_budgets_samples_are_the_first_of_a_large_ones(solver, questions):
    small, large = (texts(solver.solve(questions[1], budget=n, strategy="best-of-n")) for n in (4, 64))
    assert small == large[:4] and len(set(large)) > 1


def test_the_seed_decides_the_samples(lab_model, questions):
    def sample(seed):
        return texts(mullover.solve(questions[1], strategy="majority", model=lab_model, seed=seed, precision="float64"))

    assert sample(1) != sample(2)
    assert sample(1) == sample(1)


def test_the_preamble_is_charged_once_a_run(lab_model, questions, monkeypatch):
    with Solver(lab_model) as solver:
        monkeypatch.setattr(solver.backend.prompter, "preamble", 2)
        first, second = solver.solve_all([questions[0], questions[0]], strategy="greedy")
    assert first.cost.proposer_tokens == second.cost.proposer_tokens + 2


def test_a_users_own_strategy_is_run_and_charged(solver, questions):
    async def shortest_of_two(context, budget):
        samples = [await context.sample(child) for child in range(2)]
        return await context.select([min(samples, key=lambda sample: len(sample.text))])

    result = solver.solve(questions[0], strategy=shortest_of_two)
    assert (result.strategy, result.cost.generations, len(result.candidates)) == ("shortest_of_two", 2, 1)


def test_a_failing_strategy_leaves_the_solver_usable(solver, questions):
    async def broken(context, budget):
        await context.sample(0)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        solver.solve_all(questions, strategy=broken)
    assert solver.solve(questions[0]).answer is not None


def test_a_users_own_extractor_and_comparer_decide_the_vote(lab_model, questions):
    task = Task(extract=lambda text: str(len(text)), same=lambda one, other: True)
    result = mullover.solve(questions[1], strategy="majority", model=lab_model, task=task)
    assert (result.answer, result.confidence) == (str(len(result.solution)), 1)


def test_samples_that_are_cut_off_give_no_answer(lab_model, questions):
    result = mullover.solve(questions[0], model=lab_model, max_tokens=3)
    assert (result.answer, result.solution, result.confidence) == (None, None, 0)


@pytest.mark.parametrize(
    ("question", "how", "cause"),
    [
        (" ", {}, "not empty"),
        ("\ud800", {}, "Unicode"),
        ("x" * 2_000_000, {}, "at most"),
        (Question("long", "7 " * 2000), {}, "question long: the prompt has"),
        ("1?", {"budget": 0}, "budget"),
        ("1?", {"budget": 2.5}, "budget"),
        ("1?", {"strategy": "beam"}, "needs a verifier"),
        ("1?", {"temperature": -1}, "temperature"),
        ("1?", {"temprature": 1}, "temprature"),
        ("1?", {"device": "tpu"}, "no device"),
        ("1?", {"cache_gb": 1e-6}, "--cache-gb"),
        ("1?", {"model": "./nowhere"}, "no such folder"),
    ],
    ids=range(12),
)
def test_bad_input_names_its_cause(lab_model, question, how, cause):
    with pytest.raises(InputError, match=cause):
        mullover.solve(question, **{"model": lab_model} | how)
