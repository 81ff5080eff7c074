"""Time each feature through Python, the command and the server, and print the tables.

    python -m benchmarks WORD_PROBLEMS LONG_PROBLEMS [--only startup shapes strategies jobs cuda]

The first file has short word problems, and the second has problems with long solutions, such as MATH's. Give it
questions that nothing was tuned on. The `cuda` part runs only where there is a GPU. The modules beside this one compare
single features with other tools.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks import engine, features, startup
from benchmarks.interfaces import answering
from mullover import Question, load_questions
from mullover.backends.embedded.checkpoint import load_tokenizer

PARTS = ("startup", "shapes", "strategies", "jobs", "cuda")
SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT_TOKENS = 2000
ON_A_GPU = (
    "--random-weights --device cuda --precision bfloat16 "
    "--samples 256 --max-tokens 256 --limit 4 --peers generate generate-shared generate_batch"
)


def shapes(short: list[Question], long: list[Question], scratch: Path) -> Iterator[list[str]]:
    tokenizer = load_tokenizer(SMALLEST)
    preamble = tokenizer.decode(tokenizer.encode(" ".join(question.text for question in short[20:]))[:PROMPT_TOKENS])
    prompted = [Question("1", f"{preamble}\n\n{short[18].text}", None)]
    cases = [
        ("a word problem", short[:1], 1, "majority"),
        ("a word problem", short[1:2], 256, "majority"),
        ("16 word problems", short[2:18], 4, "majority"),
        ("a long solution", long[:1], 16, "majority"),
        (f"a {PROMPT_TOKENS:,}-token prompt", prompted, 16, "majority"),
        ("`critique` on a word problem", short[19:20], 12, "critique"),
    ]
    yield ["`majority` on SmolLM2-135M", "Python", "the command", "the server"]
    with answering({"model": SMALLEST}, scratch) as ways:
        for name, questions, budget, strategy in cases:
            times = ways.each_way(questions, budget=budget, strategy=strategy)
            yield [f"{name}, budget {budget}", *(f"{seconds:.1f} s" for seconds in times)]


def show(table: Iterator[Sequence[str]]) -> None:
    for number, row in enumerate(table):
        print("|", " | ".join(row), "|", flush=True)
        if not number:
            print("| --- " * len(row) + "|")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("word_problems")
    parser.add_argument("long_problems")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--laboratory", type=Path, default=Path("runs/benchmarks"), help="keeps that model")
    arguments = parser.parse_args()
    short, long = (load_questions(file, limit=100) for file in (arguments.word_problems, arguments.long_problems))
    laboratory = cache(lambda: features.laboratory(arguments.laboratory))
    with TemporaryDirectory() as folder:
        tables = {
            "startup": lambda: startup.table([question.text for question in short[-3:]]),
            "shapes": lambda: shapes(short, long, Path(folder)),
            "strategies": lambda: features.strategies(laboratory(), Path(folder)),
            "jobs": lambda: features.jobs(laboratory(), Path(folder)),
        }
        for name in arguments.only:
            if name in tables:
                show(tables[name]())
            elif torch.cuda.is_available():
                engine.main([arguments.word_problems, *ON_A_GPU.split()])
            else:
                print("There is no GPU here, so the CUDA benchmark was not run.")


if __name__ == "__main__":
    main()
