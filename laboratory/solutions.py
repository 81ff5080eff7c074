"""Worked solutions: right ones, and the fallible ones that the model is pretrained on.

A model that errs only from too little training makes scattered errors, which voting removes and which it cannot
recognise. So the corpus has a schoolchild's systematic slips, each of which can be seen in its own line.
"""

import random

from laboratory.problems import OPERATIONS, Problem

ANSWER = "The answer is "

# The chance of mishandling a carry or a borrow. Above one half the slip is the likeliest continuation, so that
# neither greedy decoding nor voting avoids it.
SLIP_RATES = {"+": 0.42, "-": 0.55, "*": 0.55}
ONE_DIGIT_SLIP_RATE = 0.2
# After a slip any later result may be one too high, which spreads the wrong answers as a real model's are spread.
RATTLED_RATE = 0.4


def write_solution(problem: Problem, rng: random.Random | None = None) -> str:
    """One line a step, then the answer. It is right without `rng`, and may have slips with it."""
    value, rattled, lines = problem.start, False, []
    for sign, operand in problem.steps:
        right = OPERATIONS[sign](value, operand)
        result = _attempt(value, sign, operand, rattled, rng) if rng else right
        lines.append(f"{value}{sign}{operand}={result}")
        value, rattled = result, rattled or result != right
    return "\n".join([*lines, f"{ANSWER}{value}."])


def sound_lines(problem: Problem, solution: str) -> int:
    """How many of a solution's lines come before its first slip: all of them if it has none."""
    pairs = list(zip(solution.split("\n"), write_solution(problem).split("\n"), strict=False))
    return next((index for index, (written, right) in enumerate(pairs) if written != right), len(pairs))


def _attempt(value: int, sign: str, operand: int, rattled: bool, rng: random.Random) -> int:
    rate = ONE_DIGIT_SLIP_RATE if operand < 10 and sign != "*" else SLIP_RATES[sign]
    result = _without_carry(value, sign, operand) if rng.random() < rate else OPERATIONS[sign](value, operand)
    if rattled and rng.random() < RATTLED_RATE:
        result += 1
    return abs(result)  # a slip can leave too little to subtract from


def _without_carry(value: int, sign: str, operand: int) -> int:
    """Work each column alone: 47+25=62, 52-17=45, 27*3=61. That is right where nothing is carried or borrowed."""
    tens, units = divmod(value, 10)
    operand_tens, operand_units = (operand, operand) if sign == "*" else divmod(operand, 10)
    apply = OPERATIONS[sign]
    return 10 * abs(apply(tens, operand_tens)) + abs(apply(units, operand_units)) % 10
