import tomllib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field

from mullover.answers.choice import extract_choice, same_choice, stated_choice
from mullover.answers.equivalence import same_answer
from mullover.answers.extraction import extract_answer, stated_answer
from mullover.answers.text import extract_text, same_text, stated_text
from mullover.core.errors import InputError
from mullover.core.solution import Solution
from mullover.settings import Checked

BUILT_IN = Path(__file__).parent / "prompts"
SEPARATORS = {"line": "\n", "paragraph": "\n\n"}
MAX_TASK_BYTES = 1 << 20
THINK, THOUGHT = "<think>", "</think>"


class Example(NamedTuple):
    question: str
    solution: str


@dataclass(frozen=True)
class Task:
    """Pass what differs, or state it in a subclass, where `extract` and `same` may be methods."""

    instruction: str = ""
    examples: Sequence[Example] = ()
    step_separator: str = "\n"
    extract: Callable[[str], str | None] = extract_answer
    same: Callable[[str, str], bool] = same_answer
    thinking: bool = False  # for a model whose chat template has the switch
    opens_thinking: bool = False  # the chat template may have opened a <think> block that the solution does not show

    def __post_init__(self) -> None:
        for field in fields(self):
            if getattr(self, field.name) is field.default is not getattr(type(self), field.name):
                object.__delattr__(self, field.name)  # so that the subclass's own shows
        object.__setattr__(self, "examples", tuple(Example(*example) for example in self.examples))
        if not self.step_separator:
            raise InputError("a task's step separator cannot be empty")

    def answer(self, solution: Solution) -> str | None:
        if solution.ending == "finished":
            return self.extract(solution.text)
        if solution.ending == "cut off" and (stated := _STATED.get(self.extract)):
            # Only an answer given in so many words, on a whole line: "The answer is 12" may have been 125.
            return stated(THINK * self.opens_thinking + solution.text.rpartition("\n")[0])
        return None

    def is_right(self, gold: str, answer: str | None) -> bool:
        return answer is not None and bool(self.same(gold, answer))

    def grades(self, gold: str, solutions: Iterable[Solution]) -> dict[str | None, bool]:
        """For each distinct answer among them, whether it is right."""
        return {answer: self.is_right(gold, answer) for answer in {solution.answer for solution in solutions}}


_STATED: dict[Callable, Callable[[str], str | None]] = {
    extract_answer: stated_answer,
    extract_choice: stated_choice,
    extract_text: stated_text,
}
_KINDS = {
    "math": Task(),
    "choice": Task(extract=extract_choice, same=same_choice),
    "text": Task(extract=extract_text, same=same_text),
}


class _ExampleEntry(Checked):
    question: str
    solution: str


class _TaskFile(Checked):
    answers: Literal["math", "choice", "text"] = "math"
    step: Literal["line", "paragraph"] = "line"
    thinking: bool = False
    instruction: str = ""
    examples: list[_ExampleEntry] = Field(default_factory=list)


def load_task(task: str | Path | Task) -> Task:
    """A built-in task by name, or a TOML file in the same form as theirs."""
    if isinstance(task, Task):
        return task
    path = BUILT_IN / f"{str(task).lower()}.toml" if str(task).lower() in _KINDS else Path(task)
    if not path.is_file():
        raise InputError(f"no task {str(task)!r}: use {', '.join(_KINDS)} or the path of a TOML file")
    if path.stat().st_size > MAX_TASK_BYTES:
        raise InputError(f"{path}: a task file may hold at most {MAX_TASK_BYTES >> 20} MB")
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None
    file = _TaskFile.of(values, str(path))
    return replace(
        _KINDS[file.answers],
        instruction=file.instruction.strip(),
        examples=[Example(entry.question.strip(), entry.solution.strip()) for entry in file.examples],
        thinking=file.thinking,
        step_separator=SEPARATORS[file.step],
    )
