from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import Any, Self

from mullover.answers.prompt import opens_thinking
from mullover.answers.tasks import Task
from mullover.backends.base import Ability, Backend
from mullover.backends.embedded.checkpoint import load_network, load_tokenizer, reading
from mullover.backends.embedded.engine import Writer
from mullover.backends.embedded.model import Model
from mullover.backends.embedded.sampling import Sampling
from mullover.backends.embedded.scheduler import Scheduler
from mullover.backends.embedded.text import Prompter, StepCutter, StepRules
from mullover.core.errors import InputError, TooLong
from mullover.core.ledger import Ledger
from mullover.core.ports import Draw
from mullover.core.solution import Continuation, Solution
from mullover.settings import DEFAULT_MODEL, Settings

LONGEST_TOKEN = 16  # characters, on average; real text has about four
GREEDY = Sampling(temperature=0)


class EmbeddedProposer(Backend):
    free_rows = 4  # a pass with fewer rows takes no less time

    def __init__(self, settings: Settings, task: Task, scheduler: Scheduler | None = None) -> None:
        self.settings = settings = settings.model_copy(update={"model": settings.model or DEFAULT_MODEL})
        self.tokenizer = load_tokenizer(settings.model)
        with reading(settings.model):
            self.prompter = Prompter(self.tokenizer, task)
        self.template = self.prompter.template
        self.task = replace(task, opens_thinking=opens_thinking(self.template))
        network = load_network(settings.model, settings.device, settings.precision)
        self.scheduler = scheduler or Scheduler()
        self.engine = self.scheduler.add(model := Model(network), settings.cache_bytes)
        self.fingerprint, self.precision = model.fingerprint, str(model.dtype)
        self.parameters = (model.tariff.per_token + model.tariff.per_output) / 2
        ends = end_tokens(network.generation_config, self.tokenizer)
        self._rules = StepRules(self.tokenizer, ends, task.step_separator, chat=self.prompter.chat)
        self.prompter.longest = max(model.context - settings.max_tokens, model.context // 2)

    @property
    def rows_in_flight(self) -> int:
        return self.engine.rows_in_flight

    @property
    def work_done(self) -> int:
        return self.engine.tokens_computed

    def lacks(self, ability: Ability) -> str | None:
        forgets = ability == "chat" and not self.prompter.converses
        return "it needs a chat model whose template keeps earlier turns" if forgets else None

    def revising_with(self, model: Model) -> Self:
        """The same prompt and sampling, for a model that was tuned from this one."""
        engine = self.scheduler.add(model, self.settings.cache_bytes)
        return self._but(engine=engine, fingerprint=model.fingerprint, precision=str(model.dtype), revises=True)

    def check(self, question: str) -> None:
        context = self.engine.model.context
        if len(question) > context * LONGEST_TOKEN:  # not worth the time that counting would take
            raise TooLong(f"the prompt has {len(question):,} characters, and the model reads at most {context} tokens")
        length = len(self.prompter.encode_once(question))
        if length >= context:
            raise TooLong(f"the prompt has {length} tokens, and the model reads at most {context}")
        if (needed := min(length + self.settings.max_tokens, context)) > self.engine.longest_path:
            raise InputError(f"a sample may need {needed} tokens, more than the KV cache holds; raise --cache-gb")

    async def propose(
        self, question: str, prefix: Solution, draw: Draw, enough: Callable[[str], bool] | None = None
    ) -> Continuation:
        """`enough` is handed the text as it is written, and may end the sample there."""
        written, settings = prefix.tokens, self.settings
        tokens = self.prompter.before(question, prefix.earlier) + written
        room = min(settings.max_tokens - len(written), self.engine.model.context - len(tokens))
        if room <= 0:
            return Continuation((), "cut off")
        cutter = StepCutter(self._rules, tokens[-1], draw.steps, room)
        sampling = GREEDY if draw.stream is None else Sampling(settings.temperature, settings.top_p)
        is_last = self._telling(enough, cutter, tokens[-1]) if enough else cutter.is_last
        await self.engine.write(tokens, Writer(sampling, Random(draw.stream or 0), is_last))
        return cutter.continuation

    def _telling(self, enough: Callable[[str], bool], cutter: StepCutter, previous: int) -> Callable[[int], bool]:
        held = [previous]  # the last token that was told, and those since

        def is_last(token: int) -> bool:
            over = cutter.is_last(token)
            held.extend({token} - self._rules.end_tokens)
            text = self._rules.text(held[0], held[1:])
            if text.endswith("\ufffd") and not over:  # part of a character
                return False
            del held[:-1]
            if enough(text):
                cutter.finish()
                return True
            return over

        return is_last

    def charge(self, question: str, solution: Solution, ledger: Ledger) -> None:
        prompt = self.prompter.before(question, solution.earlier)
        tokens = prompt + solution.tokens
        outputs = range(len(prompt) - 1, len(tokens) - 1)
        tariff = self.engine.model.tariff
        ledger.charge_tokens("proposer", tariff, tokens, outputs=outputs, preamble=self.prompter.preamble)


def embedded(backend: Backend, user: str) -> EmbeddedProposer:
    if not isinstance(backend, EmbeddedProposer):
        raise InputError(f"{user} needs the model's weights, and a server does not share them; leave --base-url out")
    return backend


def end_tokens(generation_config: Any, tokenizer: Any) -> set[int]:
    listed = generation_config.eos_token_id
    return {*(listed if isinstance(listed, list) else [listed]), tokenizer.eos_token_id} - {None}
