"""How attempts fare along chains of revisions."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from mullover.core.solution import Solution

Chains = list[list[bool]]  # whether each attempt of each of one question's chains is right


def graded_chains(candidates: Sequence[Solution], right: Mapping[str | None, bool]) -> Chains:
    """Empty unless the candidates are whole attempts, of which some revise others."""
    if not any(c.revision for c in candidates) or any(c.revision and len(c.lineage) != 1 for c in candidates):
        return []
    chains = dict[int, list[bool]]()
    chained = {c.lineage for c in candidates if c.revision is not None}  # `auto` may have drawn plain samples too
    for candidate in sorted((c for c in candidates if c.lineage in chained), key=lambda c: c.revision or 0):
        chains.setdefault(candidate.lineage[0], []).append(right[candidate.answer])
    return list(chains.values())


@dataclass
class Revisions:
    attempts: Counter[tuple[int, bool]] = field(default_factory=Counter)  # by place in the chain, and whether right
    changes: Counter[tuple[bool, bool]] = field(default_factory=Counter)  # by whether right, before and after

    @classmethod
    def of(cls, questions: Iterable[Chains]) -> "Revisions":
        revisions = cls()
        for chains in questions:
            revisions.add(chains)
        return revisions

    def add(self, chains: Chains) -> None:
        for chain in chains:
            self.attempts.update(enumerate(chain))
            self.changes.update(pairwise(chain))

    def summary(self) -> dict[str, Any] | None:
        if not self.changes:
            return None
        return {
            "pass_at_1": [_share(self.attempts, place) for place in range(max(self.attempts)[0] + 1)],
            "right_to_wrong": None if (kept := _share(self.changes, True)) is None else 1 - kept,
            "wrong_to_right": _share(self.changes, False),
        }


def _share(counts: Counter, given: int) -> float | None:
    total = counts[given, True] + counts[given, False]
    return counts[given, True] / total if total else None
