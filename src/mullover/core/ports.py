"""The two things a strategy can ask for. Charging is apart from working, so that stored work is charged too."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from mullover.core.ledger import Ledger
from mullover.core.solution import Continuation, Solution


class Draw(NamedTuple):
    stream: int | None  # seeds the sample's own random numbers; None is greedy
    steps: int | None = None  # None runs to the end of the solution


class Proposer(Protocol):
    @property
    def identity(self) -> str:
        """Changes whenever the same draw could give another sample."""

    def at(self, **sampling: Any) -> "Proposer":
        """The same model with another temperature, top_p or max_tokens."""

    def check(self, question: str) -> None:
        """Raise `InputError` if the question cannot be put to this model."""

    async def propose(self, question: str, prefix: Solution, draw: Draw) -> Continuation: ...

    def charge(self, question: str, solution: Solution, ledger: Ledger) -> None: ...


@runtime_checkable
class Verifier(Protocol):
    identity: str | None  # changes whenever a score could; None if that cannot be known

    async def score(self, question: str, solution: Solution) -> Sequence[float]:
        """For each step, the chance from 0 to 1 that a solution which starts this way ends up right.

        A verifier that sets `scores_prompts` is also asked about the empty solution, and gives one chance for it.
        """

    def charge(self, question: str, solution: Solution, ledger: Ledger) -> None: ...


class Reviser(NamedTuple):
    """A second pair of ports, both trained on attempts that follow earlier ones."""

    proposer: Proposer
    verifier: Verifier | None
