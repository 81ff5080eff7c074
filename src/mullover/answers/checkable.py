"""Whether a prompt asks for a short answer that solutions can vote on. It is judged by its wording, at no cost."""

import re
from collections.abc import Callable, Sequence

from mullover.answers.choice import extract_choice
from mullover.answers.extraction import extract_answer
from mullover.answers.tasks import Task
from mullover.answers.text import extract_text

_OPEN_ENDED = re.compile(
    r"```|\A\W{0,8}(?:(?:hi|hello|hey|please|(?:can|could|would) you)\W{1,3}){0,3}"
    r"(?:(?:write|draft|compose|rewrite)(?! (?:\$|\d|the (?:\w+ )?(?:number|fraction|expression)))|explain|describe"
    r"|summari[sz]e|translate|list|suggest|recommend|review|proofread|prove|imagine|brainstorm|plan"
    r"|tell me (?:an?|about)|give me|why|should|how (?:do|can|should) (?:i|we|you)|what (?:do|would) you)\b",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"\d[\d,.]*|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w{3,5}teen|twenty|thirty|forty|fifty"
    r"|sixty|seventy|eighty|ninety|hundred|thousand|million|dozen|half|third|quarter|twice|double|triple)\b",
    re.IGNORECASE,
)
_QUANTITY = re.compile(
    r"\bhow (?:many|much|long|far|old|fast|tall)\b|\b(?:find|calculate|compute|solve|evaluate|simplify|determine|factor"
    r"|expand|convert|sum|product|root|factorial|probability|area|remainder|total|average|number of|integer|digits)\b",
    re.IGNORECASE,
)
_NOTATION = re.compile(
    r"\\(?:[a-z]{2}|[\[(])|\$[^\d\s$][^$]{0,200}\$|[\d)] ?[+*×÷^=] ?[-\w(]|[a-z] ?[=^] ?-?\d|\d [-/] \d"
)
_TRIVIA = re.compile(r"\A\W{0,8}(?:(?:who|when (?:did|was|were)|where)\b|what happened)", re.IGNORECASE)
_OPTION = r"(?<![\w'])\(?{}[).:]\s"
_ASKING = re.compile(r"\b(?:who|whom|whose|what|which|when|where|how (?:many|much)|name)\b", re.IGNORECASE)


def is_checkable(task: Task, asked: Sequence[str]) -> bool:
    """`asked` are a user's messages. A task with rules of its own is trusted with every prompt."""
    if (looks_so := _LOOKS.get(task.extract)) is None:
        return True
    *earlier, last = asked
    follows_up = "?" in last and _NUMBER.search(last) and not _OPEN_ENDED.search(last)
    return looks_so(last) or bool(follows_up and any(map(looks_so, earlier[-3:])))


def _like_math(text: str) -> bool:
    if _OPEN_ENDED.search(text):
        return False
    numbers = len(_NUMBER.findall(text))
    asks = bool(re.search(r"[?？_]|\bwhat\b", text, re.IGNORECASE)) and not _TRIVIA.search(text)
    return bool(_NOTATION.search(text) or (numbers and _QUANTITY.search(text)) or (numbers > 1 and asks))


def _like_choice(text: str) -> bool:
    return all(re.search(_OPTION.format(letter), text, re.IGNORECASE) for letter in "AB")


def _like_text(text: str) -> bool:
    return not _OPEN_ENDED.search(text) and bool(_ASKING.search(text))


_LOOKS: dict[Callable, Callable[[str], bool]] = {
    extract_answer: _like_math,
    extract_choice: _like_choice,
    extract_text: _like_text,
}
