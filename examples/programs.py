"""Pick among generated programs with a checker of your own, which here tries each on a few cases.

    python examples/programs.py [MODEL]

mullover never runs what a model writes. These programs are regular expressions, which can do nothing but match. For
Python or SQL, have `checker` send each to your sandbox; it may be async.
"""

import re
import sys

import mullover

CASES = {"2024": True, "1999": True, "24": False, "20245": False, "year": False}
TASK = mullover.Task(
    instruction="Reply with one regular expression, between backticks.",
    examples=[("Match two capital letters.", "`[A-Z]{2}`"), ("Match one or more digits.", "`[0-9]+`")],
    extract=lambda text: found[1] if (found := re.search(r"`([^`\n]{1,40})`", text)) else None,
    same=str.__eq__,
)


def checker(question: str, steps: list[str]) -> float:
    """The share of the cases that the program gets right."""
    try:
        pattern = re.compile(TASK.extract("".join(steps)) or "(")
    except (re.error, OverflowError):
        return 0
    return sum(bool(pattern.fullmatch(text)) == wanted for text, wanted in CASES.items()) / len(CASES)


if __name__ == "__main__":
    with mullover.Solver(*sys.argv[1:], task=TASK, verifier=checker, max_tokens=16) as solver:
        result = solver.solve("Match exactly four digits.", budget=8, strategy="best-of-n:select=top")
    print(f"{result.answer} passes {checker('', [result.solution or '']):.0%} of the cases")
