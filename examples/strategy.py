"""A strategy of your own is one async function. This one samples in pairs until two solutions agree.

python examples/strategy.py [MODEL]
"""

import asyncio
import sys

import mullover
from mullover.strategies import Context, Outcome


async def until_two_agree(context: Context, budget: int) -> Outcome:
    samples: list[mullover.Solution] = []
    for first in range(0, budget, 2):
        samples += await asyncio.gather(*map(context.sample, range(first, min(first + 2, budget))))
        outcome = await context.select(samples)
        if outcome.votes and len(outcome.votes[0].solutions) > 1:
            break
    return outcome


if __name__ == "__main__":
    with mullover.Solver(*sys.argv[1:]) as solver:
        result = solver.solve("Start with 41, add 7, subtract 3. What is the result?", strategy=until_two_agree)
    print(f"{result.answer}, after {result.cost.generations:g} generations")
