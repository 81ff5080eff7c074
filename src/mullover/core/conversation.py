from collections.abc import Sequence
from typing import Any, NamedTuple, Self


class Message(NamedTuple):
    role: str  # system, user or assistant
    content: str


class Conversation(str):
    """A question that ends a chat. A proposer is shown its turns; a verifier of text reads it as a transcript.

    A `bare` one is put to the model as it is, without the task's instruction and worked examples.
    """

    messages: tuple[Message, ...]
    bare: bool

    def __new__(cls, messages: Sequence[Message], bare: bool = False) -> Self:
        transcript = "\n\n".join(f"{role.title()}: {content}" for role, content in messages)
        self = super().__new__(cls, transcript if len(messages) > 1 else messages[0].content)
        self.messages, self.bare = tuple(messages), bare
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.messages, self.bare

    # Prompts are cached by question, and text that merely spells this transcript is another question.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Conversation) and vars(self) == vars(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.messages)


def as_key(question: str) -> object:
    """All of a question that decides its prompt."""
    return vars(question) if isinstance(question, Conversation) else question
