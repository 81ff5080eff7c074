"""The laboratory study, small."""

import csv
import json
from dataclasses import replace

import pytest

from laboratory.pretrain import SMALL, pretrain
from laboratory.problems import make_split, write_problems
from mullover.protocol import split_training
from mullover.study.claims import claims
from mullover.study.findings import Findings
from studies.laboratory import VERIFIER, checked_steps, questions_of, side_claims, study

SIZES = {"budget": 5, "revision_budget": 4, "samples": 4, "rollouts": 1, "difficulty_samples": 8, "revision_samples": 8}
FIGURES = {"budget-by-bin", "optimal-search", "optimal-revisions", "revisions", "selection", "ratio", "ratio-by-bin"}
FIGURES |= {"steps", "verifiers", "matched-1", "matched-3", "matched-bars", "calibration", "tokens"}


def easy(split, count):
    return [problem for problem in make_split(split) if problem.level <= SMALL.top_level][:count]


def test_the_laboratory_study_draws_every_figure_and_tests_every_claim(lab_model, tmp_path):
    large = pretrain(tmp_path / "large", replace(SMALL, layers=3, steps=100))
    problems, out = {"train": easy("train", 140), "test": easy("development", 20)}, tmp_path / "study"
    report = study(out, lab_model, large, problems, SIZES, lambda *_: None).parent

    assert {path.stem for path in report.glob("*.svg")} >= FIGURES
    found = Findings.load(out)
    assert (list(found.right("best-of-n")), list(found.right("revise:chains=1"))) == ([1, 2, 4, 5], [1, 2, 4])
    with (report / "claims.csv").open(encoding="utf-8-sig") as file:
        tested = {row["claim"] for row in csv.DictReader(file)}
    # One budget shows no trend, a saving needs a gain, and small budgets cannot reach the larger model's price.
    needs_more = ("shrinks", "gets worse", "less compute", "wins on")
    assert tested >= {claim.text for claim in claims(found, []) if not any(part in claim.text for part in needs_more)}
    assert all(claim.estimate for claim in side_claims(found, problems["test"]))
    assert json.loads((out / "larger.json").read_text())["exchange"]["size"] == pytest.approx(1.45, abs=0.05)
    judge = json.loads((out / "models/reviser/verifier/verifier.json").read_text())
    assert judge["training"]["learning_rate"] == VERIFIER["learning_rate"]
    assert {other.verifier for other in found.others} == {"ORM", "PRM", "value head"}


def test_training_leaves_out_questions_with_no_gold():
    *usable, bare, tested = questions_of(easy("train", 200))
    teaching, fitting = split_training([*usable, replace(bare, gold=None)], [tested], 0)
    assert bare.id not in {question.id for question in teaching + fitting}
    assert len(teaching) > len(fitting) >= 50 and set(teaching).isdisjoint(fitting)


def test_true_labels_are_zero_from_the_first_slip_to_the_end(solver):
    problems = easy("development", 10)
    labelled = list(checked_steps(solver, problems, 4))
    golds = {problem.question: f"The answer is {problem.gold}." for problem in problems}
    assert {one.labels[-1] for one in labelled} == {0, 1}
    for one in labelled:
        assert list(one.labels) == sorted(one.labels, reverse=True)
        assert (one.steps[-1] == golds[one.question]) >= one.labels[-1]
    assert any(one.labels.count(0) > 1 for one in labelled)


@pytest.mark.parametrize(
    ("count", "more", "cause"),
    [(60, [], "too few"), (140, ["--larger", "./nowhere"], "no such folder"), (140, ["--budget", 0], "budget")],
)
def test_the_command_refuses_before_it_trains(count, more, cause, lab_model, mullover, tmp_path):
    write_problems(easy("train", count), tmp_path / "train.jsonl")
    write_problems(easy("development", 20), tmp_path / "test.jsonl")
    code, _, said = mullover(
        "reproduce", "test.jsonl", "--train", "train.jsonl", "--model", lab_model, "--out", "o", *more
    )
    assert code == 2 and cause in said and not (tmp_path / "o" / "models").exists()
