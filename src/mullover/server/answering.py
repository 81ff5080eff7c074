"""What a request gets: a search, the best of several replies, one ordinary reply, or another server's."""

import json
import secrets
import time
from typing import Any

from mullover.answers.checkable import is_checkable
from mullover.backends.remote.proposer import RemoteProposer
from mullover.core.concurrency import together
from mullover.core.conversation import Conversation
from mullover.core.cost import Usage
from mullover.core.hashing import stream
from mullover.core.ledger import Ledger
from mullover.core.ports import Draw
from mullover.core.solution import Solution
from mullover.equipment import VerifierSource
from mullover.server.limits import Limits
from mullover.server.reply import Json, Reply, our_field
from mullover.server.request import EFFORTS, OURS, ApiError, ChatRequest
from mullover.solver import Solver, check_question
from mullover.strategies import Context, Outcome, Strategy, with_stops
from mullover.strategies.selection import Vote, score_of

ALIAS = "mullover"
VOTES_SHOWN = 16
ORDINARY = "one ordinary reply: the prompt seems to have no checkable answer"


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
        strategy = with_stops(request.strategy or self._strategy, request.confidence)
        if param := request.for_upstream:
            if not remote:
                what = "messages that are not text, or do not end with the user's," if param == "messages" else param
                raise ApiError(400, f"{what} can only be passed on, and this server has no --base-url", param)
            return await self._pass_on(request, reply, f"passed on as it came, because of its {param}")
        asked = [content for role, content in request.turns if role == "user"]
        check_question(asked[-1])
        if is_checkable(self._solver.task, asked) if request.checkable is None else request.checkable:
            return await self._search(request, reply, budget, strategy)
        if self._judge and budget > 1 and request.temperature != 0:
            return await self._best_reply(request, reply, budget)
        return await (self._pass_on(request, reply, ORDINARY) if remote else self._one_reply(request, reply))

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
        if request.temperature == 0:  # every sample would be the same; what is wanted is a repeatable best answer
            del sampling["temperature"]
            notes.append("temperature 0 is met by a fixed seed")
        solver, question = self._solver_for(**sampling), Conversation(request.turns)
        solver.strategy(strategy, budget)
        solver.checked([question])
        reply.begin()
        watch = reply.show if request.progress else lambda solution: None
        result = await solver.asolve(question, budget=budget, strategy=strategy, watch=watch)
        shown = result.votes[0].solutions[0] if result.votes else max(result.candidates, key=score_of)
        reply.write(solver.task.opening + shown.text.strip())
        votes = [{"answer": v.answer, "solutions": len(v.solutions), "weight": v.weight} for v in result.votes]
        found = {"answer": result.answer, "confidence": result.confidence, "votes": votes[:VOTES_SHOWN]}
        note = "; ".join(filter(None, [result.note, *notes]))
        return reply.end(result.cost, cut_off=shown.ending == "cut off", strategy=result.strategy, note=note, **found)

    async def _best_reply(self, request: ChatRequest, reply: Reply, budget: int) -> Json:
        solver = self._solver_for(**{"seed": secrets.randbits(62)} | request.sampling)
        solver.verifier = self._judge or None
        result = await solver.asolve(Conversation(request.turns, bare=True), budget=budget, strategy=_top_score)
        best = result.votes[0].solutions[0]
        reply.write(solver.task.opening + best.text)
        how = {"strategy": "best-of-n:select=top", "note": "the reply with the top score", "confidence": best.score}
        return reply.end(result.cost, cut_off=best.ending == "cut off", **how)

    async def _one_reply(self, request: ChatRequest, reply: Reply) -> Json:
        from tokenizers.decoders import DecodeStream

        solver = self._solver_for(**{"seed": secrets.randbits(62)} | request.sampling)
        backend: Any = solver.backend
        chat, started, ledger = Conversation(request.turns, bare=True), time.perf_counter(), Ledger()
        solver.checked([chat])
        decoder = DecodeStream(skip_special_tokens=False)

        def enough(token: int) -> bool:
            reply.write(decoder.step(backend.tokenizer.backend_tokenizer, token) or "")
            return reply.stopped

        reply.write(solver.task.opening)
        draw = Draw(stream(solver.settings.seed, "reply", chat))
        written = Solution().continued(await solver.arun(backend.propose(chat, Solution(), draw, enough)), 0)
        ledger.charge_sample()
        backend.charge(chat, written, ledger)
        return reply.end(
            ledger.total(time.perf_counter() - started), cut_off=written.ending == "cut off", note=ORDINARY
        )

    async def _pass_on(self, request: ChatRequest, reply: Reply, note: str) -> Json:
        backend: Any = self._solver.backend
        body: Json = request.model_dump(exclude_unset=True, exclude=OURS) | {"model": self.model}
        started, usage, last = time.perf_counter(), Usage(0, 0), list[Json]()

        def count(found: Json) -> Json:
            nonlocal usage
            if counts := found.get("usage"):
                usage = Usage(counts.get("prompt_tokens") or 0, counts.get("completion_tokens") or 0)
            return found

        def relay(data: str) -> None:
            chunk = count(json.loads(data))
            if "error" in chunk:
                raise ValueError(chunk["error"])
            ends = any(choice.get("finish_reason") for choice in chunk["choices"])
            if chunk["choices"] or request.wants_usage:
                (last.append if last or ends else reply.send)(chunk)  # the ending waits for the cost

        if request.stream:
            body["stream_options"] = {**(body.get("stream_options") or {}), "include_usage": True}
            await self._solver.arun(backend.client.stream("chat/completions", body, relay))
            if not last:
                raise ApiError(502, "the model's server broke off its reply")
        else:
            last.append(await self._solver.arun(backend.client.post("chat/completions", body, _with_choices)))
            count(last[0])
        (ledger := Ledger()).charge_sample()
        backend.charge("", Solution(lineage=(0,), usage=usage), ledger)
        reply.cost = ledger.total(time.perf_counter() - started)
        last[0]["mullover"] = our_field(reply.cost, note=note)
        for chunk in last if request.stream else ():
            reply.send(chunk)
        return last[0]


async def _top_score(context: Context, budget: int) -> Outcome:
    replies = await together(map(context.scored_sample, range(budget)))
    best = max(replies, key=lambda reply: (reply.ending == "finished", score_of(reply)))
    return Outcome(replies, [Vote([best], score_of(best))])


def _with_choices(reply: Json) -> Json:
    if not reply["choices"]:
        raise ValueError("it has no choices")
    return reply
