"""What a user waits for before any real work: the help, the loading, and one greedy answer.

Each is the best of three, with files in the page cache. transformers loads in float32, as we do. Our loading is the
time until `solve` prints, less the seconds that it reports for answering, so it takes in the verifier and policy.
"""

import compileall
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

import mullover
from benchmarks.workload import MULLOVER, apart, timed
from mullover import Solver
from mullover.backends.embedded.checkpoint import load_network
from mullover.settings import DEFAULT_MODEL

REPEATS = 3
LOAD = f"""
from transformers import AutoModelForCausalLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained("{DEFAULT_MODEL}")
model = AutoModelForCausalLM.from_pretrained("{DEFAULT_MODEL}", dtype="float32")
print('{{"cost": {{"seconds": 0}}}}', flush=True)
"""


def best(measure: Callable[[], float]) -> float:
    return min(measure() for _ in range(REPEATS))


def whole(*command: str) -> float:
    return timed(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True))[0]


def loading(*command: str) -> float:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        answering = json.loads(process.stdout.readline())["cost"]["seconds"]
        return time.perf_counter() - started - answering


def one_answer(questions: list[str]) -> tuple[float, float]:
    """Seconds for us and for `generate` to write the same greedy solutions, each from an empty cache."""
    ours, rows = 0.0, []
    with Solver() as solver:
        solver.solve("2 + 2?", strategy="greedy")
        for question in questions:
            solver.between_passes(solver.backend.scheduler.clear)
            result = solver.solve(question, budget=1, strategy="greedy")
            ours += result.cost.seconds
            rows.append((solver.backend.prompter.encode(question), len(result.candidates[0].tokens)))

    def theirs() -> float:
        network = load_network(DEFAULT_MODEL, "auto", "auto")

        def write(prompt: tuple[int, ...], length: int) -> float:
            how = {"do_sample": False, "max_new_tokens": length, "min_new_tokens": length}
            return timed(lambda: network.generate(torch.tensor([prompt], device=network.device), **how))[0]

        write(rows[0][0][:8], 2)
        return sum(write(*row) for row in rows)

    return ours / len(rows), apart(theirs) / len(rows)


def table(questions: list[str]) -> Iterator[list[str]]:
    compileall.compile_dir(Path(mullover.__file__).parent, quiet=1)  # as pip does
    yield ["", "mullover", "transformers", "ratio"]
    for command in (["--help"], ["sweep", "--help"]):
        yield [f"`mullover {' '.join(command)}`", f"{best(lambda: whole(*MULLOVER, *command)):.2f} s", "", ""]  # noqa: B023
    solve = [*MULLOVER, "solve", questions[0], "--budget", "1", "--max-tokens", "1", "--json"]
    pairs = {
        "starting and loading": (best(lambda: loading(*solve)), best(lambda: loading(sys.executable, "-c", LOAD))),
        "one greedy answer": one_answer(questions),
    }
    for name, (ours, theirs) in pairs.items():
        yield [name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}"]
