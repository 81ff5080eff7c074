"""One question's graded result, as a line of `answers.jsonl`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mullover.answers.tasks import Task
from mullover.core.errors import InputError
from mullover.core.hashing import digest
from mullover.core.question import Question
from mullover.result import Result
from mullover.study.revisions import graded_chains

ANSWERS = "answers.jsonl"
FIELDS = {"id", "question", "answer", "confidence", "strategy", "candidates", "cost", "exploitation", "tree"}
Record = dict[str, Any]


def record_of(question: Question, result: Result, task: Task) -> Record:
    found, graded = result.to_dict(), dict[str, Any]()
    if question.gold is not None:
        right = task.grades(question.gold, result.candidates)
        graded = {"gold": question.gold, "correct": task.is_right(question.gold, result.answer)}
        graded |= {"chains": chains} if (chains := graded_chains(result.candidates, right)) else {}
        for candidate in found["candidates"]:
            candidate["correct"] = right[candidate["answer"]]
    return {"id": question.id, "question": question.text, **graded, **found}


def read_records(path: Path) -> Iterator[Record]:
    return (record for record, _ in records_and_ends(path))


def records_and_ends(path: Path) -> Iterator[tuple[Record, int]]:
    """Each with the file's length so far. A last line that a kill cut short is left out."""
    try:
        with path.open("rb") as file:
            for number, line in enumerate((line for line in file if line.endswith(b"\n")), 1):
                yield _parsed(line, f"{path}, line {number}"), file.tell()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _parsed(line: bytes, where: str) -> Record:
    with suppress(ValueError):
        if isinstance(record := json.loads(line), dict) and record.keys() >= FIELDS:
            return record
    raise InputError(f"{where}: not an answer that mullover wrote")


def fingerprint(question: str) -> str:
    """Matches a question between folders, without its text."""
    return digest(question.strip())[:12]
