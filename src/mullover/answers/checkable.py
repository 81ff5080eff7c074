"""Whether a prompt asks for a short answer that solutions can vote on. It is judged by its wording, at no cost."""

import re
from collections.abc import Callable, Sequence

from mullover.answers.choice import extract_choice
from mullover.answers.extraction import extract_answer
from mullover.answers.tasks import Task
from mullover.answers.text import extract_text

READ = 20_000  # characters of a message
_OPENING = r"\A\W{0,8}(?:(?:hi|hello|hey|please|(?:can|could|would) you)\W{1,3}){0,3}"
_WANTS_PROSE = re.compile(
    rf"```|{_OPENING}(?:write(?! (?:\$|\d|the (?:\w+ )?(?:number|fraction|expression)))|draft|compose|rewrite|create"
    r"|generate|make|summari[sz]e|translate|suggest|recommend|review|proofread|prove|imagine|brainstorm|plan|compare"
    r"|(?:explain )?why)\b",
    re.IGNORECASE,
)
_MAY_WANT_PROSE = re.compile(  # unless there is a formula
    rf"{_OPENING}(?:explain|describe|list|(?:tell|give|find|show|help) me|should|how (?:do|can|should) (?:i|we|you)"
    r"|what (?:do|would) you)\b",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"\d[\d,.]*|\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w{3,5}teen|twenty|thirty|forty|fifty"
    r"|sixty|seventy|eighty|ninety|hundred|thousand|million|dozen|half|third|quarter|twice|double|triple)\b",
    re.IGNORECASE,
)
_QUANTITY = re.compile(
    r"\bhow (?:many|much|long|far|old|fast|tall)\b|\b(?:find|calculate|compute|solve|evaluate|simplify|determine|factor"
    r"|expand|convert|sum|product of|root|factorial|probability|area|remainder|total|average|number of|integer|digits"
    r"|plus|minus|times|divided|squared|cubed|prime|percent|half of|multiple|mean|median|angle"
    r"|(?:more|less) than)\b|% of",
    re.IGNORECASE,
)
_FORMULA = re.compile(
    r"\\(?:d?frac|sqrt|sum|cdot|times|begin|text|left|sin|cos|tan|log|pi\b|[\[(])|\$[^\d\s$][^$]{0,200}\$|\$\d{1,9}\$"
    r"|[\d)] ?[+*×÷^=] ?[-\w(]|[a-z] ?[=^] ?-?\d|\d [-/] \d|\d![?=]"
    r"|\A(?:[Ww]hat is )?[\d.( ]{1,40}[-/][-+*/\d.() ]+\??\Z"
)
_ASKS_AFTER_TELLING = re.compile(r"[.,;。，]\s?\D[^.]{0,300}[?？_]")  # as a word problem does, in any language
_OPTION = r"(?<![\w'])\(?{}[).:]\s"
_ASKING = re.compile(r"\b(?:who|whom|whose|what|which|when|where|how (?:many|much)|name)\b", re.IGNORECASE)
_CHOOSING = re.compile(rf"{_OPENING}(?:which|who|where)\b", re.IGNORECASE)


def is_checkable(task: Task, asked: Sequence[str]) -> bool:
    """`asked` are a user's messages. A task with rules of its own is trusted with every prompt."""
    if (looks_so := _LOOKS.get(task.extract)) is None:
        return True
    *earlier, last = (text[:READ] for text in asked)
    follows_up = "?" in last and _NUMBER.search(last) and not _is_open_ended(last)
    return looks_so(last) or bool(follows_up and any(map(looks_so, earlier[-3:])))


def _like_math(text: str) -> bool:
    if _FORMULA.search(text):
        return not _WANTS_PROSE.search(text)
    if _is_open_ended(text) or not (numbers := len(_NUMBER.findall(text))):
        return False
    return bool(
        _QUANTITY.search(text) or (numbers > 1 and _ASKS_AFTER_TELLING.search(text) and not _CHOOSING.search(text))
    )


def _is_open_ended(text: str) -> bool:
    return bool(_WANTS_PROSE.search(text) or _MAY_WANT_PROSE.search(text))


def _like_choice(text: str) -> bool:
    return all(re.search(_OPTION.format(letter), text, re.IGNORECASE) for letter in "AB")


def _like_text(text: str) -> bool:
    return not _is_open_ended(text) and bool(_ASKING.search(text))


_LOOKS: dict[Callable, Callable[[str], bool]] = {
    extract_answer: _like_math,
    extract_choice: _like_choice,
    extract_text: _like_text,
}
