"""A server of our own that speaks as vLLM, SGLang, OpenAI or a plain host would, and fails when it is told to.

A token is a character. What it is sent and what it sends are checked against the published schemas.
"""

import asyncio
import json
from collections import Counter
from contextlib import contextmanager
from random import Random

from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from mullover.core.ports import Draw
from mullover.core.solution import Solution, Step
from tests.loopback import serving
from tests.remote.schemas import conform

FAULTS = ("429", "500", "stall", "cut", "too few", "no usage", "abort", "not JSON")
TURN = "\x1e"  # between the question and the answer, in a rendered prompt


def writer_of(solver):
    """The rest of an answer, by a real model."""

    async def write(question, written, seed, temperature):
        tokens = tuple(solver.backend.tokenizer.encode(written, add_special_tokens=False))
        prefix = Solution((Step(written, tokens),) if written else ())
        draw = Draw(seed if temperature else None)
        found = await solver.arun(solver.backend.propose(question.rpartition("\n\n")[2], prefix, draw))
        return "".join(step.text for step in found.steps)

    return write


def reciting(text):
    async def write(question, written, seed, temperature):
        return text.removeprefix(written)

    return write


@contextmanager
def stand_in(write, kind="vllm", **options):
    server = StandIn(write, kind, **options)
    with serving(server.app) as address:
        server.url = f"{address}/v1"
        yield server
    assert not server.breaches


class StandIn:
    def __init__(self, write, kind, *, faults=(), rate=0.3, models=("toy",), opening="", key=None, score=None):
        self.write, self.kind, self.models, self.opening, self.key, self.score = (
            write,
            kind,
            models,
            opening,
            key,
            score,
        )
        self.faults, self.rate, self.largest_n, self.retry_after = faults, rate, 128, "0"
        self.bodies, self.headers, self.breaches, self.injected = [], [], [], Counter()
        self.read = self.written = self.in_hand = self.most_in_hand = 0
        self._tries, self.fixed_temperature = Counter(), False
        pages = {"/v1/chat/completions": self.chat, "/v1/completions": self.completion, "/tokenize": self.tokenize}
        pages |= {"/detokenize": self.detokenize, "/pooling": self.pooling, "/v1/score": self.scoring}
        routes = [Route(path, self.guarded(page), methods=["POST"]) for path, page in pages.items()]
        self.app = Starlette(routes=[Route("/v1/models", self.cards), Route("/openapi.json", self.pages), *routes])

    def conform(self, name, value):
        return conform(self.kind, name, value) if self.kind in ("vllm", "sglang") else value

    async def cards(self, request):
        self.headers.append(request.headers)
        return JSONResponse(
            {"data": [self.conform("ModelCard", {"id": m, "owned_by": self.kind}) for m in self.models]}
        )

    async def pages(self, request):
        return JSONResponse({"paths": {"/load_model": {}} if self.kind == "transformers" else {}})

    def guarded(self, page):
        async def handle(request):
            self.headers.append(request.headers)
            if self.key and (sent := request.headers.get("authorization")) != f"Bearer {self.key}":
                return JSONResponse({"error": {"message": f"wrong key: {sent}"}}, 401)
            body = await request.json()
            if page not in (self.tokenize, self.detokenize):
                self.bodies.append(body)
            if body["model"] not in self.models:
                return JSONResponse({"error": {"message": f"no model {body['model']}"}}, 404)
            if self.fixed_temperature and "temperature" in body:
                return JSONResponse({"error": {"message": "'temperature' does not support that value"}}, 400)
            if body.get("n", 1) > self.largest_n:
                return JSONResponse({"error": {"message": "n is too large"}}, 400)
            self.in_hand += 1
            self.most_in_hand = max(self.most_in_hand, self.in_hand)
            work, leaving = asyncio.ensure_future(self.respond(page, body)), asyncio.ensure_future(request.receive())
            try:
                await asyncio.wait([work, leaving], return_when="FIRST_COMPLETED")
                return work.result() if work.done() else Response()
            except AssertionError as breach:
                self.breaches.append(breach)
                return JSONResponse({"error": str(breach)}, 400)
            finally:
                self.in_hand -= 1
                work.cancel()
                leaving.cancel()

        return handle

    def pick_fault(self, body):
        """By the request and not by the clock, and at most three times for each unless it always fails."""
        self._tries[key := json.dumps(body)] += 1
        random = Random(f"{key} {self._tries[key]}")
        if self.faults and random.random() < self.rate and (self._tries[key] <= 3 or self.rate == 1):
            self.injected[fault := random.choice(self.faults)] += 1
            return fault

    async def respond(self, page, body):
        fault = None if self.rate == 1 and page in (self.tokenize, self.detokenize) else self.pick_fault(body)
        if fault in ("429", "500"):
            return JSONResponse({"error": {"message": "later"}}, int(fault), {"Retry-After": self.retry_after})
        if fault == "stall":
            await asyncio.Event().wait()
        if fault == "garbled":  # in llama.cpp's words
            return JSONResponse({"error": {"message": "Failed to parse input at pos 7"}}, 500)
        if isinstance(reply := await page(body), Response):
            return reply
        if fault == "too few" and "choices" in reply:
            del reply["choices"][len(reply["choices"]) // 2 :]
        elif fault == "abort" and "choices" in reply:
            reply["choices"][0]["finish_reason"] = "abort"
        elif fault == "no usage":
            reply.pop("usage", None)
        text = json.dumps(reply)
        if fault == "cut":
            return StreamingResponse(iter([text[: len(text) // 2]]), headers={"Content-Length": str(len(text))})
        return Response("<html>" if fault == "not JSON" else text, media_type="application/json")

    async def choices(self, body, question, written, prompt):
        """Each is its text, its finish reason and the stop string that it met."""
        found, (stop,) = [], body.get("stop") or [None]
        room = body.get("max_tokens") or body.get("max_completion_tokens") or 1000
        for index in range(body.get("n", 1)):
            text = await self.write(question, written, body.get("seed", 0) + index, body.get("temperature", 1))
            kept, met, _ = text[:room].partition(stop) if stop else (text[:room], "", "")
            reason = "content_filter" if text == "[withheld]" else "length" if len(text) > room and not met else "stop"
            found.append((kept, reason, met or None))
        usage = {"prompt_tokens": len(prompt), "completion_tokens": sum(len(text) + 1 for text, _, _ in found)}
        self.read, self.written = self.read + len(prompt), self.written + usage["completion_tokens"]
        return found, self.conform("UsageInfo", usage)

    async def chat(self, body):
        self.conform("ChatCompletionRequest", body)
        assert self.kind != "openai" or "max_tokens" not in body
        messages = list(body["messages"])
        written = messages.pop()["content"] if body.get("continue_final_message") else ""
        found, usage = await self.choices(body, messages[-1]["content"], written, json.dumps(messages) + written)
        choices = []
        for index, (text, reason, met) in enumerate(found):
            message = {"role": "assistant", "content": text}
            if text.startswith("<think>") and body.get("separate_reasoning", True):
                thinking, _, content = text.removeprefix("<think>").partition("</think>")
                message |= {
                    "reasoning" if self.kind == "vllm" else "reasoning_content": thinking,
                    "content": content or None,
                }
            if body.get("tools"):
                call = {"id": "call_1", "type": "function", "function": {"name": "add", "arguments": "{}"}}
                message, reason = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
            choice = {"index": index, "message": self.conform("ChatMessage", message), "finish_reason": reason}
            choice |= {"matched_stop": met} if self.kind == "sglang" else {}
            choices.append(self.conform("ChatCompletionResponseChoice", choice))
        return self.events(choices[0], usage) if body.get("stream") else {"choices": choices, "usage": usage}

    def events(self, choice, usage):
        message = choice["message"]
        deltas = [{"content": letter} for letter in message["content"] or ""] or [message]
        chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
        lines = [f"data: {json.dumps(chunk)}\n\n" for chunk in (*chunks, {"choices": [], "usage": usage})]
        lines = lines[:2] if "cut" in self.faults else [*lines, "data: [DONE]\n\n"]
        return StreamingResponse(iter(lines), media_type="text/event-stream")

    async def completion(self, body):
        self.conform("CompletionRequest", body)
        assert body["add_special_tokens"] is False, "the template has put them in already"
        question, _, written = body["prompt"].partition(TURN + self.opening)
        ((text, reason, met),), usage = await self.choices(body, question, written, body["prompt"])
        choice = {"index": 0, "text": text, "finish_reason": reason, "stop_reason": met}
        return {"choices": [self.conform("CompletionResponseChoice", choice)], "usage": usage}

    async def tokenize(self, body):
        prompt = self.conform("TokenizeChatRequest", body)["messages"][-1]["content"] + TURN + self.opening
        return self.conform("TokenizeResponse", {"tokens": list(map(ord, prompt))})

    async def detokenize(self, body):
        tokens = self.conform("DetokenizeRequest", body)["tokens"]
        return self.conform("DetokenizeResponse", {"prompt": "".join(map(chr, tokens))})

    async def pooling(self, body):
        assert self.conform("PoolingCompletionRequest", body)["task"] == "token_classify"
        return {"data": [self.conform("PoolingResponseData", {"index": 0, "data": self.score(body["input"])})]}

    async def scoring(self, body):
        assert self.conform("ScoringRequest", body)["apply_softmax"]
        scores = [self.score(body["query"] + item, body["label_token_ids"]) for item in body["items"]]
        return self.conform("ScoringResponse", {"scores": scores})
