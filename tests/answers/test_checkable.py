import pytest

from mullover import Task, load_task
from mullover.answers.checkable import is_checkable

CHECKABLE = {
    "math": [
        "A club had 35 members. 12 left and 7 joined. How many members does it have now?",
        *("17*23", "144/12", "100-37", "What is 9 squared?", "What is 5!?", "Is 91 prime?", "Give me 17 * 23"),
        "How do I solve 2x + 3 = 11?",
        "What is half of eighteen?",
        r"Write $\frac{3}{20}$ as a decimal.",
        "Solve for x: 2x = 14",
        "Ein Verein hatte 35 Mitglieder, 12 gingen. Wie viele bleiben?",
    ],
    "choice": ["Which is a metal?\nA. Iron\nB. Salt", "Pick one: (a) red (b) blue"],
    "text": ["What is the capital of Peru?"],
}
OPEN = {
    "math": [
        "Hello!",
        "Find me one good restaurant in Paris",
        "What's the difference between Python 2 and Python 3?",
        "Which is better, iPhone 15 or iPhone 16?",
        "Generate 5 product names for a coffee shop",
        r"My file is in C:\users\me, how to open it",
        "Write a poem about 3 cats and 2 dogs.",
        "Can you explain why 2 + 2 = 4?",
        "Who won in 1998 and 2002?",
        "What is the capital of Peru?",
        "Fix this:\n```\nx = 1 + 2\n```",
    ],
    "choice": ["Tell me a joke."],
    "text": ["Please write what you like.", "Thanks."],
}


@pytest.mark.parametrize(
    ("task", "prompt", "expected"),
    [(task, p, kind is CHECKABLE) for kind in (CHECKABLE, OPEN) for task, prompts in kind.items() for p in prompts],
)
def test_a_prompt_is_judged_by_its_wording(task, prompt, expected):
    assert is_checkable(load_task(task), [prompt]) == expected


def test_a_follow_up_is_checkable_after_a_checkable_question():
    math, follow_up = load_task("math"), "And if 5 more join?"
    assert is_checkable(math, [CHECKABLE["math"][0], follow_up])
    assert not is_checkable(math, ["Hello!", follow_up]) and not is_checkable(math, [CHECKABLE["math"][0], "Thanks!"])


def test_a_task_with_its_own_rules_is_trusted():
    assert is_checkable(Task(extract=str.strip), ["Write a program."])
