"""A request that goes to the remote proposer as one reply, and comes back as that server wrote it."""

import json
import time

from mullover.backends.remote.proposer import RemoteProposer
from mullover.core.cost import Usage
from mullover.core.ledger import Ledger
from mullover.core.solution import Solution
from mullover.server.reply import Json, Reply, our_field
from mullover.server.request import OURS, ApiError, ChatRequest
from mullover.settings import Settings
from mullover.solver import Solver

TRIES = 2  # the client will try again too


async def pass_on(solver: Solver, request: ChatRequest, reply: Reply, note: str) -> Json:
    backend = solver.backend
    assert isinstance(backend, RemoteProposer)
    ours = OURS if request.for_upstream else {*OURS, "reasoning_effort"}
    body: Json = request.model_dump(exclude_unset=True, exclude=ours) | {"model": solver.settings.model}
    for name in {"temperature", "top_p", "max_tokens"} - request.sampling.keys():
        if (value := getattr(backend.settings, name)) != Settings.model_fields[name].default:
            body[backend.dialect.length_field if name == "max_tokens" else name] = value
    started, usage, last = time.perf_counter(), Usage.of(0, 0), list[Json]()

    def count(found: Json) -> Json:
        nonlocal usage
        if counts := found.get("usage"):
            usage = Usage.of(counts.get("prompt_tokens") or 0, counts.get("completion_tokens") or 0)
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
        await solver.arun(backend.client.stream("chat/completions", body, relay, TRIES))
        if not last:
            raise ApiError(502, "the model's server broke off its reply")
    else:
        last.append(await solver.arun(backend.client.post("chat/completions", body, _with_choices, TRIES)))
        count(last[0])
    (ledger := Ledger()).charge_sample()
    backend.charge("", Solution(lineage=(0,), usage=usage), ledger)
    reply.cost = ledger.total(time.perf_counter() - started)
    last[0]["mullover"] = our_field(reply.cost, note=note)
    for chunk in last if request.stream else ():
        reply.send(chunk)
    return last[0]


def _with_choices(reply: Json) -> Json:
    if not reply["choices"]:
        raise ValueError("it has no choices")
    return reply
