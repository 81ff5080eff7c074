import asyncio
from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mullover import InputError
from mullover.backends.embedded import graphs
from mullover.backends.embedded.engine import Writer
from mullover.backends.embedded.model import FINAL
from mullover.backends.embedded.sampling import Sampling
from mullover.backends.embedded.tree import ROOT, TokenTree

PROMPT = list(range(10, 50))


async def write(engine, prompt, seed, length, temperature=1.0):
    tokens = []

    def is_last(token):
        tokens.append(token)
        return len(tokens) == length

    await engine.write(prompt, Writer(Sampling(temperature), Random(seed), is_last))
    return tokens


def write_all(engine, jobs):
    async def run():
        return await asyncio.gather(*(write(engine, *job) for job in jobs))

    return asyncio.run(run())


def mixed_jobs():
    return [(PROMPT + [60 + seed % 3] * 5, seed, 5 + seed) for seed in range(24)]


def test_greedy_writing_matches_generate(engine, network, device):
    prompt = torch.tensor([PROMPT], device=device)
    expected = network().generate(prompt, do_sample=False, max_new_tokens=20, eos_token_id=None)[0, len(PROMPT) :]
    assert write_all(engine(), [(PROMPT, 0, 20, 0.0)]) == [expected.tolist()]


def test_a_sample_is_the_same_alone_and_in_any_batch(engine):
    jobs, shared = mixed_jobs(), engine()
    together = write_all(shared, jobs)
    assert len(set(map(tuple, together))) == len(jobs)
    assert together == write_all(engine(), jobs[::-1])[::-1]
    assert together[7:8] == write_all(engine(), jobs[7:8])


def test_each_distinct_token_is_computed_once(engine):
    jobs, shared = mixed_jobs() + [(PROMPT, seed, 12, 0.0) for seed in range(8)], engine()
    paths = [prompt + tokens[:-1] for (prompt, *_), tokens in zip(jobs, write_all(shared, jobs), strict=True)]
    assert shared.tokens_computed == len({tuple(path[:end]) for path in paths for end in range(1, len(path) + 1)})


@pytest.mark.parametrize("slots", [75, 100, 200])
def test_a_small_cache_changes_the_work_and_not_the_samples(engine, slots):
    small, large = engine(slots=slots), engine()
    assert write_all(small, mixed_jobs()) == write_all(large, mixed_jobs())
    assert len(small.tree) <= slots < len(large.tree)
    assert large.tokens_computed <= small.tokens_computed < 3 * large.tokens_computed


def test_a_path_longer_than_the_cache_is_refused_and_the_engine_lives_on(engine):
    small = engine(slots=50)
    with pytest.raises(InputError, match="--cache-gb"):
        write_all(small, [(PROMPT, 0, 30)])
    assert write_all(small, [(PROMPT, 0, 5)]) == write_all(engine(), [(PROMPT, 0, 5)])


def test_a_cancelled_job_stops_costing(engine):
    async def run():
        abandoned = asyncio.ensure_future(write(shared, PROMPT, 0, 2000))
        await write(shared, PROMPT, 1, 3)
        abandoned.cancel()
        await write(shared, PROMPT, 2, 30)

    shared = engine()
    asyncio.run(run())
    assert not shared.busy
    assert shared.tokens_computed < len(PROMPT) + 40


def test_kept_states_are_the_models_own_and_need_no_second_pass(engine, network, device):
    shared = engine()
    shared.keep_states([1])
    path = PROMPT + write_all(shared, [(PROMPT, 0, 9)])[0][:-1]
    computed = shared.tokens_computed
    states = asyncio.run(shared.read(path, range(len(path)), [1]))
    expected = network()(torch.tensor([path], device=device), output_hidden_states=True).hidden_states[1][0]
    assert torch.allclose(states[:, 0], expected, atol=1e-5)
    assert shared.tokens_computed == computed


@given(st.lists(st.tuples(st.lists(st.integers(0, 2), min_size=1, max_size=4), st.booleans()), max_size=30))
def test_the_tree_never_evicts_a_held_path_or_gives_a_slot_twice(requests):
    tree, held = TokenTree(capacity=8), []
    for tokens, keep in requests:
        path = [ROOT, *tree.follow(ROOT, tokens)]
        tree.hold(path[-1])
        while len(path) <= len(tokens) and (child := tree.grow(path[-1], tokens[len(path) - 1])) is not None:
            path.append(child)
        held.append((tokens, path[1:])) if keep else tree.release(path[-1])
        nodes = [ROOT]
        for parent in nodes:
            nodes += [child for token in range(3) for child in tree.follow(parent, [token])]
        assert len(set(nodes[1:])) == len(nodes) - 1 == len(tree) <= 8
        assert all(tree.follow(ROOT, tokens)[: len(slots)] == slots for tokens, slots in held)


def recorded(engine):
    return set(getattr(engine._passes, "_graphs", ()))


@pytest.mark.parametrize(
    ("kind", "changes", "recordable"),
    [
        ("llama", {}, True),
        ("gemma2", {"head_dim": 24, "sliding_window": 20, "attn_logit_softcapping": 0.5}, True),
        ("gpt2", {"pad_token_id": None}, True),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}}, False),
    ],
)
def test_replayed_passes_compute_what_the_model_does(engine, network, device, monkeypatch, kind, changes, recordable):
    monkeypatch.setattr(graphs, "FIRST_INDICES", 0)  # so that it is outgrown
    shared, plain = engine(kind, torch.float32, **changes), network(kind, torch.float32, **changes)
    shared.keep_states([1])
    write_all(shared, [(PROMPT[:2], 0, 5)])
    jobs = [(PROMPT + [60 + seed % 3] * 5, seed, 5 + seed) for seed in range(40)]
    for (prompt, *_), tokens in zip(jobs, write_all(shared, jobs), strict=True):
        path = prompt + tokens[:-1]
        states = asyncio.run(shared.read(path, range(len(path)), [1, FINAL]))
        expected = plain(torch.tensor([path], device=device), output_hidden_states=True).hidden_states
        torch.testing.assert_close(states, torch.stack([expected[1][0], expected[-1][0]], 1), atol=1e-3, rtol=1e-3)
    assert recorded(shared) == ({16, 32, 64} if recordable and device == "cuda" else set())
