import json
import math
import re
import warnings
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from mullover.answers.prompt import PLACEHOLDER, chat_turns, opens_thinking
from mullover.answers.tasks import Task
from mullover.backends.base import SERVED, Ability, Backend
from mullover.backends.remote.bundles import Bundler, apportion
from mullover.backends.remote.client import Garbled, Refusal
from mullover.backends.remote.dialects import Ask, Piece, Reply
from mullover.backends.remote.endpoint import connect
from mullover.core.cost import Usage
from mullover.core.hashing import stream
from mullover.core.ledger import Ledger
from mullover.core.ports import Draw
from mullover.core.solution import Continuation, Ending, Solution, Step
from mullover.settings import Settings

SEEDS = 1 << 30  # every server takes these, with room to count on
CHARACTERS_PER_TOKEN = 4
ASKS_FOR_USAGE = REDRAWS = 4


@dataclass
class _Counting:
    seen: bool = False  # some reply has had token counts
    hopeless: bool = False


class RemoteProposer(Backend):
    precision = SERVED
    free_rows = 1  # each of a server's tokens is paid for

    def __init__(self, settings: Settings, task: Task) -> None:
        self.client, served = connect(settings)
        self.settings, self.task = settings.model_copy(update={"model": served.model}), task
        self.dialect, self.parameters = served.dialect(self.client, served.model), served.parameters
        self.fingerprint = f"{SERVED} {served.model} {served.source}".rstrip()
        self.template = json.dumps([chat_turns(task, PLACEHOLDER), task.thinking])
        self._bundler, self._counting = Bundler(self.dialect), _Counting()

    @property
    def rows_in_flight(self) -> int:
        return 4 * self.client.capacity

    @property
    def work_done(self) -> int:
        return self.client.answered

    async def prepare(self) -> None:
        prompt = await self.dialect.prepare(Ask(chat_turns(self.task, "?"), 0, 1, 1, self.task.thinking))
        self.task = replace(self.task, opens_thinking=prompt is None or opens_thinking(prompt))

    def lacks(self, ability: Ability) -> str | None:
        return self.dialect.why_no_steps if ability == "steps" else None

    def check(self, question: str) -> None:
        """Only the server can count a prompt's tokens, and it refuses one that is too long."""

    async def propose(self, question: str, prefix: Solution, draw: Draw) -> Continuation:
        messages, settings, greedy = chat_turns(self.task, question), self.settings, draw.stream is None
        for turn in prefix.earlier:
            messages.append({"role": "assistant", "content": "".join(step.text for step in turn.steps)})
            messages.append({"role": "user", "content": turn.reply})
        room, seed = settings.max_tokens - len(prefix.tokens), (draw.stream or 0) % SEEDS
        ask = Ask(messages, 0 if greedy else settings.temperature, settings.top_p, room, self.task.thinking, seed)
        try:
            if prefix.steps or draw.steps:
                return await self._onward(ask._replace(written=prefix.text), draw.steps)
            piece, usage = await self._drawn(self.dialect.whole if greedy else self._bundler.sample, ask)
        except Refusal as refusal:
            raise Refusal(f"{refusal} (for the question that starts {question[:50]!r})", refusal.status) from None
        return Continuation(self._steps(piece.text, usage.written), _ending(piece), usage)

    def charge(self, question: str, solution: Solution, ledger: Ledger) -> None:
        if solution.usage:  # a later step's or turn's prompt is text that has been charged
            prompt = self.fingerprint if len(solution.lineage) == 1 and not solution.earlier else None
            ledger.charge_served("proposer", solution.usage, self.parameters, prompt)

    async def aclose(self) -> None:
        await self.client.aclose()

    async def _onward(self, ask: Ask, wanted: int | None) -> Continuation:
        """A request for each of the `wanted` steps, or one for all the rest. A blank line opens the next step."""
        stop = self.task.step_separator if wanted else None
        steps, text, closed, total = list[Step](), "", 0, Usage.of(0, 0)
        while (written := total.written) < ask.max_tokens:
            if len(steps) == wanted:
                return Continuation(tuple(steps), "open", total)
            seed = stream(ask.seed, written) % SEEDS if written else ask.seed
            so_far = ask.written + "".join(step.text for step in steps) + text
            request = ask._replace(written=so_far, stop=stop, seed=seed, max_tokens=ask.max_tokens - written)
            piece, usage = await self._drawn(self.dialect.onward, request)
            text, total = text + piece.text, _sum(total, usage._replace(written=max(usage.written, 1)))
            if piece.end != "stop string":
                steps += self._steps(text, total.written - closed)
                return Continuation(tuple(steps), _ending(piece), total)
            if text.strip():
                steps.append(Step(text, (0,) * (total.written - closed)))
                text, closed = "", total.written
        return Continuation((*steps, Step(text, (0,) * (written - closed))), "cut off", total)

    async def _drawn(self, request: Callable[[Ask], Awaitable[Reply]], ask: Ask) -> tuple[Piece, Usage]:
        """A sample that the server withholds, or cannot put into JSON, is drawn again with another seed."""
        total = Usage.of(0, 0)
        for _ in range(REDRAWS):
            with suppress(Garbled):
                piece, usage = await self._counted(request, ask)
                total = _sum(total, usage)
                if piece.end != "withheld":
                    return piece, total
            ask = ask._replace(seed=stream(ask.seed, "again") % SEEDS)
        warnings.warn("the server keeps withholding some samples, so they count as having no answer", stacklevel=1)
        return Piece("", "cut off"), total

    async def _counted(self, request: Callable[[Ask], Awaitable[Reply]], ask: Ask) -> tuple[Piece, Usage]:
        """Lengths steer `auto`, so a reply with no counts is asked for again, unless this server never has any."""
        counting = self._counting
        for _ in range(ASKS_FOR_USAGE):
            (piece, *_), usage = await request(ask)
            counting.seen |= usage is not None
            if usage:
                return piece, usage
            if counting.hopeless:
                break
        counting.hopeless = not counting.seen
        warnings.warn("the server sends no token counts, so costs are estimated from the text", stacklevel=1)
        prompt = sum(len(message["content"]) for message in ask.messages) + len(ask.written)
        return piece, Usage.of(*(math.ceil(size / CHARACTERS_PER_TOKEN) for size in (prompt, len(piece.text))))

    def _steps(self, text: str, tokens: int) -> tuple[Step, ...]:
        texts = split_steps(text, self.task.step_separator)
        counts = apportion(tokens, [len(part) for part in texts])
        return tuple(Step(part, (0,) * count) for part, count in zip(texts, counts, strict=True))


def split_steps(text: str, separator: str) -> list[str]:
    """As they would have come one by one."""
    return re.findall(rf"(?s)\s*+.+?(?:{re.escape(separator)}|\Z)|\s+", text) or [""]


def _sum(first: Usage, then: Usage) -> Usage:
    return Usage(first.read + then.read, first.written + then.written, first.prompt or then.prompt)


def _ending(piece: Piece) -> Ending:
    return "cut off" if piece.end == "cut off" else "finished"
