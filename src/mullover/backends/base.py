import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

from mullover.answers.tasks import Task
from mullover.core.hashing import digest
from mullover.core.ledger import Ledger
from mullover.core.ports import Draw
from mullover.core.solution import Continuation, Solution
from mullover.settings import Settings

if TYPE_CHECKING:
    from mullover.backends.embedded.scheduler import Scheduler

SERVED = "served"  # opens the fingerprint of a model that is known only by its name
Ability = Literal["steps", "chat"]  # to stop at a step and go on from it; to be shown earlier turns


class Backend(ABC):
    """A proposer, with what a solver and a verifier need to know of its model."""

    settings: Settings
    task: Task
    fingerprint: str  # names the model
    precision: str
    template: str  # the prompt, with a placeholder for the question
    free_rows: int  # so many samples at once cost no more than one
    parameters: float | None  # that a token meets; None where a server does not tell
    revises = False

    @property
    @abstractmethod
    def rows_in_flight(self) -> int:
        """Enough samples to keep the model busy."""

    @property
    @abstractmethod
    def work_done(self) -> int:
        """Grows when the model really runs, as against a store's answering."""

    @abstractmethod
    def lacks(self, ability: Ability) -> str | None:
        """Why it cannot do this, or None if it can."""

    @abstractmethod
    def check(self, question: str) -> None: ...

    @abstractmethod
    async def propose(self, question: str, prefix: Solution, draw: Draw) -> Continuation: ...

    @abstractmethod
    def charge(self, question: str, solution: Solution, ledger: Ledger) -> None: ...

    @property
    def identity(self) -> str:
        settings = self.settings
        sampling = (settings.temperature, settings.top_p), settings.max_tokens
        return digest(self.fingerprint, self.precision, self.template, self.task.step_separator, *sampling)

    @cached_property
    def scheduler(self) -> "Scheduler":
        """Of the models that run in this process."""
        from mullover.backends.embedded.scheduler import Scheduler  # loads torch

        return Scheduler()

    def at(self, **sampling: Any) -> Self:
        return self._but(settings=Settings.of(self.settings.model_dump() | sampling))

    async def prepare(self) -> None:
        """Called once, before the first sample."""
        return None

    async def aclose(self) -> None:
        return None

    def _but(self, **changes: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(changes)
        return other
