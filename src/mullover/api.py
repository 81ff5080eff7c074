"""The names that `import mullover` gives."""

from mullover.answers.equivalence import same_answer
from mullover.answers.extraction import extract_answer
from mullover.answers.tasks import Example, Task, load_task
from mullover.core.cost import Cost
from mullover.core.errors import InputError, ServerError
from mullover.core.question import Question
from mullover.core.solution import Solution
from mullover.files.questions import load_questions
from mullover.result import Result
from mullover.solver import Solver, solve

__all__ = [
    "Cost",
    "Example",
    "InputError",
    "Question",
    "Result",
    "ServerError",
    "Solution",
    "Solver",
    "Task",
    "extract_answer",
    "load_questions",
    "load_task",
    "same_answer",
    "solve",
]
