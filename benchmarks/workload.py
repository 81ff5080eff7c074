"""What every contender is given: one model, one prompt in its tokens, one temperature and one rule for stopping."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from transformers import GenerationConfig

from mullover import Solver, load_questions, load_task
from mullover.backends.embedded.checkpoint import load_tokenizer
from mullover.backends.embedded.proposer import end_tokens
from mullover.backends.embedded.text import Prompter, StepCutter, StepRules

T = TypeVar("T")
MULLOVER = [sys.executable, "-m", "mullover"]


class Row(NamedTuple):
    """One sample to write. Its cutter sees each new token and says when the sample is over."""

    prompt: tuple[int, ...]
    cutter: StepCutter

    @property
    def written(self) -> list[int]:
        return [token for step in self.cutter.continuation.steps for token in step.tokens]


class Workload:
    def __init__(self, arguments: argparse.Namespace, device: str = "cpu", precision: str = "float32") -> None:
        self.model: str = arguments.model
        self.device, self.precision = device, precision
        self.samples: int = arguments.samples
        self.temperature: float = arguments.temperature
        self.max_tokens: int = arguments.max_tokens
        self.questions = [question.text.strip() for question in load_questions(arguments.file, limit=arguments.limit)]
        task = load_task("math")
        self.task = replace(task, examples=task.examples[: arguments.examples])
        self.tokenizer = load_tokenizer(self.model)
        self.prompter = Prompter(self.tokenizer, self.task)
        ends = end_tokens(GenerationConfig.from_pretrained(self.model), self.tokenizer)
        self.rules = StepRules(self.tokenizer, ends, self.task.step_separator, chat=self.prompter.chat)
        self.longest_prompt = max(len(self.prompter.encode(question)) for question in self.questions)
        self.longest_path = self.longest_prompt + self.max_tokens

    def solver(self, verifier: Path | None = None) -> Solver:
        """A new one, so its KV cache is cold."""
        return Solver(
            self.model,
            verifier=verifier,
            task=self.task,
            device=self.device,
            precision=self.precision,
            temperature=self.temperature,
            max_tokens=self.max_tokens,
        )

    def row(self, question: str, written: Sequence[int] = (), steps: int | None = None) -> Row:
        prompt = (*self.prompter.encode(question), *written)
        return Row(prompt, StepCutter(self.rules, prompt[-1], steps, max(1, self.max_tokens - len(written))))

    def __str__(self) -> str:
        return (
            f"{self.model} on {self.device} in {self.precision}, temperature {self.temperature}\n"
            f"prompts of up to {self.longest_prompt} tokens, {self.prompter.preamble} of them shared by all; "
            f"solutions of up to {self.max_tokens}"
        )


def workload_parser(description: str, *, questions: int, max_tokens: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="questions, in any format that mullover reads")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="default: %(default)s")
    parser.add_argument("--limit", type=int, default=questions, help="questions (default: %(default)s)")
    parser.add_argument("--samples", type=int, default=16, help="the budget of a question (default: %(default)s)")
    parser.add_argument("--max-tokens", type=int, default=max_tokens, help="of a solution (default: %(default)s)")
    parser.add_argument("--examples", type=int, default=2, help="worked examples in the prompt (default: %(default)s)")
    parser.add_argument("--temperature", type=float, default=0.7, help="default: %(default)s")
    return parser


def timed(work: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def apart(set_up: Callable[[], T]) -> T:
    """Run on a thread that then ends. OpenMP keeps a team for each live thread, and a spare team slows the next."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(set_up).result()


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
