"""A task of your own is one small class: a prompt, and rules to find and compare answers. Here, times of day.

python examples/task.py [MODEL]
"""

import re
import sys

import mullover

TIME = re.compile(r"\b(\d{1,2}):(\d\d)(?: ?([ap])\.?m)?", re.IGNORECASE)


class TimeOfDay(mullover.Task):
    instruction = "Work out the time, and end with it."
    examples = (("A film starts at 1:30 pm and lasts 1 hour. When does it end?", "It ends at 2:30 pm."),)

    def extract(self, text: str) -> str | None:
        """The last time in the text, on the 24-hour clock."""
        for hour, minute, half in TIME.findall(text)[-1:]:
            return f"{int(hour) % 12 + 12 * (half in 'pP') if half else int(hour):02}:{minute}"
        return None

    def same(self, gold: str, answer: str) -> bool:
        return self.extract(gold) == self.extract(answer)


if __name__ == "__main__":
    with mullover.Solver(*sys.argv[1:], task=TimeOfDay(), max_tokens=24) as solver:
        result = solver.solve("A class starts at 3:15 pm and lasts 2 hours. When does it end?", budget=8)
    print(*(f"{len(vote.solutions)} for {vote.answer}" for vote in result.votes), sep="\n")
