"""What a request gets: a search, the best of several replies, one ordinary reply, or another server's."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mullover.answers.checkable import is_checkable
from mullover.answers.prompt import PLAIN_STOP
from mullover.backends.remote.proposer import RemoteProposer
from mullover.core.concurrency import together
from mullover.core.conversation import Conversation
from mullover.core.errors import InputError, TooLong
from mullover.core.hashing import stream
from mullover.core.ledger import Ledger
from mullover.core.ports import Draw
from mullover.core.question import check_question
from mullover.core.solution import Solution
from mullover.equipment import VerifierSource
from mullover.result import Result
from mullover.server.limits import Limits
from mullover.server.relay import pass_on
from mullover.server.reply import Json, Reply
from mullover.server.request import EFFORTS, ApiError, ChatRequest
from mullover.solver import Solver
from mullover.strategies import Auto, Context, Outcome, Strategy, parse_strategy, with_stops
from mullover.strategies.selection import Vote, score_of

ALIAS = "mullover"
VOTES_SHOWN = 16
COLD = 0.1  # below this temperature, samples are too alike to vote


class Answerer:
    def __init__(
        self, solver: Solver, limits: Limits, strategy: str | Strategy, reply_verifier: VerifierSource | None
    ) -> None:
        solver.strategy(strategy, limits.budget)
        self._solver, self._limits, self._strategy = solver, limits, strategy
        self._judge = reply_verifier and solver.between_passes(lambda: solver.wiring.verifier(reply_verifier))
        self.model = solver.settings.model

    async def answer(self, request: ChatRequest, reply: Reply) -> Json:
        if request.model not in (None, self.model, ALIAS):
            raise ApiError(404, f"this server has only {self.model}, also called {ALIAS}", "model", "model_not_found")
        budget, remote = self._budget(request), isinstance(self._solver.backend, RemoteProposer)
        with _blaming("strategy"):
            strategy = parse_strategy(request.strategy or self._strategy)
        if request.confidence and not isinstance(strategy, Auto):
            raise ApiError(400, f"confidence says when auto stops, and the strategy is {strategy}", "confidence")
        strategy = with_stops(strategy, request.confidence)
        if param := request.for_upstream:
            if not remote:
                what = "messages that are not text, or do not end with the user's," if param == "messages" else param
                raise ApiError(400, f"{what} can only be passed on, and this server has no --base-url", param)
            if request.checkable:
                raise ApiError(400, f"a request with such {param} is passed on, and cannot be searched", "checkable")
            return await pass_on(self._solver, request, reply, f"passed on, because of its {param}")
        asked = [content for role, content in request.turns if role == "user"]
        check_question(asked[-1])
        if is_checkable(self._solver.task, asked) if request.checkable is None else request.checkable:
            return await self._search(request, reply, budget, strategy)
        if self._judge and budget > 1 and not _is_cold(request):
            return await self._best_reply(request, reply, budget)
        why = "the prompt seems to have no checkable answer" if request.checkable is None else "checkable is false"
        note = f"one ordinary reply: {why}"
        return await (pass_on(self._solver, request, reply, note) if remote else self._one_reply(request, reply, note))

    def _budget(self, request: ChatRequest) -> int:
        most = self._limits.max_budget
        if request.budget and request.budget > most:
            raise ApiError(400, f"the budget may be at most {most} on this server", "budget")
        return request.budget or min(EFFORTS.get(request.reasoning_effort or "", self._limits.budget), most)

    def _solver_for(self, **sampling: Any) -> Solver:
        solver = self._solver.at(**sampling)
        solver.free_rows = 1  # other clients fill the batch
        return solver

    async def _search(self, request: ChatRequest, reply: Reply, budget: int, strategy: Strategy) -> Json:
        sampling, notes = request.sampling, []
        if _is_cold(request):  # what is wanted is a repeatable best answer
            del sampling["temperature"]
            notes.append("a temperature near 0 is met by a fixed seed")
        solver, question = self._solver_for(**sampling), Conversation(request.turns)
        result = await _solve(solver, question, strategy, budget, request, reply)
        shown = result.votes[0].solutions[0] if result.votes else max(result.candidates, key=score_of)
        reply.write(shown.text.strip())
        votes = [{"answer": v.answer, "solutions": len(v.solutions), "weight": v.weight} for v in result.votes]
        found = {"answer": result.answer, "confidence": result.confidence, "votes": votes[:VOTES_SHOWN]}
        note = "; ".join(filter(None, [result.note, *notes]))
        return reply.end(result.cost, cut_off=shown.ending == "cut off", strategy=result.strategy, note=note, **found)

    async def _best_reply(self, request: ChatRequest, reply: Reply, budget: int) -> Json:
        solver = self._solver_for(**{"seed": secrets.randbits(62)} | request.sampling)
        solver.verifier = self._judge or None
        result = await _solve(solver, Conversation(request.turns, bare=True), _top_score, budget, request, reply)
        best = result.votes[0].solutions[0]
        reply.write(best.text)
        how = {"strategy": "best-of-n:select=top", "note": "the reply with the top score", "confidence": best.score}
        return reply.end(result.cost, cut_off=best.ending == "cut off", **how)

    async def _one_reply(self, request: ChatRequest, reply: Reply, note: str) -> Json:
        solver = self._solver_for(**{"seed": secrets.randbits(62)} | request.sampling)
        backend: Any = solver.backend
        chat, started, ledger = Conversation(request.turns, bare=True), time.perf_counter(), Ledger()
        await _check(solver, chat, request)
        reply.stops = reply.stops + [PLAIN_STOP] * (not backend.prompter.chat)

        def enough(text: str) -> bool:
            reply.write(text)
            return reply.stopped

        draw = Draw(stream(solver.settings.seed, "reply", chat))
        written = Solution().continued(await solver.arun(backend.propose(chat, Solution(), draw, enough)), 0)
        ledger.charge_sample()
        backend.charge(chat, written, ledger)
        return reply.end(ledger.total(time.perf_counter() - started), cut_off=written.ending == "cut off", note=note)


async def _solve(
    solver: Solver, chat: Conversation, strategy: Strategy, budget: int, request: ChatRequest, reply: Reply
) -> Result:
    with _blaming("strategy"):
        solver.strategy(strategy, budget)
    await _check(solver, chat, request)
    reply.begin()
    watch = reply.show if request.progress else lambda solution: None
    return await solver.asolve(chat, budget=budget, strategy=strategy, watch=watch)


async def _check(solver: Solver, chat: Conversation, request: ChatRequest) -> None:
    request.refuse_others()
    with _blaming("messages"):
        await asyncio.to_thread(solver.proposer.check, chat)


@contextmanager
def _blaming(param: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise ApiError(
            400, str(error), param, "context_length_exceeded" if isinstance(error, TooLong) else None
        ) from None


def _is_cold(request: ChatRequest) -> bool:
    return request.temperature is not None and request.temperature < COLD


async def _top_score(context: Context, budget: int) -> Outcome:
    replies = await together(map(context.scored_sample, range(budget)))
    best = max(replies, key=lambda reply: (reply.ending == "finished", score_of(reply)))
    return Outcome(replies, [Vote([best], score_of(best))])
