"""From labelled questions to a verifier and a policy, each on questions of its own."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mullover.allocation.policy import POLICY, Policy, PublicVerifier, choose_arms
from mullover.core.errors import InputError
from mullover.core.naming import portable
from mullover.core.question import Question
from mullover.equipment import REVISER, VERIFIER, is_trained, name_of
from mullover.reviser import JUDGE, REVISER_CARD, WEIGHTS
from mullover.settings import DEFAULT_BUDGET, Progress, check_budget
from mullover.solver import Solver
from mullover.stats.intervals import lead_over_questions
from mullover.storage.folder import claim, contents, drafted, pin_settings, write_whole
from mullover.strategies import Revise
from mullover.strategies.context import NO_REVISER
from mullover.study.cells import Cell, require_golds
from mullover.study.splits import apart_from, distinct, split_questions
from mullover.training.arms import REVISIONS, SEARCHES, arms_for, record
from mullover.training.report import calibration_error
from mullover.training.verifier import train_verifier
from mullover.verifiers.card import BODY, CARD, HEAD, Owner

SHARES = {"verifier": 0.5, "policy": 0.3, "held-out": 0.2}
FEWEST_QUESTIONS, SMALLEST_BUDGET = 50, 8
VERIFIER_SAMPLES = 8
PILOT_QUESTIONS = 8


class Fit:
    """A checked plan: making one spends nothing.

    `budget` is the largest that will be fitted, and `searches` are tried beside plain sampling. A `verifier` is
    kept in place of training one. A `reviser` adds its ratios to the default searches. Neither may have been trained
    on these questions. A new verifier reads the hidden states of `base`, if that is not the solver's own model.
    """

    def __init__(
        self,
        solver: Solver,
        questions: Sequence[Question],
        *,
        budget: int = DEFAULT_BUDGET,
        searches: Sequence[str] | None = None,
        verifier: str | Path | None = None,
        reviser: str | Path | None = None,
        base: str | None = None,
        held_out: Sequence[Question] | None = None,
    ) -> None:
        check_budget(budget)
        self._solver, self._budget, self._verifier, self._reviser = solver, budget, verifier, reviser
        by_step = not (verifier and name_of(verifier) == "ORM")
        by_step &= not solver.backend.lacks("steps")
        self._base = base
        self._arms = arms_for(searches or SEARCHES * by_step + REVISIONS * bool(reviser), budget)
        if not reviser and any(arm.needs("reviser") for arm in self._arms):
            raise InputError(NO_REVISER)
        if any(arm.needs("steps") for arm in self._arms) and (reason := solver.backend.lacks("steps")):
            raise InputError(f"no search can be fitted: {reason}")
        if base and verifier:
            raise InputError("--base is for a new verifier, so leave it or --verifier out")
        require_golds(everything := [*questions, *(held_out or ())])
        solver.checked(everything)
        usable = distinct(apart_from(held_out, questions) if held_out else questions)
        if budget < SMALLEST_BUDGET or len(usable) < FEWEST_QUESTIONS:
            raise InputError(
                f"fitting needs at least {FEWEST_QUESTIONS} distinct questions and a budget of {SMALLEST_BUDGET}"
            )
        given = {"verifier": verifier, "held-out": held_out}
        shares = {name: share for name, share in SHARES.items() if not given.get(name)}
        self._splits = {"verifier": [], "held-out": distinct(held_out or ())}
        self._splits |= split_questions(usable, shares, solver.settings.seed)
        if verifier:
            solver.use(verifier)
        if reviser:
            solver.use_reviser(reviser)
        self._settings = {
            "budget": budget,
            "searches": list(map(str, self._arms[1:])),
            "verifier": solver.identify(None)["verifier"] if verifier else None,
            "base": base,
            "reviser": solver.identify(Revise()).get("reviser") if reviser else None,
            **solver.describe(),
            "questions": contents(questions, held_out or ()),
        }

    def seconds(self) -> float | None:
        """From timing a few questions. None if their samples were stored already, which says nothing of speed."""
        backend, pilot = self._solver.backend, self._splits["policy"][:PILOT_QUESTIONS]
        done = backend.work_done
        results = self._solver.solve_all(pilot, budget=VERIFIER_SAMPLES, strategy="majority")
        each = sum(result.cost.seconds for result in results) / (len(pilot) * VERIFIER_SAMPLES)
        draws = sum(arm.draws * arm.budget**0.5 for arm in self._arms)  # a search's steps share much of their text
        solutions = {"verifier": VERIFIER_SAMPLES, "policy": draws, "held-out": 1.5 * self._budget}
        total = sum(len(self._splits[name]) * number for name, number in solutions.items())
        return total * each if backend.work_done > done else None

    def run(self, out: str | Path, on_progress: Progress = lambda stage, done, total: None) -> Policy:
        """Write a folder for `--policy`, and leave the solver using it."""
        solver, folder, seed = self._solver, Path(out), self._solver.settings.seed
        with claim(folder, (POLICY, VERIFIER, REVISER)):
            started = (folder / VERIFIER / CARD).exists() or (folder / POLICY).exists()
            pin_settings(folder, "fit", self._settings, started=started)
            if not (folder / POLICY).exists():
                public = self._place_verifier(folder / VERIFIER, on_progress)
                if not self._verifier:
                    solver.use(folder / VERIFIER)
                bank = record(solver, self._splits["policy"], self._arms, on_progress)
                chosen, trials = choose_arms(bank, self._arms, seed)
                solver.policy = policy = Policy.fit(bank, self._arms, chosen, solver.settings.sampling, seed)
                report = {"arms tried": trials} | _compare(solver, self._splits["held-out"], self._budget, on_progress)
                policy = policy.model_copy(update={"public_verifier": public, "report": report})
                if self._reviser and policy.revises:
                    _copy(Path(self._reviser), folder / REVISER, (WEIGHTS, JUDGE, REVISER_CARD))
                write_whole(folder / POLICY, policy.model_dump_json().encode() + b"\n")
                solver.policy = policy
            else:
                solver.use(policy=folder)
        return Policy.load(folder)

    def _place_verifier(self, folder: Path, on_progress: Progress) -> PublicVerifier | None:
        """Train or copy one of our own into `folder`. A public one stays where it is, and is returned."""
        if not self._verifier:
            # The policy's questions are the verifier's held-out ones, so that both use the same samples.
            how: dict[str, Any] = {"samples": VERIFIER_SAMPLES, "held_out_samples": self._budget, "base": self._base}
            splits = self._splits
            train_verifier(
                self._solver, splits["verifier"], folder, held_out=splits["policy"], on_progress=on_progress, **how
            )
        elif not is_trained(self._verifier):
            return PublicVerifier(name=portable(self._verifier), owner=Owner.behind(self._solver.backend))
        else:
            _copy(Path(self._verifier), folder, (HEAD, BODY, CARD))
        return None


def _copy(source: Path, target: Path, names: Sequence[str]) -> None:
    """Only what loading needs: the source may also hold a large sample store. The last name marks a whole one."""
    if (target / names[-1]).exists():
        return
    shutil.rmtree(target, ignore_errors=True)  # what a stopped training left
    with drafted(target) as draft:
        for path in (source / name for name in names if (source / name).exists()):
            draft.mkdir(exist_ok=True)
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, draft / path.name)


def fit(solver: Solver, questions: Sequence[Question], out: str | Path, **options: Any) -> Policy:
    """`options` are those of `Fit`. Give the solver a store: stages share its samples, and a stopped fit resumes."""
    return Fit(solver, questions, **options).run(out)


def _compare(solver: Solver, questions: list[Question], budget: int, on_progress: Progress) -> dict[str, Any]:
    measure = partial(Cell.measure_showing, solver, questions, on_progress=on_progress)
    best_of_n = measure("best-of-n", budget)
    autos = [measure("auto", budget // 4), measure("auto", budget)]
    confidence, right = np.array(autos[-1].confidence), np.array(autos[-1].right, float)
    return {
        "questions": len(questions),
        "cells": [cell.summary() for cell in (measure("greedy", 1), measure("majority", budget), best_of_n, *autos)],
        "gain over best-of-n": lead_over_questions(right - best_of_n.right)._asdict(),
        "brier": float(np.mean((confidence - right) ** 2)),
        "calibration_error": calibration_error(confidence, right),
    }
