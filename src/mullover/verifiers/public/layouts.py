"""How each family lays out a question and its steps.

A step's tokens depend on nothing after it, so a longer solution extends a shorter one's path on the KV tree. Marks
come from lengths and never from a search for a token, so no text can add one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

from mullover.answers.prompt import PLACEHOLDER
from mullover.backends.embedded.text import TEMPLATE_DATE, encode_text
from mullover.core.solution import Solution
from mullover.verifiers.reward_model import Reading


class StepLayout(ABC):
    """Raises ValueError for a tokenizer that is not the family's."""

    verdicts: tuple[int, int]  # where the LM head scores: the tokens for a bad and a good step

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._encode = lru_cache(1 << 14)(partial(encode_text, tokenizer))
        self._start = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]

    def __call__(self, question: str, solution: Solution) -> Reading:
        tokens, marks = list(self._opening(question)), []
        for part in self._parts(question, [step.text for step in solution.steps]):
            tokens += part
            marks.append(len(tokens) - 1)
        return Reading(tokens, marks)

    @abstractmethod
    def _opening(self, question: str) -> list[int]: ...

    @abstractmethod
    def _parts(self, question: str, steps: list[str]) -> Iterator[list[int]]:
        """Each step's tokens, ending with the one at which it is scored."""

    def _token(self, text: str, after: str = "") -> int:
        token = self._tokenizer.encode(after + text, add_special_tokens=False)[-1]
        if self._tokenizer.decode([token]).strip() != text:
            raise ValueError(f"its tokenizer has no token for {text}, which this family needs")
        return token

    def _template(self, *roles: str) -> list[list[int]]:
        """The chat template's own tokens before each turn's content."""
        if not self._tokenizer.chat_template:
            raise ValueError("it has no chat template, which this family needs")
        turns = [{"role": role, "content": PLACEHOLDER} for role in roles]
        chat = self._tokenizer.apply_chat_template(turns, tokenize=False, strftime_now=TEMPLATE_DATE.strftime)
        if chat.count(PLACEHOLDER) != len(roles):
            raise ValueError("its chat template does not show each turn once")
        return [self._tokenizer.encode(text, add_special_tokens=False) for text in chat.split(PLACEHOLDER)[:-1]]


class QwenLayout(StepLayout):
    """One chat, whose answer has a tag in place of each step's separator."""

    SYSTEM = "Please reason step by step, and put your final answer within \\boxed{}."
    TAG = "<extra_0>"

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self._tag = self._token(self.TAG)
        tokenizer.add_tokens([self.TAG], special_tokens=True)  # text can spell any added token that is not special
        self._system, self._user, self._assistant = self._template("system", "user", "assistant")

    def _opening(self, question: str) -> list[int]:
        return self._system + self._encode(self.SYSTEM) + self._user + self._encode(question) + self._assistant

    def _parts(self, question: str, steps: list[str]) -> Iterator[list[int]]:
        return ([*self._encode(step.strip()), self._tag] for step in steps)


class SkyworkLayout(StepLayout):
    """Every line, blank or not, is encoded alone and closed by a newline. A step is scored at its last full line."""

    def _opening(self, question: str) -> list[int]:
        return self._start + self._encode(question + "\n")

    def _parts(self, question: str, steps: list[str]) -> Iterator[list[int]]:
        newline, carried = self._encode("\n")[-1], ""
        for step in steps:
            text = carried + step
            written = text.rstrip()
            # Blank lines and indentation after the closing newline open the next step.
            padding, _, carried = text[len(written) :].partition("\n")
            yield [token for line in (written + padding).split("\n") for token in (*self._encode(line), newline)]


class ShepherdLayout(StepLayout):
    """`question step ки`, then a line `step ки` for each later step."""

    TAG = "ки"

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self._tag, bad, good = (self._token(text, after="1 ") for text in (self.TAG, "-", "+"))
        self.verdicts = bad, good

    def _opening(self, question: str) -> list[int]:
        return self._start

    def _parts(self, question: str, steps: list[str]) -> Iterator[list[int]]:
        for index, step in enumerate(map(str.strip, steps)):
            if index == 0:
                text = self._encode(f"{question} {step}".strip())
            else:  # encoded after a tag, because SentencePiece puts a space before whatever it is given
                text = self._encode(f"{self.TAG}\n{step}")[len(self._encode(self.TAG)) :]
            yield [*text, self._tag]


class RlhflowLayout(StepLayout):
    """A user turn for each step, scored where the assistant is about to answer. Earlier answers are all `+`."""

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self.verdicts = _, good = self._token("-"), self._token("+")
        self._first_user, self._assistant, user = self._template("user", "assistant", "user")
        self._next_user = [good, *user]

    def _opening(self, question: str) -> list[int]:
        return self._first_user

    def _parts(self, question: str, steps: list[str]) -> Iterator[list[int]]:
        for index, step in enumerate(map(str.strip, steps)):
            turn = self._next_user + self._encode(step) if index else self._encode(f"{question} {step}".strip())
            yield turn + self._assistant


class TrlLayout(StepLayout):
    """As TRL's PRM trainer tokenizes a row with its default separator: nothing comes between question and step."""

    def _opening(self, question: str) -> list[int]:
        return self._start + self._encode(question)

    def _parts(self, question: str, steps: list[str]) -> Iterator[list[int]]:
        return (self._encode(step.strip()) + self._encode("\n") for step in steps)
