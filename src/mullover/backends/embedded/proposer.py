import copy
from dataclasses import replace
from random import Random
from typing import Any, Self

from mullover.answers.tasks import Task
from mullover.backends.embedded.checkpoint import load_network, load_tokenizer, reading
from mullover.backends.embedded.engine import Writer
from mullover.backends.embedded.model import Model
from mullover.backends.embedded.sampling import Sampling
from mullover.backends.embedded.scheduler import Scheduler
from mullover.backends.embedded.text import Prompter, StepCutter, StepRules
from mullover.core.errors import InputError
from mullover.core.hashing import digest
from mullover.core.ledger import Ledger
from mullover.core.ports import Draw
from mullover.core.solution import Continuation, Solution
from mullover.settings import Settings

THINK = "<think>"
GREEDY = Sampling(temperature=0)


class EmbeddedProposer:
    def __init__(self, settings: Settings, task: Task) -> None:
        self.tokenizer = load_tokenizer(settings.model)
        with reading(settings.model):
            self.prompter = Prompter(self.tokenizer, task)
        thinks = self.prompter.template.rstrip().endswith(THINK)
        self.settings, self.task = settings, replace(task, opening=THINK) if thinks else task
        network = load_network(settings.model, settings.device, settings.precision)
        self.scheduler = Scheduler()
        self.engine = self.scheduler.add(model := Model(network), settings.cache_bytes)
        self._sampling = Sampling(settings.temperature, settings.top_p)
        ends = end_tokens(network.generation_config, self.tokenizer)
        self._rules = StepRules(self.tokenizer, ends, task.step_separator, chat=self.prompter.chat)
        self.prompter.longest = max(model.context - settings.max_tokens, model.context // 2)
        self.revises = False

    @property
    def identity(self) -> str:
        model, sampling = self.engine.model, (self._sampling, self.settings.max_tokens)
        return digest(model.fingerprint, str(model.dtype), self.prompter.template, self.task.step_separator, *sampling)

    def revising_with(self, model: Model) -> Self:
        """The same prompt and sampling, for a model that was tuned from this one."""
        return self._but(engine=self.scheduler.add(model, self.settings.cache_bytes), revises=True)

    def at(self, temperature: float) -> Self:
        return self._but(_sampling=self._sampling._replace(temperature=temperature))

    def _but(self, **changes: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(changes)
        return other

    def check(self, question: str) -> None:
        length, context = len(self.prompter.encode(question)), self.engine.model.context
        if length >= context:
            raise InputError(f"the prompt has {length} tokens, and the model reads at most {context}")
        if (needed := min(length + self.settings.max_tokens, context)) > self.engine.longest_path:
            raise InputError(f"a sample may need {needed} tokens, more than the KV cache holds; raise --cache-gb")

    async def propose(self, question: str, prefix: Solution, draw: Draw) -> Continuation:
        written = prefix.tokens
        tokens = self.prompter.before(question, prefix.earlier) + written
        room = min(self.settings.max_tokens - len(written), self.engine.model.context - len(tokens))
        if room <= 0:
            return Continuation((), "cut off")
        cutter = StepCutter(self._rules, tokens[-1], draw.steps, room)
        sampling = GREEDY if draw.stream is None else self._sampling
        await self.engine.write(tokens, Writer(sampling, Random(draw.stream or 0), cutter.is_last))
        return cutter.continuation

    def charge(self, question: str, solution: Solution, ledger: Ledger) -> None:
        prompt = self.prompter.before(question, solution.earlier)
        tokens = prompt + solution.tokens
        outputs = range(len(prompt) - 1, len(tokens) - 1)
        tariff = self.engine.model.tariff
        ledger.charge_tokens("proposer", tariff, tokens, outputs=outputs, preamble=self.prompter.preamble)


def end_tokens(generation_config: Any, tokenizer: Any) -> set[int]:
    listed = generation_config.eos_token_id
    return {*(listed if isinstance(listed, list) else [listed]), tokenizer.eos_token_id} - {None}
