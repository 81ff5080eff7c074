"""A separate model that scores text, on a KV tree of its own: a longer solution costs only its new tokens."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import accumulate, chain
from typing import Any, NamedTuple

from torch import Tensor
from transformers import AutoModel

from mullover.backends.base import Backend
from mullover.backends.embedded.checkpoint import load_network
from mullover.backends.embedded.engine import Engine
from mullover.backends.embedded.model import Model
from mullover.backends.embedded.text import encode_text
from mullover.core.errors import InputError
from mullover.core.ledger import Ledger
from mullover.core.solution import Solution


class Reading(NamedTuple):
    tokens: list[int]
    marks: list[int]  # the positions whose final states are scored, in order

    def within(self, context: int) -> tuple["Reading", int]:
        """The steps that fit, and how many do not."""
        marks = [mark for mark in self.marks if mark < context]
        return Reading(self.tokens[: marks[-1] + 1] if marks else [], marks), len(self.marks) - len(marks)


Layout = Callable[[str, Solution], Reading]


def reading_engine(name: str, proposer: Backend, kind: Any = AutoModel) -> Engine:
    settings = proposer.settings
    network = load_network(name, settings.device, settings.precision, kind)
    return proposer.scheduler.add(Model(network), settings.cache_bytes)


class RewardModel:
    """`head` maps final states [marks, width] to chances [marks], at `head_flops` each."""

    def __init__(
        self, engine: Engine, layout: Layout, head: Callable[[Tensor], Tensor], head_flops: int, identity: str
    ) -> None:
        self.identity: str | None = identity
        self.engine, self._layout, self._head = engine, layout, head
        self._tariff = replace(engine.model.tariff, per_output=head_flops)

    async def score(self, question: str, solution: Solution) -> Sequence[float]:
        reading, unread = self._layout(question, solution).within(self.engine.model.context)
        scores = self._head((await self.engine.read(*reading))[:, 0]).tolist() if reading.marks else []
        return scores + [0.0] * unread  # it cannot vouch for steps past its context

    def charge(self, question: str, solution: Solution, ledger: Ledger) -> None:
        (tokens, marks), _ = self._layout(question, solution).within(self.engine.model.context)
        ledger.charge_tokens("verifier", self._tariff, tokens, outputs=marks)


class OwnLayout:
    """The PRMs and ORMs that we train: the question, then each step encoded apart, then end of text if it came.

    A reviser's verifier also reads the earlier attempts, each closed by end of text, after the question.
    """

    def __init__(self, tokenizer: Any, *, outcome_only: bool, sees_earlier: bool = False) -> None:
        self._outcome_only, self._sees_earlier = outcome_only, sees_earlier
        self._encode = lru_cache(1 << 14)(partial(encode_text, tokenizer))
        self._start = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
        self._end = [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]

    def __call__(self, question: str, solution: Solution) -> Reading:
        if self._outcome_only and not solution.ended:
            raise InputError("an ORM scores only finished solutions; use best-of-n, or search with a PRM or value head")
        opening = self._start + self._encode(question + "\n")
        for turn in solution.earlier if self._sees_earlier else ():
            opening += [*chain.from_iterable(self._encode(step.text) for step in turn.steps), *self._end]
        parts = [opening, *(self._encode(step.text) for step in solution.steps)]
        if solution.ending == "finished":
            parts[-1] = parts[-1] + self._end
        marks = [end - 1 for end in accumulate(map(len, parts))][1:]
        return Reading(list(chain.from_iterable(parts)), marks[-1:] if self._outcome_only else marks)
