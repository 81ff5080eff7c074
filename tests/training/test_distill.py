from dataclasses import replace
from types import SimpleNamespace

import pytest
from transformers import AutoModelForCausalLM

from mullover import InputError, Solution, Solver, Task
from mullover.core.solution import Step, Turn
from mullover.strategies.selection import select
from mullover.training.distill import distill, queries_to_pay, worth_learning

QUICK = {"strategy": "best-of-n", "budget": 8, "learning_rate": 3e-3, "epochs": 3}


def test_solutions_are_chosen_by_gold_or_else_by_confidence():
    made = [("1", 0.9, "finished"), ("2", 0.1, "finished"), ("2.0", 0.3, "finished"), ("2", 0.2, "cut off")]
    candidates = [Solution((Step(a),), end, answer=a, score=s, earlier=(Turn(()),)) for a, s, end in made]
    outcome = select(candidates, "weighted", Task().same)  # 0.9 for 1, against 0.6
    by_gold = worth_learning(outcome, "2", Task(), confidence=0.99)
    assert [(solution.text, solution.earlier) for solution in by_gold] == [("2.0", ()), ("2", ())]
    assert [solution.text for solution in worth_learning(outcome, None, Task(), confidence=0.5)] == ["1"]
    assert worth_learning(outcome, None, Task(), confidence=0.7) == []
    lone = [select([one], "majority", Task().same) for one in candidates[:2]]
    assert [len(worth_learning(one, None, Task(), confidence=0.8)) for one in lone] == [1, 0]


@pytest.mark.parametrize(("accuracy", "queries"), [(0.6, 900 / (20 - 10)), (0.9, 900 / (30 - 10)), (0.4, None)])
def test_a_query_saves_what_the_original_would_spend_to_be_as_accurate(accuracy, queries):
    teacher = [SimpleNamespace(right=[0.5], flops=[10]), SimpleNamespace(right=[0.7], flops=[30])]
    assert queries_to_pay(900, SimpleNamespace(right=[accuracy], flops=[10]), teacher) == pytest.approx(queries)


def test_it_raises_greedy_accuracy_on_other_questions(solver, training_questions, questions, tmp_path):
    report = distill(solver, training_questions, tmp_path, held_out=questions, **QUICK).report
    assert report["gain"]["low"] > 0 and report["queries_to_pay"] > 0
    assert type(AutoModelForCausalLM.from_pretrained(tmp_path)).__name__ == "LlamaForCausalLM"
    results = Solver(tmp_path, precision="float64").solve_all(questions, strategy="greedy")
    right = sum(result.answer == question.gold for question, result in zip(questions, results, strict=True))
    assert right / len(questions) == pytest.approx(report["after"][0]["accuracy"]["mean"])


def test_it_trains_with_no_golds_and_then_claims_no_accuracy(solver, training_questions, tmp_path):
    card = distill(solver, [replace(question, gold=None) for question in training_questions[:150]], tmp_path, **QUICK)
    assert card.training["solutions"] >= 16 and card.report.keys() == {"questions", "flops"}


def test_rounds_resume_to_the_same_model(lab_model, trained, training_questions, tmp_path):
    def train(name, stop_at=None):
        def on_progress(stage, done, total):
            if (stage, done) == stop_at:
                raise InterruptedError

        how = QUICK | {"rounds": 2, "epochs": 1, "budget": 4, "on_progress": on_progress}
        card = distill(solver, training_questions[:60], tmp_path / name, **how)
        return card, (tmp_path / name / "model.safetensors").read_bytes()

    with Solver(lab_model, verifier=trained("head"), store=tmp_path / "samples.sqlite") as solver:
        expected = train("whole")
        with pytest.raises(InterruptedError):
            train("parts", ("Training, round 2", 1))
        assert train("parts") == expected
    assert len(expected[0].report["after"]) == 2 and not (tmp_path / "parts" / "rounds").exists()


def test_it_neither_trains_on_nothing_nor_overwrites_a_model(solver, lab_model, training_questions, tmp_path):
    unreachable = [replace(question, gold="-1") for question in training_questions[:40]]
    with pytest.raises(InputError, match="too little to learn from"):
        distill(solver, unreachable, tmp_path, **QUICK)
    with pytest.raises(InputError, match="already holds"):
        distill(solver, training_questions, lab_model, **QUICK)


def test_questions_that_greedy_gets_right_can_be_left_out(solver, training_questions, tmp_path):
    results = solver.solve_all(training_questions[:80], strategy="greedy")
    known = [q for q, result in zip(training_questions, results, strict=False) if result.answer == q.gold]
    assert len(known) > 30
    with pytest.raises(InputError, match="the search found 0 right"):
        distill(solver, known, tmp_path, missed_only=True, **QUICK)
