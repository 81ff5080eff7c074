from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from mullover.core.cost import Cost
from mullover.core.solution import Solution
from mullover.strategies.exploitation import Exploitation
from mullover.strategies.selection import Outcome, Vote


@dataclass(frozen=True, slots=True)
class Result:
    answer: str | None  # None if no candidate gave one
    solution: str | None
    confidence: float
    strategy: str
    note: str  # from `auto`: what it went by, and why it stopped
    cost: Cost
    candidates: Sequence[Solution] = field(repr=False)
    votes: Sequence[Vote] = field(repr=False)
    tree: Sequence[Solution] = field(repr=False)  # a search's nodes, parents first; empty for other strategies

    @classmethod
    def of(cls, outcome: Outcome, strategy: str, cost: Cost, tree: Mapping[tuple[int, ...], Solution]) -> Self:
        winner = outcome.winner
        answer, solution = (winner.answer, winner.text) if winner else (None, None)
        nodes = [tree[lineage] for lineage in sorted(tree)]
        candidates = list(outcome.candidates)
        return cls(answer, solution, outcome.confidence, strategy, outcome.note, cost, candidates, outcome.votes, nodes)

    @property
    def exploitation(self) -> Exploitation:
        return Exploitation.among(self.candidates)

    def to_dict(self) -> dict[str, Any]:
        """The form that `--json` prints."""
        return {
            "answer": self.answer,
            "solution": self.solution,
            "confidence": self.confidence,
            "strategy": self.strategy,
            "note": self.note,
            "candidates": [
                {
                    "text": candidate.text,
                    "answer": candidate.answer,
                    "score": candidate.score,
                    "step_scores": list(candidate.step_scores),
                    "tokens": len(candidate.tokens),
                    "ending": candidate.ending,
                    **(
                        {}
                        if candidate.revision is None
                        else {"chain": candidate.lineage[0], "revision": candidate.revision}
                    ),
                }
                for candidate in self.candidates
            ],
            "cost": asdict(self.cost),
            "exploitation": asdict(self.exploitation),
            "tree": [
                {
                    "lineage": list(node.lineage),
                    "text": "".join(step.text for step in node.steps[len(node.lineage) - 1 :]),
                    "score": node.score,
                }
                for node in self.tree
            ],
        }
