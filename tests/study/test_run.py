import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from mullover import InputError, Solver
from mullover.storage.folder import claim
from mullover.storage.store import Store
from mullover.study.run import run


def records(folder):
    found = [json.loads(line) for line in (folder / "answers.jsonl").read_text().splitlines()]
    return [record | {"cost": record["cost"] | {"seconds": 0}} for record in found]


def test_answers_are_in_input_order_and_graded_where_there_is_a_gold(solver, questions, tmp_path):
    some = [*questions[:20], replace(questions[20], gold=None)]
    tally = run(solver, some, tmp_path, budget=8)
    *graded, ungraded = found = records(tmp_path)
    assert [record["id"] for record in found] == [question.id for question in some]
    assert [record["correct"] for record in graded] == [record["answer"] == record["gold"] for record in graded]
    assert "correct" not in ungraded
    assert tally.accuracy == sum(record["correct"] for record in graded) / 20
    assert tally.cost.flops == sum(record["cost"]["flops"] for record in found)


def test_stored_samples_are_not_computed_again_and_are_charged_as_fresh(lab_model, trained, questions, tmp_path):
    def attempt(name):
        with Solver(lab_model, verifier=trained("head"), store=tmp_path / "store") as solver:
            run(solver, questions[:10], tmp_path / name, budget=8, strategy="lookahead:k=1")
            return solver.backend.engine.tokens_computed

    assert attempt("first") > 0 == attempt("second")
    assert records(tmp_path / "first") == records(tmp_path / "second")


def test_a_line_cut_short_is_written_again_and_a_run_can_grow(solver, questions, tmp_path):
    run(solver, questions[:12], tmp_path / "whole", budget=4)
    run(solver, questions[:6], tmp_path / "parts", budget=4)
    answers = tmp_path / "parts" / "answers.jsonl"
    answers.write_bytes(answers.read_bytes()[:-40])
    assert run(solver, questions[:12], tmp_path / "parts", budget=4).questions == 12
    assert run(solver, questions[:3], tmp_path / "parts", budget=4).questions == 3
    assert records(tmp_path / "parts") == records(tmp_path / "whole")


def test_a_folder_refuses_other_settings_and_other_questions(solver, lab_model, questions, tmp_path):
    run(solver, questions[:3], tmp_path, budget=4)
    before = records(tmp_path)
    with pytest.raises(InputError, match="budget 4, not 8"):
        run(solver, questions[:3], tmp_path, budget=8)
    with pytest.raises(InputError, match="other questions"):
        run(solver, [replace(questions[0], gold="0")], tmp_path, budget=4)
    with Solver(lab_model, precision="float64", seed=1) as other, pytest.raises(InputError, match="seed 0, not 1"):
        run(other, questions[:3], tmp_path, budget=4)
    assert records(tmp_path) == before


def test_a_users_own_file_is_never_touched_and_two_runs_never_share_a_folder(solver, questions, tmp_path):
    with claim(tmp_path, ()), pytest.raises(InputError, match="another mullover"):
        run(solver, questions[:1], tmp_path, budget=1)
    (tmp_path / "answers.jsonl").write_text("mine")
    with pytest.raises(InputError, match="already holds"):
        run(solver, questions[:1], tmp_path, budget=1)
    assert (tmp_path / "answers.jsonl").read_text() == "mine"


def test_a_store_refuses_what_it_does_not_know(tmp_path):
    Store(tmp_path / "newer").close()
    for name, statement in {"newer": "PRAGMA user_version = 99", "foreign": "CREATE TABLE mine (x)"}.items():
        with closing(sqlite3.connect(tmp_path / name)) as database:
            database.execute(statement)
    (tmp_path / "text").write_text("not a database, and long enough to be noticed")
    for name, cause in {"newer": "newer mullover", "foreign": "another program", "text": "not a database"}.items():
        with pytest.raises(InputError, match=cause):
            Store(tmp_path / name)


def test_a_run_that_failed_before_any_answer_takes_corrected_settings(solver, questions, tmp_path):
    with pytest.raises(InputError, match="at least 4"):
        run(solver, questions[:2], tmp_path, budget=2, strategy="lookahead")
    assert run(solver, questions[:2], tmp_path, budget=4, strategy="lookahead").questions == 2


def test_a_users_own_code_is_part_of_the_settings_where_it_is_used(lab_model, questions, tmp_path):
    class Nth:
        def __init__(self, child):
            self.child = child

        async def __call__(self, context, budget):
            return await context.select([await context.sample(self.child)])

    def attempt(folder, verifier, strategy):
        with Solver(lab_model, verifier=verifier) as solver:
            return run(solver, questions[:1], tmp_path / folder, budget=1, strategy=strategy).questions

    assert attempt("a", None, Nth(1)) == attempt("a", None, Nth(1)) == attempt("b", lambda *_: 0.1, "best-of-n")
    assert attempt("c", None, "majority") == attempt("c", lambda *_: 0.1, "majority")
    with pytest.raises(InputError, match="strategy"):
        attempt("a", None, Nth(5))
    with pytest.raises(InputError, match="verifier"):
        attempt("b", lambda *_: 0.2, "best-of-n")
