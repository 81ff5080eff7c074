import asyncio
import json
import shutil
from functools import partial

import pytest
import torch
from transformers import AutoModelForCausalLM

import mullover
from mullover.core.errors import InputError
from mullover.core.ledger import Ledger
from mullover.core.solution import Solution, Step
from tests.remote.stand_in import stand_in
from tests.verifiers import public_checkpoints as tiny

QUESTION = "Sam has 2 + 3 pens. How many?"
STEPS = ["Sum them: 2 + 3 = 5.", "Then 5 - 0 = 5, café.", "The answer is 5."]
FAMILIES = {  # how to make one, and its folder's name
    "qwen": (tiny.qwen, "a"),
    "skywork": (tiny.skywork, "b"),
    "math-shepherd": (tiny.math_shepherd, "math-shepherd-mistral-7b-prm"),
    "rlhflow": (tiny.rlhflow, "Llama3.1-8B-PRM-Deepseek-Data"),
    "trl": (tiny.trl, "c"),
}
every_family = pytest.mark.parametrize("family", FAMILIES)
close_to = partial(pytest.approx, abs=1e-6)


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    root = tmp_path_factory.mktemp("prms")
    return {family: make(root / name) for family, (make, name) in FAMILIES.items()}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.language_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def load(model):
    return lambda verifier: mullover.Solver(
        model=model, verifier=verifier, device="cpu", precision="float64", cache_gb=0.01, max_tokens=12
    )


@pytest.fixture(scope="module")
def solvers(checkpoints, load):
    return {family: load(checkpoint.folder) for family, checkpoint in checkpoints.items()}


def solution(texts):
    return Solution(tuple(map(Step, texts)))


def lines(steps):
    return [step + "\n" for step in steps]


def score(solver, texts, question=QUESTION):
    return asyncio.run(solver.verifier.score(question, solution(texts)))


def refusal(load, verifier):
    with pytest.raises(InputError) as caught:
        load(verifier)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@every_family
@pytest.mark.parametrize("trailing", ["", "\n", "\n\n"])
def test_scores_equal_a_plain_forward_pass(family, trailing, checkpoints, solvers):
    expected = checkpoints[family].reference(QUESTION, STEPS)
    assert max(expected) - min(expected) > 1e-3
    assert score(solvers[family], [*lines(STEPS[:-1]), STEPS[-1] + trailing]) == close_to(expected)


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"skywork"}))
def test_a_paragraph_is_one_step(family, checkpoints, solvers):
    steps = ["Sum them.\nThat is 5.", "So 5."]
    expected = checkpoints[family].reference(QUESTION, steps)
    assert score(solvers[family], [step + "\n\n" for step in steps]) == close_to(expected)


def test_skywork_reads_every_line_and_scores_a_step_at_its_last(checkpoints, solvers):
    texts = ["Sum them.\nThat is 5. \n\n", "\nSo:\n  ", "5."]
    by_line = checkpoints["skywork"].reference(QUESTION, "".join(texts).split("\n"))
    assert score(solvers["skywork"], texts) == close_to([by_line[1], by_line[4], by_line[5]])


@every_family
def test_step_by_step_reads_each_token_once_and_equals_from_scratch(family, checkpoints, load):
    stepwise, at_once, ledger = load(checkpoints[family].folder), load(checkpoints[family].folder), Ledger()
    texts = ["Sum them.\n\n", "\nSo:\n  ", "5."]
    expected = score(at_once, texts)
    for count in range(len(texts) + 1):
        assert score(stepwise, texts[:count]) == close_to(expected[:count])
        stepwise.verifier.charge(QUESTION, solution(texts[:count]), ledger)
    read = at_once.verifier.engine.tokens_computed
    assert stepwise.verifier.engine.tokens_computed == ledger.total().verifier_tokens == read


@every_family
def test_text_that_spells_a_marker_stays_text(family, checkpoints, solvers, monkeypatch):
    added = checkpoints[family].tokenizer.get_added_vocab()
    spelled = " ".join([*added, "<extra_0>", "ки", "+", "-", "{question}"])
    engine, controls = solvers[family].verifier.engine, []

    def read(tokens, marks, original=engine.read):
        controls.append([token for token in tokens if token in added.values()])
        return original(tokens, marks)

    monkeypatch.setattr(engine, "read", read)
    assert len(score(solvers[family], lines([spelled, "+", "ки"]), question=spelled)) == 3
    score(solvers[family], lines(STEPS))
    assert controls[0] == controls[1]


@every_family
@pytest.mark.parametrize("texts", [[""], ["\n"], ["", "5\n", " "]])
def test_a_blank_step_has_one_score(family, texts, solvers):
    assert len(score(solvers[family], texts)) == len(texts)


@every_family
def test_it_guides_a_search(family, solvers):
    result = solvers[family].solve(QUESTION, budget=2, strategy="beam:width=2")
    assert result.candidates and result.cost.verifier_tokens
    assert all(len(candidate.step_scores) == len(candidate.steps) for candidate in result.candidates)


@pytest.mark.parametrize(
    ("prefix", "make"),
    [
        ("", partial(tiny.skywork, architecture="Qwen2ForRewardModel")),
        ("", partial(tiny.trl, bos_token="<s>")),
        ("rlhflow:", partial(tiny.rlhflow, tie_word_embeddings=True)),
    ],
)
def test_variants(prefix, make, load, tmp_path):
    expected = make(tmp_path).reference(QUESTION, STEPS)
    assert score(load(f"{prefix}{tmp_path}"), lines(STEPS)) == close_to(expected)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_other_precisions(precision, model, checkpoints):
    prm = checkpoints["qwen"]
    solver = mullover.Solver(model=model, verifier=prm.folder, device="cpu", precision=precision, cache_gb=0.01)
    assert score(solver, lines(STEPS)) == pytest.approx(prm.reference(QUESTION, STEPS), abs=0.05)


@pytest.mark.parametrize("family", ["math-shepherd", "rlhflow"])
def test_a_renamed_language_model_needs_its_family(family, checkpoints, solvers, load, tmp_path):
    copy = shutil.copytree(checkpoints[family].folder, tmp_path / FAMILIES[family][1] / "copy")
    assert f"pass FAMILY:{copy} with one of: qwen, skywork, math-shepherd, rlhflow, trl" in refusal(load, copy)
    assert load(f"{family}:{copy}").verifier.identity == solvers[family].verifier.identity


def test_identity_follows_the_chat_template(checkpoints, solvers, load, tmp_path):
    copy = shutil.copytree(checkpoints["qwen"].folder, tmp_path / "copy")
    (copy / "chat_template.jinja").write_text("Hello\n" + tiny.CHATML)
    assert load(copy).verifier.identity != solvers["qwen"].verifier.identity


@pytest.mark.parametrize(
    ("named", "family", "cause"),
    [
        ("gwen", "qwen", "no PRM family 'gwen'"),
        ("qwen", "trl", "no token for <extra_0>"),
        ("math-shepherd", "rlhflow", "no token for ки"),
        ("rlhflow", "skywork", "no chat template"),
        ("skywork", "qwen", "no weights for v_head.summary.weight"),
        ("trl", "math-shepherd", "no weights for score.weight"),
    ],
)
def test_the_wrong_family_is_refused(named, family, cause, checkpoints, load):
    assert cause in refusal(load, f"{named}:{checkpoints[family].folder}")


def test_a_classifier_with_other_labels_is_refused(load, tmp_path):
    assert "shape [9, 16]" in refusal(load, tiny.trl(tmp_path, labels=9).folder)


def test_scaled_logits_are_refused(load, tmp_path):
    assert "logit_scale" in refusal(load, f"rlhflow:{tiny.rlhflow(tmp_path, logit_scale=0.5).folder}")


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("pytorch_model.bin", "", "pickled"),
        ("pytorch_model.bin.index.json", "{}", "pickled"),
        ("README.md", "", "no safetensors weights"),
        ("model.safetensors", "cut short", "cannot load"),
        ("model.safetensors.index.json", "[]", "no weight map"),
        ("model.safetensors.index.json", json.dumps({"weight_map": {"v_head.summary.weight": "x"}}), "x is missing"),
    ],
)
def test_weights_that_cannot_be_read(file, content, cause, checkpoints, load, tmp_path):
    copy = shutil.copytree(checkpoints["skywork"].folder, tmp_path / "copy")
    (copy / "model.safetensors").unlink()
    (copy / file).write_text(content)
    assert cause in refusal(load, copy)


def test_a_missing_or_empty_folder(load, tmp_path):
    assert "no such folder" in refusal(load, f"qwen:{tmp_path / 'gone'}")
    assert "config.json" in refusal(load, tmp_path)


@every_family
def test_a_served_prm_scores_as_its_reference_does(family, checkpoints, solvers, model):
    checkpoint, local = checkpoints[family], solvers[family]

    def pool(tokens):
        """As vLLM: a row for each token, or for Qwen's PRM one for each tag."""
        tag = checkpoint.tokenizer.convert_tokens_to_ids("<extra_0>")
        places = [place for place, token in enumerate(tokens) if family != "qwen" or token == tag]
        chances = local.verifier._head(local._loop.run(local.verifier.engine.read(tokens, places))[:, 0]).tolist()
        return [[chance] if family == "skywork" else [1 - chance, chance] for chance in chances]

    def weigh(tokens, labels):
        network = AutoModelForCausalLM.from_pretrained(checkpoint.folder, dtype="float64")
        return network(torch.tensor([tokens])).logits[0, -1, labels].softmax(0).tolist()

    kind, other, scorer = (
        ("sglang", "vllm", weigh) if family in ("math-shepherd", "rlhflow") else ("vllm", "sglang", pool)
    )
    with stand_in(None, kind, models=[str(checkpoint.folder)], score=scorer) as server:
        with mullover.Solver(model, verifier=checkpoint.folder, verifier_url=server.url, max_tokens=12) as solver:
            scores = solver._loop.run(solver.verifier.score(QUESTION, solution(lines(STEPS))))
            assert scores == close_to(checkpoint.reference(QUESTION, STEPS))
            assert solver.solve(QUESTION, budget=1, strategy="best-of-n").cost.verifier_tokens > 0
        server.kind = other
        with pytest.raises(InputError, match="is scored through"):
            mullover.Solver(model, verifier=checkpoint.folder, verifier_url=server.url)
