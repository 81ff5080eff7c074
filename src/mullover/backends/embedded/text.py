"""Between text and tokens: prompts going in, steps coming out."""

import math
import re
import threading
from collections.abc import Collection, Sequence
from datetime import date
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from jinja2 import TemplateError

from mullover.answers.prompt import PLACEHOLDER, PLAIN_STOP, chat_turns, plain_prompt
from mullover.answers.tasks import Task
from mullover.backends.embedded.batch import common_length
from mullover.core.conversation import Conversation, Message
from mullover.core.errors import InputError
from mullover.core.solution import Continuation, Ending, Step, Turn

ATTEMPT = "{attempt}"
TEMPLATE_DATE = date(2025, 1, 1)  # some chat templates print today's date, which would orphan stored samples


def encode_text(tokenizer: Any, text: str) -> list[int]:
    """Text stays text, even where it spells a control token."""
    return tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)


def render_chat(tokenizer: Any, turns: list[dict[str, str]], thinking: bool) -> str:
    how = {"strftime_now": TEMPLATE_DATE.strftime, "enable_thinking": thinking}
    try:
        return tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True, **how)
    except TemplateError as error:
        raise InputError(f"the model's chat template refuses these messages: {error}") from None


class Prompter:
    """A task's prompt in one model's tokens."""

    def __init__(self, tokenizer: Any, task: Task) -> None:
        self._tokenizer, self._task = tokenizer, task
        self._controls = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self.chat = bool(tokenizer.chat_template)
        self.template = self._render(PLACEHOLDER)
        self._encoding = threading.Lock()  # a tokenizer keeps its handling of control tokens as state
        self.encode = lru_cache(1024)(self.encode_once)
        if self.encode("A") == self.encode("1"):
            raise InputError("its tokenizer or chat template drops the question")
        self.preamble = common_length(np.array(self.encode("A")), np.array(self.encode("1")))
        self.longest = math.inf  # of a prompt with earlier turns
        self._bridge = cache(self._bridge_to_next_turn)

    def before(self, question: str, earlier: Sequence[Turn]) -> tuple[int, ...]:
        """The prompt and then the earlier turns, less the oldest where they do not fit.

        A turn keeps the tokens that it was sampled as, so the next finds it in the cache.
        """
        prompt, turns = self.encode(question), tuple[int, ...]()
        for turn in reversed(earlier):
            written, bridge = [token for step in turn.steps for token in step.tokens], self._bridge(turn.reply)
            longer = (*written, *bridge[written[-1:] == bridge[:1] :], *turns)  # it may have closed its own turn
            if len(prompt) + len(longer) > self.longest:
                break
            turns = longer
        return prompt + turns

    @cached_property
    def converses(self) -> bool:
        return self.chat and ATTEMPT in self._render(PLACEHOLDER, "?")

    def _bridge_to_next_turn(self, reply: str) -> list[int]:
        """With no reply, whatever leads from a question to its solution."""
        text = self._render(PLACEHOLDER, reply).rpartition(ATTEMPT if reply else PLACEHOLDER)[2]
        return self._tokenizer.encode(text, add_special_tokens=False)

    def _render(self, question: str, reply: str = "") -> str:
        if not self.chat:
            return plain_prompt(self._task, question)
        exchange = [{"role": "assistant", "content": ATTEMPT}, {"role": "user", "content": reply}] if reply else []
        return render_chat(self._tokenizer, chat_turns(self._task, question) + exchange, self._task.thinking)

    def encode_once(self, question: str) -> tuple[int, ...]:
        with self._encoding:
            return self._encode(question)

    def _encode(self, question: str) -> tuple[int, ...]:
        encode = self._tokenizer.encode
        if not any(control in question for control in self._controls):
            return tuple(encode(self._render(question), add_special_tokens=not self.chat))
        # The template is rendered around numbered blanks, and only its own text may hold control tokens.
        chat = question if isinstance(question, Conversation) else Conversation([Message("user", question)])
        blanks = [Message(message.role, f"\0{index}\0") for index, message in enumerate(chat.messages)]
        opening, *pieces = re.split(r"\0(\d+)\0", self._render(Conversation(blanks, chat.bare)))
        tokens = encode(opening, add_special_tokens=not self.chat)
        for index, after in zip(pieces[::2], pieces[1::2], strict=True):
            tokens += encode_text(self._tokenizer, chat.messages[int(index)].content)
            tokens += encode(after, add_special_tokens=False)
        return tuple(tokens)


class StepRules:
    """Where one model's steps and solutions end."""

    def __init__(self, tokenizer: Any, end_tokens: Collection[int], separator: str, *, chat: bool) -> None:
        self.end_tokens, self.separator = frozenset(end_tokens), separator
        self.stop = None if chat else PLAIN_STOP  # a base model goes on to invent the next question
        self._tokenizer = tokenizer
        closers = {text[-1] for text in (separator, self.stop) if text}
        self.may_close = cache(lambda token: not closers.isdisjoint(self._decode([token])))

    def text(self, previous: int, tokens: Sequence[int]) -> str:
        """Decoded after the token before it, because some tokenizers drop a leading space."""
        return self._decode([previous, *tokens])[len(self._decode([previous])) :]

    def _decode(self, tokens: list[int]) -> str:
        return self._tokenizer.backend_tokenizer.decode(tokens, skip_special_tokens=False)


class StepCutter:
    """Cuts one sample into steps as its tokens arrive, and says when it is over."""

    def __init__(
        self,
        rules: StepRules,
        previous: int,
        max_steps: int | None,
        max_tokens: int,
    ) -> None:
        self._rules, self._previous = rules, previous
        self._max_steps, self._tokens_left = max_steps, max_tokens
        self._steps: list[Step] = []
        self._tokens: list[int] = []
        self._ending: Ending = "open"

    def is_last(self, token: int) -> bool:
        rules, tokens = self._rules, self._tokens
        tokens.append(token)
        self._tokens_left -= 1
        if token in rules.end_tokens:
            self._close(rules.text(self._previous, tokens[:-1]), "finished")
        elif not self._tokens_left or rules.may_close(token):
            text = rules.text(self._previous, tokens)
            if rules.stop and rules.stop in "\n" + text:
                self._close(("\n" + text).partition(rules.stop)[0][1:], "finished")
            elif not self._tokens_left:
                self._close(text, "cut off")
            elif rules.separator in text.lstrip():
                self._close(text, "open")
        return self._ending != "open" or len(self._steps) == self._max_steps

    @property
    def continuation(self) -> Continuation:
        return Continuation(tuple(self._steps), self._ending)

    def finish(self) -> None:
        if self._ending == "open":
            self._close(self._rules.text(self._previous, self._tokens), "finished")

    def _close(self, text: str, ending: Ending) -> None:
        self._steps.append(Step(text, tuple(self._tokens)))
        self._previous, self._tokens, self._ending = self._tokens[-1], [], ending
