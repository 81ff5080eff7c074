from dataclasses import dataclass

from mullover.core.conversation import Conversation
from mullover.core.errors import InputError

MAX_QUESTION_CHARACTERS = 1_000_000


@dataclass(frozen=True, slots=True)
class Question:
    """Only graders and trainers read `gold`; a strategy is handed the text alone."""

    id: str
    text: str
    gold: str | None = None


def check_question(text: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise InputError("a question must be text, and not empty")
    if len(text) > MAX_QUESTION_CHARACTERS:
        raise InputError(f"a question may have at most {MAX_QUESTION_CHARACTERS:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError("a question must be valid Unicode") from None
    return text if isinstance(text, Conversation) else text.strip()
