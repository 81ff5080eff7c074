import json
import shutil
from dataclasses import replace

import pytest

from mullover import InputError, Solver
from mullover.allocation.policy import Policy
from mullover.strategies import Auto
from mullover.study.run import run
from mullover.training.arms import SEARCHES, arms_for, record
from mullover.training.fitting import Fit, fit


@pytest.fixture(scope="module")
def folder(lab_model, training_questions, tmp_path_factory):
    folder = tmp_path_factory.mktemp("policy")
    with Solver(lab_model, store=folder / "samples.sqlite") as solver:
        fit(solver, training_questions[:300], folder, budget=8)
    return folder


@pytest.fixture(scope="module", params=[[0], [1, 2, 0], [3]], ids=["samples", "backtracking", "beam"])
def fitted(request, lab_model, folder, training_questions):
    """Whichever arms the fit took, each kind is put to work here."""
    arms = arms_for([*SEARCHES, "beam"], 8)
    with Solver(lab_model, policy=folder, store=folder / "samples.sqlite") as solver:
        bank = record(solver, training_questions[300:360], arms, lambda *_: None)
    with Solver(lab_model, policy=folder, precision="float64") as solver:
        solver.policy = Policy.fit(bank, arms, request.param, solver.policy.sampling, seed=0)
        yield solver


def test_the_report_is_on_questions_of_its_own(folder):
    verifier = json.loads((folder / "verifier" / "verifier.json").read_text())["training"]["questions"]
    report = Policy.load(folder).report
    assert (verifier["training"] + verifier["validation"], verifier["held-out"], report["questions"]) == (150, 90, 60)
    assert {cell["strategy"] for cell in report["cells"]} == {"greedy", "majority", "best-of-n", "auto"}


@pytest.mark.parametrize("budget", [1, 2, 7])
def test_for_one_question_the_budget_is_a_ceiling(fitted, questions, budget):
    results = [fitted.solve(question, budget=budget) for question in questions[:12]]
    assert all(result.cost.generations <= budget for result in results)
    assert all(result.cost.generations > budget - 1 for result in results if "is spent" in result.note)


def test_for_a_file_the_budget_is_a_mean_that_moves(fitted, questions):
    spent = [result.cost.generations for result in fitted.solve_all(questions[:64], budget=5)]
    assert sum(spent[:32]) <= 5 * 32 >= sum(spent[32:])
    assert min(spent) < 5 < max(spent)


def test_a_blocks_decisions_depend_on_neither_its_neighbours_nor_any_gold(fitted, questions, tmp_path):
    def decisions(name):
        records = map(json.loads, (tmp_path / name / "answers.jsonl").read_text().splitlines())
        return [(record["answer"], record["cost"]["flops"]) for record in records]

    run(fitted, questions[:64], tmp_path / "whole", budget=3)
    blind = [replace(question, gold="0") for question in questions]
    for limit in (10, 32, 45, 64):
        run(fitted, blind[:limit], tmp_path / "parts", budget=3)
    assert decisions("whole") == decisions("parts")


def test_it_says_why_it_stopped(fitted, questions):
    results = fitted.solve_all(questions[:32], budget=64, strategy=Auto(confidence=0.6))
    assert all((result.confidence >= 0.6) == ("confident enough" in result.note) for result in results)
    assert all(result.confidence < 0.5 for result in results if "hopeless" in result.note)
    hurried = fitted.solve(questions[1], budget=64, strategy=Auto(confidence=0.9999, seconds=1e-6))
    assert hurried.cost.generations <= 7 and "time limit" in hurried.note


def test_with_no_policy_it_says_what_it_goes_by(solver, lab_model, questions):
    assert "verifier's scores, with no fitted policy" in solver.solve(questions[0]).note
    assert solver.solve(questions[0], strategy="auto:confidence=0.3").cost.generations == 1
    assert "votes and lengths" in Solver(lab_model).solve(questions[0]).note


def test_with_no_policy_a_tie_goes_to_the_shorter_solution(lab_model, questions):
    results = Solver(lab_model, temperature=2.0).solve_all(questions[:40], budget=2)
    lengths = [[len(vote.solutions[0].tokens) for vote in result.votes] for result in results]
    assert any(len(set(pair)) == 2 for pair in lengths)
    assert all(pair == sorted(pair) for pair in lengths)


def test_a_given_verifier_is_kept_and_a_given_file_is_reported_on(lab_model, trained, questions, tmp_path):
    how = {"budget": 8, "verifier": trained("prm"), "held_out": questions[60:70], "searches": ["best-of-n"]}
    with Solver(lab_model) as solver:
        assert fit(solver, questions[:60] * 2, tmp_path / "made", **how).report["questions"] == 10
        with pytest.raises(InputError, match="was started with verifier"):
            fit(solver, questions[:60] * 2, tmp_path / "made", **how | {"verifier": trained("head")})
        with pytest.raises(InputError, match="also a training question"):
            fit(solver, questions[:61], tmp_path / "leak", **how)
        with pytest.raises(InputError, match="cannot draw by majority"):
            fit(solver, questions[:60], tmp_path / "vote", searches=["majority"])
        solver.use(trained("prm"))
        given = solver.verifier.identity
        solver.use(policy=(tmp_path / "made").rename(tmp_path / "moved"))
        assert solver.verifier.identity == given


def test_a_fit_that_was_stopped_can_go_on_with_a_given_verifier_even_an_orm(lab_model, trained, questions, tmp_path):
    def stop(*_):
        raise InterruptedError

    with Solver(lab_model) as solver:
        with pytest.raises(InterruptedError):
            Fit(solver, questions, budget=8).run(tmp_path, stop)
        assert list(map(str, fit(solver, questions, tmp_path, budget=8, verifier=trained("orm")).arms)) == ["best-of-n"]


def test_a_policy_with_a_public_verifier_still_belongs_to_one_model(lab_model, folder, tmp_path):
    owner = json.loads((folder / "verifier" / "verifier.json").read_text())["owner"] | {"prompt": "another"}
    policy = json.loads((folder / "policy.json").read_text()) | {"public_verifier": {"name": "any", "owner": owner}}
    (tmp_path / "policy.json").write_text(json.dumps(policy))
    with pytest.raises(InputError, match="another prompt"):
        Solver(lab_model, policy=tmp_path)


def test_a_policy_is_refused_where_it_does_not_belong(lab_model, folder, trained, tmp_path):
    shutil.copytree(folder / "verifier", tmp_path / "verifier")
    (tmp_path / "policy.json").write_text('{"version": 2}')
    for how, cause in [
        ({"policy": folder, "temperature": 1.0}, "was fitted for"),
        ({"policy": folder, "verifier": trained("head")}, "its own verifier"),
        ({"policy": tmp_path}, "format version 2"),
        ({"policy": tmp_path / "absent"}, "cannot read"),
    ]:
        with pytest.raises(InputError, match=cause):
            Solver(lab_model, **how)
