import asyncio
from random import Random

import pytest
import torch

from mullover import InputError
from mullover.backends.embedded import attention, lanes, tails
from mullover.backends.embedded.packing import HalfStoredLinear, pack_linears

MIXED = ["sliding_attention", "full_attention"]
ARCHITECTURES = {
    "llama": ("llama", {}),
    "llama with a stray window": ("llama", {"sliding_window": 8}),
    "qwen2": ("qwen2", {}),
    "qwen2 windowed": ("qwen2", {"use_sliding_window": True, "sliding_window": 50, "max_window_layers": 1}),
    "qwen3": ("qwen3", {"head_dim": 16}),
    "mistral": ("mistral", {"sliding_window": None}),
    "mistral windowed": ("mistral", {"sliding_window": 7}),
    "gemma": ("gemma", {"head_dim": 16}),
    "gemma2": ("gemma2", {"head_dim": 16, "sliding_window": 50, "attn_logit_softcapping": 0.5}),
    "gemma3": ("gemma3_text", {"head_dim": 16, "sliding_window": 90, "layer_types": MIXED}),
    "phi3": ("phi3", {}),
    "granite": ("granite", {"logits_scaling": 4.0}),
    "gpt2": ("gpt2", {}),
    "experts whose router reads a weight": ("hunyuan_v1_moe", {"head_dim": 8, "num_experts": 4, "moe_topk": 2}),
}


def branching_paths():
    """A long shared prefix, two questions, and many short branches: dense blocks and tails both come into play."""
    random = Random(0)

    def tokens(count):
        return [random.randrange(3, 300) for _ in range(count)]

    preamble = tokens(150)
    questions = [preamble + tokens(70), preamble + tokens(9)]
    return [question + tokens(random.randint(1, 30)) for question in questions for _ in range(14)] + [tokens(3)]


def worst_error(engine, plain):
    async def read_all():
        return await asyncio.gather(*(engine.read(path, range(len(path))) for path in paths))

    paths = branching_paths()
    found = torch.cat([engine.model.logits(states[:, 0]) for states in asyncio.run(read_all())])
    with torch.no_grad():
        expected = torch.cat([plain(torch.tensor([path], device=plain.device)).logits[0] for path in paths])
    return ((found - expected).abs().max() / expected.abs().max()).item()


@pytest.mark.parametrize(("kind", "changes"), ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_logits_match_plain_transformers(engine, network, kind, changes):
    assert worst_error(engine(kind, torch.float32, **changes), network(kind, torch.float32, **changes)) < 1e-4


def test_logits_match_when_a_prompt_is_read_in_many_passes(engine, network):
    small = engine("mistral", sliding_window=100)
    small.batch_tokens = 37
    assert worst_error(small, network("mistral", sliding_window=100)) < 1e-5


def test_padded_tails_give_the_same_logits(engine, network, monkeypatch):
    monkeypatch.setattr(attention, "SparseTails", tails.PaddedTails)
    monkeypatch.setattr(tails, "GATHERED_TOKENS", 1000)
    kind, changes = ARCHITECTURES["gemma2"]
    assert worst_error(engine(kind, **changes), network(kind, **changes)) < 1e-5


def test_lanes_give_the_same_logits_and_leave_the_thread_count_alone(engine, network, monkeypatch, device):
    def split(runs, count):
        sizes.append(len(parts := real_split(runs, count)))
        return parts

    sizes, real_split = [], lanes.split
    monkeypatch.setattr(lanes, "split", split)
    monkeypatch.setattr(lanes, "MIN_FLOPS_PER_TOKEN", 0)
    torch.set_num_threads(2)
    try:
        two = engine("qwen2", torch.float32)
        two.batch_tokens = 128
        assert worst_error(two, network("qwen2", torch.float32)) < 1e-4
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    assert set(sizes) == ({1, 2} if device == "cpu" else set())


def test_bfloat16_stays_close(engine, network):
    assert worst_error(engine("llama", torch.bfloat16), network("llama", torch.bfloat16)) < 0.1


@pytest.mark.parametrize(
    ("kind", "changes", "name"),
    [
        ("mamba", {}, "MambaForCausalLM"),
        ("bloom", {}, "BloomForCausalLM"),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, "Lfm2ForCausalLM"),
        ("gpt_oss", {"num_local_experts": 2, "num_experts_per_tok": 1, "head_dim": 8}, "GptOssForCausalLM"),
    ],
)
def test_an_architecture_that_the_tree_cannot_serve_is_refused_by_name(engine, kind, changes, name):
    with pytest.raises(InputError, match=f"{name}.*--base-url"):
        engine(kind, torch.float32, **changes)


@pytest.mark.parametrize("stored_as", [torch.bfloat16, torch.float32])
def test_packing_loses_nothing(stored_as):
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(64, 48)).to(stored_as).float().requires_grad_(False)
    inputs = torch.randn(5, 64)
    expected = layers(inputs)
    pack_linears(layers)
    assert torch.allclose(layers(inputs), expected, atol=2e-6)
    assert stored_as == torch.bfloat16 or not isinstance(layers[0], HalfStoredLinear)


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 5e-6), (torch.bfloat16, 0.02)])
@pytest.mark.parametrize("rows", [1, 16, 17, 100, 257])
def test_rows_that_packing_adds_do_not_show(rows, dtype, error):
    torch.manual_seed(0)
    layers, inputs = torch.nn.Sequential(torch.nn.Linear(256, 256)).to(dtype), torch.randn(1, rows, 256, dtype=dtype)
    expected = layers.requires_grad_(False)(inputs)
    pack_linears(layers)
    torch.testing.assert_close(layers(inputs), expected, atol=error, rtol=0)


def test_a_token_costs_two_flops_a_weight(engine):
    weights_per_layer = 2 * 32 * 32 + 2 * 32 * 16 + 3 * 32 * 48 + 2 * 32
    tariff = engine().model.tariff
    assert tariff.per_token == 2 * (2 * weights_per_layer + 32)
    assert (tariff.per_attended_token, tariff.per_output) == (4 * 32 * 2, 2 * 32 * 300)
