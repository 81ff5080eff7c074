import shutil
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModelForCausalLM

from mullover import Solution, Solver
from mullover.backends.embedded.model import Model
from mullover.core.solution import Step, Turn
from mullover.settings import Settings
from mullover.training.language import LanguageObjective, text_of
from mullover.training.packs import Pack, Text, group

TEXTS = [
    Text((5, 6, 7, 8, 9, 10, 11), 3),
    Text((5, 6, 7, 8, 9, 10, 11), 5),
    Text((5, 6, 7, 8), 2),
    Text((5, 6, 7, 12, 13, 14, 15, 16), 4),
    Text((9, 6, 7), 1),
]


@given(st.lists(st.lists(st.integers(0, 2), min_size=2, max_size=6), min_size=1, max_size=8))
def test_in_a_pack_each_text_sees_itself_alone_and_no_prefix_is_repeated(rows):
    texts = sorted(Text(tuple(row), 1) for row in rows)
    pack = Pack.of(texts)
    for text, path in zip(texts, pack.paths, strict=True):
        assert [pack.tokens[node] for node in path] == list(text.tokens[:-1])
        assert all(pack.sees()[node].nonzero()[0].tolist() == path[: n + 1] for n, node in enumerate(path))
    assert len(pack.tokens) == len({text.tokens[:n] for text in texts for n in range(1, len(text.tokens))})


def test_long_texts_share_a_pack_only_where_they_share_a_prefix():
    prompt = tuple(range(300))
    sharing, apart = [Text((*prompt, n, n), 300) for n in range(8)], [Text((n, *prompt), 1) for n in range(8)]
    assert [len(list(group(texts, 960))) for texts in (sharing, apart)] == [1, 8]


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("llama", {}),
        ("mistral", {"sliding_window": 3}),
        ("gemma2", {"sliding_window": 3, "head_dim": 8}),
        ("gpt2", {"attn_pdrop": 0, "resid_pdrop": 0, "embd_pdrop": 0}),
    ],
)
def test_losses_and_gradients_are_those_of_transformers_on_each_text_alone(kind, changes, tmp_path):
    shape = {"vocab_size": 32, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = AutoConfig.for_model(kind, **shape, intermediate_size=32, num_key_value_heads=2, **changes)
    torch.manual_seed(0)
    (plain := AutoModelForCausalLM.from_config(config).eval()).save_pretrained(tmp_path)
    engine = SimpleNamespace(model=Model(AutoModelForCausalLM.from_pretrained(tmp_path)))
    proposer = SimpleNamespace(engine=engine, settings=SimpleNamespace(model=str(tmp_path), device="cpu"))
    objective = LanguageObjective(proposer.settings, proposer.engine.model.windows, lora=None)
    (portion,) = objective.portions(TEXTS)
    found = objective.losses(portion)
    expected = torch.stack(
        [
            plain(torch.tensor([tokens]), labels=torch.tensor([[-100] * first + list(tokens[first:])])).loss
            for tokens, first in portion
        ]
    )
    torch.testing.assert_close(found, expected)
    (found.sum() + expected.sum()).backward()
    for ours, theirs in zip(objective.network.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-3)


def test_the_loss_falls_on_the_right_solution_only(lab_model):
    with Solver(lab_model) as solver:
        tokenizer = solver.backend.tokenizer
        wrong, right = ((Step(text, tuple(tokenizer.encode(text + "<|end|>"))),) for text in ("1+1=3", "1+1=2"))
        tokens, first = text_of(solver.backend, "1+1?", Solution(right, earlier=(Turn(wrong), Turn(wrong))))
    assert tokenizer.decode(tokens[:first]) == "1+1?\n1+1=3<|end|>\n1+1=3<|end|>\n"
    assert tokenizer.decode(tokens[first:]) == "1+1=2<|end|>"


def test_a_small_change_to_a_bfloat16_checkpoint_survives_saving(lab_model, tmp_path):
    shutil.copytree(lab_model, source := tmp_path / "source")
    AutoModelForCausalLM.from_pretrained(source, dtype="bfloat16").save_pretrained(source)
    objective = LanguageObjective(Settings(model=str(source), device="cpu"), [None], lora=None)
    tuned = objective.network.model.norm.weight.data.add_(1e-4).clone()
    objective.save(tmp_path / "tuned", merged=True)
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "tuned").model.norm.weight.equal(tuned)


@pytest.mark.parametrize(("prefix", "most"), [(200, 1024), (2000, 3075)])
def test_a_pack_is_bounded_and_still_shares_a_long_prompt(prefix, most):
    texts = [Text((0,) * prefix + (number,) * 50, prefix) for number in range(1, 81)]
    packs = list(group(texts, 4096))
    assert max(len(Pack.of(pack).tokens) for pack in packs) <= most and len(packs) <= 5
