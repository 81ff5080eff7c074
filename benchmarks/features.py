"""Every feature on the laboratory model, at one size and at ten times that size.

That model's arithmetic is so light that these times are mostly mullover's own. Each measurement has new problems, so
none finds another's work in a cache.
"""

import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.interfaces import answering, command, flags, new_folder, question_file
from benchmarks.workload import timed
from laboratory.pretrain import FULL
from laboratory.problems import LEVELS, draw_problem, make_split
from laboratory.solutions import write_solution
from mullover import Question, Solver, load_questions, load_task
from mullover.files.pools import load_pool
from mullover.report import write_report
from mullover.storage.folder import SAMPLES
from mullover.strategies import BUILT_IN
from mullover.study.replay import replay
from mullover.study.run import run
from mullover.study.sweep import sweep
from mullover.training.distill import distill
from mullover.training.fitting import fit
from mullover.training.reviser import train_reviser
from mullover.training.verifier import train_verifier
from studies.laboratory import MAX_TOKENS, pretrained, questions_of

QUICK = {"epochs": 1, "learning_rate": 1e-3, "batch": 32}
REVISER = QUICK | {"samples": 8, "keep": 2, "chain": 2, "lora": 0}
ANSWERED = 24  # questions for each strategy
Table = Iterator[list[str]]


def new_questions(count: int, purpose: str) -> list[Question]:
    rng = random.Random(f"{purpose} {count}")
    problems = [draw_problem(rng, 1 + number % len(LEVELS), "calibration") for number in range(count)]
    return [Question(str(number), problem.question, str(problem.gold)) for number, problem in enumerate(problems)]


def laboratory(folder: Path) -> dict[str, Any]:
    """A solver's options. The model, its policy and its reviser are made once, and kept in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    options = {"model": pretrained(folder / "model", FULL), "max_tokens": MAX_TOKENS}
    with Solver(**options, store=folder / SAMPLES) as solver:
        fit(solver, training := questions_of(make_split("train", 500)), folder / "policy")
        train_reviser(solver, training, folder / "reviser", **REVISER)
    return options | {"policy": folder / "policy", "reviser": folder / "reviser"}


def growth(small: float, large: float) -> list[str]:
    return [f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}x"]


def strategies(options: dict[str, Any], scratch: Path) -> Table:
    yield ["at budget 16", f"{ANSWERED} questions", f"{10 * ANSWERED}", "growth", "the command", "the server"]
    with answering(options, scratch) as ways:
        for name in [name for name, kind in BUILT_IN.items() if not kind.needs_chat]:  # this model holds no chat
            small = ways.in_python(new_questions(ANSWERED, name), budget=16, strategy=name)
            large, *others = ways.each_way(new_questions(10 * ANSWERED, name), budget=16, strategy=name)
            yield [f"`{name}`", *growth(small, large), *(f"{seconds:.2f} s" for seconds in others)]


class Job(NamedTuple):
    words: str
    size: int
    function: Callable[..., object]
    options: dict[str, Any]
    uses_policy: bool = False


JOBS = {
    "`run`, greedy": Job("run", 500, run, {"budget": 1, "strategy": "greedy"}),
    "labelling, and a value head": Job("train verifier", 60, train_verifier, {"samples": 8}),
    "rollouts, and a PRM": Job(
        "train verifier", 30, train_verifier, {"kind": "prm", "samples": 4, "rollouts": 4} | QUICK
    ),
    "an ORM": Job("train verifier", 30, train_verifier, {"kind": "orm", "samples": 8} | QUICK),
    "a reviser": Job("train reviser", 60, train_reviser, REVISER),
    "distilling": Job("train distill", 60, distill, {"budget": 4} | QUICK, uses_policy=True),
    "`fit`": Job("fit", 60, fit, {"budget": 8}),
    "`sweep`": Job(
        "sweep",
        20,
        lambda *given, strategy, budget, **how: sweep(*given, strategies=[strategy], budgets=[budget], **how),
        {"strategy": "best-of-n", "budget": 16, "difficulty_samples": 16},
        uses_policy=True,
    ),
}


def jobs(options: dict[str, Any], scratch: Path) -> Table:
    """The command does the larger size, and its clock takes in starting and loading."""
    yield ["", "questions", "Python", "ten times as many", "growth", "the command", "its peak memory"]

    def row(name: str, size: int, calls: list[Callable[[], object]], *words: Any) -> list[str]:
        seconds, done = [timed(call)[0] for call in calls], words and command(*words)
        return [
            name,
            f"{size:,}",
            *growth(*seconds),
            *((f"{done[0]:.1f} s", f"{done[1]:.0f} MB") if done else ("", "")),
        ]

    def call(job: Job, solving: dict[str, Any], questions: list[Question], out: Path) -> None:
        with Solver(**solving, store=out / SAMPLES) as solver:
            job.function(solver, questions, out, **job.options)

    folders = {}
    for name, job in JOBS.items():
        solving = {key: options[key] for key in ["model", "max_tokens", *["policy"] * job.uses_policy]}
        sets = [new_questions(size, name) for size in (job.size, 10 * job.size)]
        folders[job.words] = outs = [new_folder(scratch) for _ in sets]
        calls = [partial(call, job, solving, *pair) for pair in zip(sets, outs, strict=True)]
        words = [*job.words.split(), question_file(sets[1], scratch), *flags(solving | job.options), "--out"]
        yield row(name, job.size, calls, *words, new_folder(scratch))
        if job.function is run:
            yield row("resuming it", job.size, calls, *words, outs[1])

    reports = [partial(write_report, folder) for folder in folders["sweep"]]
    yield row("`report`", JOBS["`sweep`"].size, reports, "report", folders["sweep"][1])

    with Solver(options["model"], max_tokens=MAX_TOKENS) as solver:
        for size, out in zip((30, 300), pools := [new_folder(scratch), new_folder(scratch)], strict=True):
            run(solver, new_questions(size, "replay"), out, budget=16, strategy="majority")
    task = load_task("math")
    replays = [lambda pool=pool: replay(load_pool(pool), task.same, budget=16) for pool in pools]
    yield row("`replay`", 30, replays, "replay", pools[1])

    rng, sizes = random.Random(0), (5_000, 50_000)
    problems = [draw_problem(rng, 1 + number % len(LEVELS), "train") for number in range(sum(sizes))]
    parts = problems[: sizes[0]], problems[sizes[0] :]
    files = [question_file(questions_of(part), scratch) for part in parts]
    yield row("loading a file", sizes[0], [partial(load_questions, file) for file in files])
    written = [[(str(problem.gold), write_solution(problem, rng)) for problem in part] for part in parts]
    gradings = [lambda part=part: [task.is_right(gold, task.extract(text)) for gold, text in part] for part in written]
    yield row("grading", sizes[0], gradings)
