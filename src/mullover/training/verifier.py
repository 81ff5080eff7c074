"""From labelled questions to a saved verifier and its report."""

from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

import torch

from mullover.backends.base import Backend
from mullover.core.errors import InputError
from mullover.core.hashing import stream
from mullover.core.naming import portable
from mullover.settings import DEFAULT_MODEL, Progress
from mullover.solver import Solver
from mullover.storage.folder import claim, contents, pin_settings, write_whole
from mullover.training.ease import Seen, ease_correlation, fit_ease
from mullover.training.examples import Examples, Source
from mullover.training.labels import Labelled
from mullover.training.loop import CHECKPOINT, fit, reporting_to
from mullover.training.objectives import Contrasted, HeadObjective, RewardObjective, StepObjective
from mullover.training.recipe import Recipe
from mullover.training.report import report
from mullover.verifiers.card import BODY, CARD, HEAD, Card, Owner, Weights
from mullover.verifiers.loading import step_states


def train_verifier(
    solver: Solver,
    source: Source,
    out: str | Path,
    *,
    held_out: Source | None = None,
    on_progress: Progress = lambda stage, done, total: None,
    **options: Any,
) -> Card:
    """Train a verifier for the solver's model and task. `options` are the fields of `Recipe`.

    Calling it again resumes: from the solver's store while labelling, and from a checkpoint while training.
    """
    if solver.settings.base_url:  # the served model may be far too large to load here
        options["base"] = options.get("base") or DEFAULT_MODEL
    recipe = Recipe.of(options)
    if recipe.lora and recipe.kind == "head":
        raise InputError("--lora adapts a PRM or an ORM; a value head leaves the model as it is")
    examples, data = Examples(solver, recipe, source, held_out), contents(source, held_out or ())
    return train_on(solver, solver.backend, examples, Path(out), data, on_progress)


def train_on(
    solver: Solver, proposer: Backend, examples: Examples, folder: Path, data: str, on_progress: Progress
) -> Card:
    """The verifier belongs to `proposer`, which writes the `examples`. `data` names their source."""
    recipe = examples.recipe
    with claim(folder, (CARD, HEAD, BODY)), torch.random.fork_rng():
        job = _Job(solver, proposer, recipe)
        settings = {**recipe.model_dump(), **solver.describe(), "questions": data}
        started = (folder / CARD).exists() or (folder / CHECKPOINT).exists()
        pin_settings(folder, "train verifier", settings, started=started)
        if not (folder / CARD).exists():
            card = job.run(examples, folder, on_progress)
            write_whole(folder / CARD, card.model_dump_json(indent=2).encode() + b"\n")  # last: it marks the end
            (folder / CHECKPOINT).unlink(missing_ok=True)
    return Card.load(folder)


class _Job:
    """Loads every model first, so that a wrong name is refused before hours of labelling."""

    def __init__(self, solver: Solver, proposer: Backend, recipe: Recipe) -> None:
        self._solver, self._proposer, self._recipe = solver, proposer, recipe
        torch.manual_seed(stream(solver.settings.seed, "initial weights"))
        base = recipe.base or solver.settings.model
        read = partial(step_states, proposer, solver.store, recipe.base)
        self._states = solver.between_passes(read) if recipe.kind == "head" else None
        if self._states and solver.wiring.cluster and not proposer.revises:
            build = partial(step_states, store=None, reader=recipe.base and portable(recipe.base))
            self._states.compute = solver.wiring.cluster.spread(self._states, build).compute  # type: ignore[method-assign]
        device, revises = solver.settings.device, proposer.revises
        self._reward = None if self._states else RewardObjective(base, recipe, device, sees_earlier=revises)

    def run(self, examples: Examples, folder: Path, on_progress: Progress) -> Card:
        solver, recipe, states = self._solver, self._recipe, self._states
        total, done = sum(map(len, examples.splits.values())), count(1)
        on_progress("Labelling", 0, total)
        observe = partial(states.features, keep=True) if states else None
        labelled = examples.label(observe, lambda: on_progress("Labelling", next(done), total))
        training, validation = (self._usable_in(labelled[name], name) for name in ("training", "validation"))
        self._usable_in(labelled["held-out"], "held-out")
        solutions = list(chain.from_iterable(training))
        if len({label for example in solutions for label in example.labels}) == 1:
            raise InputError("the training solutions are all right or all wrong, so there is nothing to tell apart")

        solver.between_passes(solver.backend.scheduler.clear)  # training needs the memory
        settings = recipe.optimization(states.width if states else 0)
        objective: StepObjective = self._reward or HeadObjective(solutions, settings.dropout)
        how = dict[str, Any](seed=solver.settings.seed, checkpoint=folder / CHECKPOINT)
        how["on_step"] = reporting_to(on_progress, "Training")
        if self._reward:
            validation_loss = fit(objective, solutions, list(chain.from_iterable(validation)), settings, **how)
        else:
            by_question = settings.model_copy(
                update={"batch": max(1, settings.batch * len(training) // len(solutions))}
            )
            validation_loss = fit(Contrasted(objective), training, validation, by_question, **how)
        held_out = report(objective, labelled["held-out"], self._usable, solver.task.same)
        if isinstance(objective, HeadObjective):
            seen = {
                name: [Seen.of(q, examples.prompts[q[0].question]) for q in part] for name, part in labelled.items()
            }
            fit_ease(objective.network.ease, seen["training"], seen["validation"])
            held_out["ease_correlation"] = ease_correlation(objective.network.ease, seen["held-out"])
        objective.save(folder)
        return Card(
            kind=recipe.kind,
            owner=Owner.behind(self._proposer),
            layers=states.layers if states else (),
            reader=self._reader(),
            training={
                **recipe.model_dump(),
                **settings.model_dump(),
                "questions": {name: len(part) for name, part in labelled.items()},
                "validation_loss": validation_loss,
            },
            report=held_out,
        )

    def _usable_in(self, questions: list[list[Labelled]], split: str) -> list[list[Labelled]]:
        usable = [kept for question in questions if (kept := list(filter(self._usable, question)))]
        if not usable:
            raise InputError(f"no {split} solution has an answer to learn from; check --task and --max-tokens")
        return usable

    def _usable(self, example: Labelled) -> bool:
        """As in the paper, a solution with no answer is left out. So is one too long to read whole."""
        solution = example.solution
        if solution.answer is None and (solution.ended or self._recipe.kind == "orm"):
            return False
        if self._reward:
            return self._reward.length(example) <= self._reward.context
        return example.features is not None and len(example.features) == len(example.labels)

    def _reader(self) -> Weights | None:
        if not (self._states and (name := self._recipe.base)):
            return None
        return Weights(name=portable(name), fingerprint=self._states.engine.model.fingerprint)
