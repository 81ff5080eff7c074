"""llama.cpp's llama-server and `transformers serve`, each with SmolLM2-135M."""

import os
import shutil
import sys

import pytest

from benchmarks.peers.conversion import convert
from mullover import Example, Solver, Task
from tests.loopback import running

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is 3 + 4?"
TASK = Task(
    examples=[
        Example(f"What is {a} + {b}?", f"{a} + {b} = {a + b}.\nThe answer is {a + b}.") for a, b in [(2, 3), (1, 8)]
    ]
)


@pytest.fixture(scope="module", params=["llama.cpp", "transformers serve"])
def remote(request, tmp_path_factory):
    if request.param == "llama.cpp":
        if not shutil.which("llama-server"):
            pytest.skip("llama-server is not on PATH")
        convert(MODEL, file := tmp_path_factory.mktemp("gguf") / "f16.gguf")
        command = [
            "llama-server",
            "--model",
            file,
            "--alias",
            MODEL,
            "--parallel",
            2,
            "--ctx-size",
            1024,
            "--threads",
            1,
        ]
    else:
        command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL, "--dtype", "float32"]
    settings = {"task": TASK, "max_tokens": 32, "verifier": lambda question, steps: 0.9 if "7" in steps[-1] else 0.1}
    with (
        running(*command, env=os.environ | {"OMP_NUM_THREADS": "1"}) as (address, _),
        Solver(MODEL, base_url=address, **settings) as solver,
    ):
        assert solver.backend.dialect.name == request.param
        yield solver


def test_majority(remote):
    result = remote.solve(QUESTION, budget=3, strategy="majority")
    assert (result.answer, len(result.candidates)) == ("7", 3)
    assert result.cost.generated_tokens == sum(len(candidate.tokens) for candidate in result.candidates)
    assert (result.cost.flops is not None) == (remote.backend.dialect.name == "llama.cpp")


def test_samples_differ_and_a_long_one_is_cut_off(remote):
    result = remote.at(temperature=2, max_tokens=3).solve(QUESTION, budget=4, strategy="majority")
    assert len({candidate.text for candidate in result.candidates}) > 1
    assert "cut off" in {candidate.ending for candidate in result.candidates}


def test_beam_writes_step_by_step_what_the_model_writes_whole(remote):
    cold = remote.at(temperature=0)
    whole = cold.solve(QUESTION, strategy="greedy").candidates[0]
    result = cold.solve(QUESTION, budget=2, strategy="beam:width=2")
    assert len(whole.steps) == 2 and (result.answer, len(result.tree)) == ("7", 4)
    assert {(candidate.text, candidate.ending) for candidate in result.candidates} == {(whole.text, "finished")}


def test_auto_stops_early(remote):
    result = remote.solve(QUESTION, budget=32)
    assert result.answer == "7" and result.cost.generations < 32
