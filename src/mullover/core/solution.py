from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple

from mullover.core.cost import Usage

Ending = Literal["open", "finished", "cut off"]
WINDOW = 4  # the most earlier attempts that a reviser is trained on, and so the most that it is shown


class Step(NamedTuple):
    """A line or a paragraph, with the separator that closed it."""

    text: str
    tokens: tuple[int, ...] = ()  # all 0 from a server, which tells only how many there are


class Turn(NamedTuple):
    """Something that the model wrote earlier, and what it was told then. A reviser is told nothing."""

    steps: tuple[Step, ...]
    reply: str = ""


@dataclass(frozen=True, slots=True)
class Solution:
    """A path in a question's tree. `Solution()` is the root."""

    steps: tuple[Step, ...] = ()
    ending: Ending = "open"
    lineage: tuple[int, ...] = ()  # the child index of each draw that led here
    answer: str | None = None
    step_scores: tuple[float, ...] = ()
    score: float | None = None
    earlier: tuple[Turn, ...] = ()  # what stands between the question and its first step
    revision: int | None = None  # how many rounds of revising came before; None for a plain sample
    usage: Usage | None = None  # of its last draw, if a server made it

    @property
    def text(self) -> str:
        return "".join(step.text for step in self.steps)

    @property
    def tokens(self) -> tuple[int, ...]:
        return tuple(chain.from_iterable(step.tokens for step in self.steps))

    @property
    def ended(self) -> bool:
        return self.ending != "open"

    @property
    def content(self) -> tuple[object, ...]:
        """All of it that a model reads, as a key."""
        return (self.steps, self.ending, self.earlier) if self.earlier else (self.steps, self.ending)

    def prefix(self, steps: int) -> "Solution":
        """The first `steps` steps, open for another continuation, under a lineage that no draw can have."""
        return Solution(
            self.steps[:steps], lineage=(*self.lineage, -steps), earlier=self.earlier, revision=self.revision
        )

    def continued(self, continuation: "Continuation", child: int) -> "Solution":
        steps = self.steps + continuation.steps
        if len(steps) > 1 and not steps[-1].text.strip():  # a trailing separator is no step of its own
            *earlier, last, blank = steps
            steps = (*earlier, Step(last.text + blank.text, last.tokens + blank.tokens))
        ending, lineage, usage = continuation.ending, (*self.lineage, child), continuation.usage
        return Solution(steps, ending, lineage, earlier=self.earlier, revision=self.revision, usage=usage)


class Continuation(NamedTuple):
    steps: tuple[Step, ...]
    ending: Ending
    usage: Usage | None = None
