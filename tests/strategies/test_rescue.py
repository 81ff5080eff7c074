import pytest

from mullover import InputError, Solver
from mullover.study.run import run
from tests.remote.stand_in import reciting, stand_in


def test_only_hopeless_questions_go_to_the_larger_model_on_the_same_ledger(solver, lab_model, trained, questions):
    alone = solver.solve_all(questions[:40], budget=8, strategy="auto:hopeless=0.7")
    with stand_in(reciting("The answer is 12345.")) as server:
        larger = {"fallback_url": server.url, "fallback_parameters": 1e9}
        with Solver(lab_model, verifier=trained("head"), precision="float64", **larger) as both:
            helped = both.solve_all(questions[:40], budget=8, strategy="auto:hopeless=0.7")
            assert both.solve(questions[0], strategy="majority").answer != "12345"
    hopeless = [not r.votes or r.votes[0].weight <= 0.7 * len(r.candidates) for r in alone]
    assert 0 < sum(hopeless) == len(server.bodies) < 40 and {body["temperature"] for body in server.bodies} == {0}
    for before, after, sent in zip(alone, helped, hopeless, strict=True):
        assert after.answer == ("12345" if sent else before.answer)
        assert after.confidence == (0 if sent else before.confidence)
        assert after.cost.generations == before.cost.generations + sent
    extra = sum(after.cost.flops - before.cost.flops for before, after in zip(alone, helped, strict=True))
    assert extra == pytest.approx(2e9 * (server.read + server.written))


def test_a_larger_model_that_agrees_joins_that_vote_and_one_with_no_answer_changes_nothing(lab_model, questions):
    with Solver(lab_model, precision="float64") as small:
        results = small.solve_all(questions[:20], strategy="auto:hopeless=1")
    question, split = next(pair for pair in zip(questions, results, strict=False) if len(pair[1].votes) > 1)

    def helped(text):
        with (
            stand_in(reciting(text)) as server,
            Solver(lab_model, precision="float64", fallback_url=server.url) as both,
        ):
            return both.solve(question, strategy="auto:hopeless=1")

    second = split.votes[1]
    agreed = helped(f"The answer is {second.answer}.0")
    assert (len(agreed.votes), len(agreed.votes[0].solutions)) == (len(split.votes), len(second.solutions) + 1)
    assert helped("I cannot say.").answer == split.answer


def test_a_local_larger_model_is_charged_and_a_run_remembers_it(lab_model, questions, tmp_path):
    with stand_in(reciting("No idea.")) as server:
        with Solver(base_url=server.url, parameters=1000, fallback=lab_model) as solver:
            tally = run(solver, questions[:4], tmp_path, budget=2)
        assert tally.unanswered == 0 and tally.cost.proposer_tokens > server.read + server.written
        with Solver(base_url=server.url, parameters=1000) as solver, pytest.raises(InputError, match="fallback"):
            run(solver, questions[:5], tmp_path, budget=2)


@pytest.mark.parametrize("said", [["The answer is 1.", "The answer is 2."], ["The answer is 1.", "Hm.", "Hm."]])
def test_with_no_policy_a_tie_or_a_lone_answer_among_failures_is_hopeless(said):
    async def write(question, written, seed, temperature):
        return left.pop() if temperature else "The answer is 3."

    left = list(said)
    with stand_in(write) as server, Solver(base_url=server.url, fallback_url=server.url) as solver:
        assert solver.solve("1 + 2?", budget=len(said)).answer == "3"
