"""One reply in OpenAI's shapes: whole, or as chunks."""

import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from mullover.core.cost import Cost
from mullover.core.solution import Solution
from mullover.server.request import ChatRequest

Json = dict[str, Any]


class Reply:
    """`send` takes chunks, from any thread. Only a request that streams gets any."""

    def __init__(self, request: ChatRequest, model: str, send: Callable[[Json], None]) -> None:
        self._request, self.send = request, send
        self._head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}
        self._text, self._sent, self._begun = "", 0, False
        self.stops, self.stopped = request.stops, False
        self.cost = Cost()

    def begin(self) -> None:
        if not self._begun:
            self._begun = True
            self._chunk({"role": "assistant", "content": ""})

    def write(self, text: str) -> None:
        """Up to the request's first stop string. What may be the start of one is held back."""
        if self.stopped:
            return
        self._text, stops = self._text + text, self.stops
        if found := [place for stop in stops if (place := self._text.find(stop, self._sent)) >= 0]:
            self._text, self.stopped = self._text[: min(found)], True
        self._flush(len(self._text) - max(map(len, stops), default=1) + 1)

    def show(self, solution: Solution) -> None:
        node: Json = {"lineage": solution.lineage, "revision": solution.revision, "ending": solution.ending}
        node |= {"steps": [step.text for step in solution.steps], "answer": solution.answer, "score": solution.score}
        self._chunk({}, mullover={"node": node})

    def end(self, cost: Cost, *, cut_off: bool, **found: Any) -> Json:
        self._flush(len(self._text))
        self.cost, reason = cost, "length" if cut_off and not self.stopped else "stop"
        total, ours = cost.proposer_tokens + cost.verifier_tokens, our_field(cost, **found)
        written = cost.generated_tokens
        usage = {"prompt_tokens": total - written, "completion_tokens": written, "total_tokens": total}
        self.begin()
        self._chunk({}, reason, mullover=ours)
        if self._request.stream and self._request.wants_usage:
            self.send({**self._head, "object": "chat.completion.chunk", "choices": [], "usage": usage})
        message = {"role": "assistant", "content": self._text, "refusal": None}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": reason}
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": usage, "mullover": ours}

    def _flush(self, upto: int) -> None:
        if upto > self._sent:
            self.begin()
            self._chunk({"content": self._text[self._sent : upto]})
            self._sent = upto

    def _chunk(self, delta: Json, reason: str | None = None, **more: Any) -> None:
        if self._request.stream:
            choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
            self.send({**self._head, "object": "chat.completion.chunk", "choices": [choice], **more})


def our_field(
    cost: Cost,
    *,
    note: str,
    strategy: str | None = None,
    answer: str | None = None,
    confidence: float | None = None,
    votes: Sequence[Json] = (),
) -> Json:
    found = {"answer": answer, "confidence": confidence, "votes": list(votes)}
    return found | {"strategy": strategy, "note": note, "cost": asdict(cost)}
