"""Training, validation and held-out examples, from gold answers or from ready step labels."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from torch import Tensor

from mullover.backends.embedded.proposer import embedded
from mullover.backends.embedded.text import encode_text
from mullover.core.concurrency import together
from mullover.core.errors import InputError
from mullover.core.ledger import Ledger
from mullover.core.question import Question
from mullover.core.solution import Solution, Step
from mullover.files.step_labels import LabelledSteps
from mullover.solver import Solver
from mullover.study.cells import require_golds
from mullover.study.splits import training_splits
from mullover.training.labels import Labelled, Observer, label, label_chain
from mullover.training.recipe import Recipe

Source = Sequence[Question] | Sequence[LabelledSteps]


class Examples:
    """The split is by question, twins together, and is made before anything is sampled.

    With `revising`, a question's samples are one chain by the solver's reviser.
    """

    def __init__(
        self, solver: Solver, recipe: Recipe, source: Source, held_out: Source | None, *, revising: bool = False
    ) -> None:
        if recipe.rollouts and (reason := solver.backend.lacks("steps")):
            raise InputError(f"--rollouts cannot be drawn: {reason}")
        self._revising = revising
        self._solver, self.recipe = solver, recipe
        self.prompts: dict[str, Tensor] = {}
        self._ready: defaultdict[str, list[LabelledSteps]] = defaultdict(list)
        reserved = None if held_out is None else self._questions(held_out)
        self.splits = training_splits(self._questions(source), reserved, solver.settings.seed)
        for part in self.splits.values():
            solver.checked(part)

    def label(self, observe: Observer | None, on_question: Callable[[], None]) -> dict[str, list[list[Labelled]]]:
        """Each split's examples, by question. What is observed of the prompts is left in `prompts`."""
        labelled: dict[str, list[list[Labelled]]] = {name: [[] for _ in part] for name, part in self.splits.items()}

        async def work(item: tuple[str, int]) -> None:
            name, index = item
            question = self.splits[name][index]
            if question.gold is None:
                found = await together(self._from_ready(steps, observe) for steps in self._ready[question.text])
            else:
                found = await self._from_rollouts(question, observe, held_out=name == "held-out")
            labelled[name][index] = found
            if observe:
                self.prompts[found[0].question] = await observe(found[0].question, Solution())
            on_question()

        items = [(name, index) for name, part in self.splits.items() for index in range(len(part))]
        self._solver.each(items, work, rows=self.recipe.samples * (1 + self.recipe.rollouts))
        return labelled

    async def _from_rollouts(self, question: Question, observe: Observer | None, *, held_out: bool) -> list[Labelled]:
        recipe = self.recipe
        # Held-out samples are the very ones that `run` draws, so that a shared store serves both.
        context = self._solver.context(question.text.strip(), Ledger(), "solve" if held_out else "label")
        if self._revising:
            return await label_chain(context, self._solver.task, question, recipe.samples, observe)
        by_step = recipe.kind != "orm" and not self._solver.backend.lacks("steps")
        return await label(
            context,
            self._solver.task,
            question,
            samples=recipe.held_out_samples if held_out else recipe.samples,
            rollouts=recipe.rollouts if by_step and not held_out else 0,
            fork=by_step and not recipe.rollouts and not held_out,
            observe=observe,
        )

    async def _from_ready(self, ready: LabelledSteps, observe: Observer | None) -> Labelled:
        """Ready steps in the form that the proposer would have written them."""
        task, tokenizer = self._solver.task, embedded(self._solver.backend, "a file of step labels").tokenizer
        texts = [step + task.step_separator for step in ready.steps]
        answer = task.answer(Solution(tuple(map(Step, texts)), "cut off"))  # many stop at their first mistake
        if answer is not None:
            texts[-1] = ready.steps[-1]
        steps = [Step(text, tuple(encode_text(tokenizer, text))) for text in texts]
        solution = Solution(tuple(steps))
        if answer is not None:
            steps[-1] = Step(texts[-1], (*steps[-1].tokens, tokenizer.eos_token_id))
            solution = replace(solution, steps=tuple(steps), ending="finished", answer=answer)
        features = await observe(ready.question, solution) if observe else None
        return Labelled(ready.question, solution, ready.labels, features)

    def _questions(self, source: Source) -> list[Question]:
        require_golds([item for item in source if isinstance(item, Question)])
        questions: dict[str, Question] = {}
        for item in source:
            if isinstance(item, LabelledSteps):
                self._ready[item.question].append(item)
                questions.setdefault(item.question, Question(str(len(questions) + 1), item.question))
            else:
                questions.setdefault(item.text.strip(), item)  # a repeated question would only repeat its samples
        return list(questions.values())
