import csv
import json
from dataclasses import replace

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file

from mullover import InputError, Solver
from mullover.allocation import policy
from mullover.report import write_report
from mullover.reviser import ReviserCard
from mullover.study.run import run
from mullover.study.sweep import sweep
from mullover.training import fitting, loop
from mullover.training.reviser import train_reviser

QUICK = {"samples": 8, "keep": 2, "chain": 3, "epochs": 1, "learning_rate": 3e-3}


@pytest.fixture(scope="module")
def plain(lab_model, tmp_path_factory):
    with Solver(lab_model, store=tmp_path_factory.mktemp("store") / "samples.sqlite") as solver:
        yield solver


@pytest.fixture(scope="module")
def folder(plain, training_questions, questions, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviser")
    train_reviser(plain, training_questions[:200], folder, held_out=questions[:20], **QUICK | {"epochs": 3})
    return folder


@pytest.fixture(scope="module")
def revising(lab_model, trained, folder):
    with Solver(lab_model, verifier=trained("head"), reviser=folder, precision="float64") as solver:
        yield solver


def test_the_engine_writes_what_peft_would_and_leaves_the_base_model_as_it_was(revising, solver, folder, questions):
    async def after_one_attempt(context, budget):
        return await context.select([await context.revising([await context.sample(0)], 1).sample(0, greedy=True)])

    network = AutoPeftModelForCausalLM.from_pretrained(folder / "model", dtype=torch.float64)
    for question in questions[:5]:
        (revised,) = revising.solve(question, strategy=after_one_attempt).candidates
        prompt = torch.tensor([revising.backend.prompter.before(question.text, revised.earlier)])
        written = network.generate(input_ids=prompt, max_new_tokens=len(revised.tokens), do_sample=False)
        assert tuple(written[0, prompt.shape[1] :].tolist()) == revised.tokens
    samples = [[r.solution for r in one.solve_all(questions[:9], budget=1)] for one in (revising, solver)]
    assert samples[0] == samples[1]
    assert revising.reviser.proposer.engine.model._network is revising.backend.engine.model._network


def test_a_chain_reads_each_token_once_until_its_window_moves(revising, questions):
    engine, question = revising.reviser.proposer.engine, questions[30]
    revising.between_passes(engine.clear)
    before, result = engine.tokens_computed, revising.solve(question, budget=5, strategy="revise:chains=1")
    last = result.candidates[-1]
    whole = len(revising.backend.prompter.before(question.text, last.earlier) + last.tokens)
    assert (result.cost.proposer_tokens, result.cost.verifier_tokens) == (whole, 0)
    assert engine.tokens_computed - before == whole - 1
    assert revising.solve(question, budget=6, strategy="revise:chains=1").cost.proposer_tokens > 1.5 * whole


@pytest.mark.parametrize("recipe", [{}, {"kind": "orm", "lora": 0}])
def test_the_revisers_verifier_reads_earlier_attempts_and_the_base_one_does_not(
    plain, lab_model, trained, folder, training_questions, questions, tmp_path, recipe
):
    if recipe:
        train_reviser(plain, training_questions[:100], folder := tmp_path, held_out=questions[:5], **QUICK | recipe)

    async def judge_twice(context, budget):
        attempt = await context.revising([await context.sample(0)], 1).sample(0)
        for judge in ("reviser", "base"):
            judging = context.revising([], 0, judge)
            scores[judge] = {(await judging.score(one)).score for one in (attempt, replace(attempt, earlier=()))}
        return await context.select([])

    scores = {}
    Solver(lab_model, verifier=trained("head"), reviser=folder).solve(questions[0], strategy=judge_twice)
    assert (len(scores["reviser"]), len(scores["base"])) == (2, 1)


@pytest.mark.parametrize("strategy", ["revise", "revise:judge=base", "revise-beam", "revise-beam:judge=reviser"])
def test_a_store_changes_no_result(revising, lab_model, trained, folder, questions, tmp_path, strategy):
    def seen(solver):
        results = solver.solve_all(questions[:4], budget=8, strategy=strategy)
        return [([c.text for c in r.candidates], r.answer, r.cost.flops, r.cost.generations) for r in results]

    how = {"verifier": trained("head"), "reviser": folder, "precision": "float64", "store": tmp_path / "s"}
    with Solver(lab_model, **how) as stored:
        assert seen(stored) == seen(stored) == seen(revising)


def test_runs_and_sweeps_report_along_chains_and_choose_among_ratios(revising, questions, tmp_path):
    tally = run(revising, questions[:10], tmp_path / "run", budget=6, strategy="revise:chains=2")
    records = [json.loads(line) for line in (tmp_path / "run" / "answers.jsonl").read_text().splitlines()]
    third = [c["answer"] == r["gold"] for r in records for c in r["candidates"] if c["revision"] == 2]
    assert tally.revisions.summary()["pass_at_1"][2] == sum(third) / 20
    ratios = ["revise:chains=1", "revise:chains=all"]
    summary = sweep(revising, questions[:20], tmp_path / "sweep", strategies=ratios, budgets=[4], difficulty_samples=4)
    assert ["revisions" in cell for cell in summary["cells"]] == [True, False]
    assert set(summary["policies"]["oracle"]["choices"]["4"]) <= set(ratios)
    report = write_report(tmp_path / "sweep").parent
    places, along = (
        [*csv.reader((report / f"{name}.csv").open(encoding="utf-8-sig"))][1:] for name in ("ratio", "revisions")
    )
    assert [float(row[2]) for row in places] == [1 / 4, 4] and (report / "optimal-revisions.svg").exists()
    assert [float(row[3]) for row in along] == pytest.approx(summary["cells"][0]["revisions"]["pass_at_1"])


def test_a_policy_that_revises_carries_its_reviser(lab_model, trained, folder, questions, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "choose_arms", lambda bank, arms, seed: ([1], []))
    monkeypatch.setattr(policy, "HISTORIES", 200)
    how = {"verifier": trained("head"), "reviser": folder, "searches": ["revise:chains=2"], "held_out": questions[90:]}
    fitting.fit(Solver(lab_model), questions[20:70], tmp_path, budget=8, **how)
    result = Solver(lab_model, policy=tmp_path).solve(questions[0], budget=4)
    assert "by revise:chains=2" in result.note and [c.revision for c in result.candidates] == [0, 1, 0, 1]
    with pytest.raises(InputError, match="its own reviser"):
        Solver(lab_model, policy=tmp_path, reviser=folder)


def test_interrupted_training_ends_with_the_same_weights(plain, training_questions, questions, tmp_path, monkeypatch):
    def train(name, stop_at=None):
        def on_progress(stage, done, total):
            if (stage, done) == stop_at:
                raise InterruptedError

        how = QUICK | {"held_out": questions[:3], "on_progress": on_progress}
        train_reviser(plain, training_questions[:80], tmp_path / name, **how)
        return load_file(tmp_path / name / "model" / "adapter_model.safetensors")

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    expected = train("whole")
    for stop_at in (("Training the reviser", 2), ("Labelling", 5)):
        with pytest.raises(InterruptedError):
            train("parts", stop_at)
        with pytest.raises(InputError, match="no finished reviser"):
            ReviserCard.load(tmp_path / "parts")
    found = train("parts")
    assert all(torch.equal(found[name], expected[name]) for name in expected)


def test_with_no_right_samples_it_stops_before_training(plain, training_questions, tmp_path):
    stages, unreachable = set(), [replace(question, gold="-1") for question in training_questions[:40]]
    with pytest.raises(InputError, match="too little to learn from: 0 right"):
        train_reviser(plain, unreachable, tmp_path, on_progress=lambda stage, *_: stages.add(stage), **QUICK)
    assert stages == {"Sampling"}


def test_a_reviser_is_refused_under_another_task(lab_model, folder):
    with pytest.raises(InputError, match="cannot use the reviser"):
        Solver(lab_model, reviser=folder, task=replace(Solver(lab_model).task, step_separator="\n\n"))
