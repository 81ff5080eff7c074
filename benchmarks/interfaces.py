"""One piece of work, timed through Python, the command and the server."""

import asyncio
import json
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

from benchmarks.memory import MAXRSS_UNIT
from benchmarks.serving import ask_all
from benchmarks.workload import MULLOVER, timed
from mullover import Question, Solver
from tests.loopback import running

# A process inherits its parent's peak memory, so the parent must be a small one.
WITH_PEAK = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


class Finished(NamedTuple):
    seconds: float
    megabytes: float
    stdout: bytes


def flags(options: Mapping[str, Any]) -> list[str]:
    """Python's keywords, as the command spells them."""
    return [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", str(value))]


def command(*words: Any) -> Finished:
    """The whole process, starting and loading included."""
    launch = [sys.executable, "-c", WITH_PEAK, *MULLOVER, *map(str, words)]
    seconds, done = timed(lambda: subprocess.run(launch, capture_output=True))
    *said, peak = done.stderr.decode().splitlines()
    if done.returncode:
        raise SystemExit("\n".join([f"this failed: mullover {' '.join(map(str, words))}", *said[-1:]]))
    return Finished(seconds, int(peak) * MAXRSS_UNIT / 1e6, done.stdout)


def new_folder(scratch: Path) -> Path:
    return Path(mkdtemp(dir=scratch))


def question_file(questions: Sequence[Question], scratch: Path) -> Path:
    (path := new_folder(scratch) / "questions.jsonl").write_text("\n".join(json.dumps(asdict(q)) for q in questions))
    return path


class Answering(NamedTuple):
    """Seconds to answer questions, with loading off each clock. `how` is a budget and a strategy."""

    solver: Solver
    address: str
    options: Mapping[str, Any]
    scratch: Path

    def in_python(self, questions: Sequence[Question], **how: Any) -> float:
        return timed(lambda: self.solver.solve_all(questions, **how))[0]

    def by_command(self, questions: Sequence[Question], **how: Any) -> float:
        file, options = question_file(questions, self.scratch), {**self.options, **how, "out": new_folder(self.scratch)}
        return json.loads(command("run", file, "--json", *flags(options)).stdout)["cost"]["seconds"]

    def by_server(self, questions: Sequence[Question], **how: Any) -> float:
        """A client for each question, since the other two ways have them all at once."""
        texts = [question.text for question in questions]
        return timed(lambda: asyncio.run(ask_all(self.address, texts, clients=len(texts), checkable=True, **how)))[0]

    def each_way(self, questions: Sequence[Question], **how: Any) -> list[float]:
        return [way(questions, **how) for way in (self.in_python, self.by_command, self.by_server)]


@contextmanager
def answering(options: Mapping[str, Any], scratch: Path) -> Iterator[Answering]:
    with (
        running(*MULLOVER, "serve", *flags({**options, "max_budget": 256})) as (address, _),
        Solver(**options) as solver,
    ):
        ways, warm_up = Answering(solver, address, options, scratch), [Question("", "What is 2 + 2?", None)]
        ways.in_python(warm_up, budget=2)
        ways.by_server(warm_up, budget=2)
        yield ways
