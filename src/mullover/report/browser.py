"""Each question's candidates and search tree, compact enough to go in the page."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mullover.study.findings import Findings
from mullover.study.records import Record, read_records


@dataclass
class Browsable:
    id: str
    text: str
    gold: str | None
    steps: dict[str, int] = field(default_factory=dict)  # each distinct one, numbered
    results: dict[str, dict[str, Any]] = field(default_factory=dict)

    def add(self, strategy: str, record: Record) -> None:
        paths: dict[tuple[int, ...], list[int]] = {}
        nodes = []
        for node in record["tree"]:  # parents come first
            lineage = tuple(node["lineage"])
            paths[lineage] = paths.get(lineage[:-1], []) + self._numbered(node["text"])
            nodes.append([paths[lineage], _rounded(node["score"])])
        candidates = [
            [self._numbered(one["text"]), _rounded(one["score"]), one["answer"], one.get("correct")]
            for one in record["candidates"]
        ]
        found = {"answer": record["answer"], "correct": record.get("correct"), "confidence": record["confidence"]}
        chosen = self._numbered(record.get("solution") or "")
        self.results[strategy] = found | {"chosen": chosen, "nodes": nodes, "candidates": candidates}

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"steps": list(self.steps)}

    def rows(self) -> Iterator[dict[str, Any]]:
        for strategy, result in self.results.items():
            found = {name: result[name] for name in ("answer", "correct", "confidence")}
            yield {"id": self.id, "question": self.text, "gold": self.gold, "strategy": strategy, **found}

    def _numbered(self, text: str) -> list[int]:
        return [self.steps.setdefault(line.strip(), len(self.steps)) for line in text.split("\n") if line.strip()]


def browsable(found: Findings) -> list[Browsable]:
    questions: dict[tuple[str, str], Browsable] = {}
    for strategy, path in found.solutions.items():
        for record in read_records(path):
            blank = Browsable(record["id"], record["question"], record.get("gold"))
            questions.setdefault((blank.id, blank.text), blank).add(strategy, record)
    return sorted(questions.values(), key=lambda question: (len(question.id), question.id))


def _rounded(score: float | None) -> float | None:
    return None if score is None else round(score, 3)
