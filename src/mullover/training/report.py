"""How good a verifier is on questions that played no part in training it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
import torch
from scipy.stats import rankdata

from mullover.stats.intervals import over_questions
from mullover.strategies.selection import AnswerRule, select
from mullover.training.labels import Labelled
from mullover.training.objectives import StepObjective
from mullover.training.team import Team

CALIBRATION_BINS = 10


def report(
    objective: StepObjective,
    questions: Sequence[Sequence[Labelled]],
    usable: Callable[[Labelled], bool],
    same: Callable,
) -> dict[str, Any]:
    """`questions` hold independent samples. AUC and calibration are of last steps, in the `usable` solutions."""
    examples = [example for question in questions for example in question if usable(example)]
    scores = _last_scores(objective, examples)
    right = np.array([example.labels[-1] > 0.5 for example in examples])
    chances = np.array([scores[id(example)] for example in examples])
    within = [
        auc(
            [scores[id(e)] for e in question if id(e) in scores],
            [e.labels[-1] > 0.5 for e in question if id(e) in scores],
        )
        for question in questions
    ]
    within_question = [value for value in within if value is not None]
    sampled = all(example.solution.lineage and not example.solution.earlier for example in examples)
    return {
        "questions": len(questions),
        "solutions": len(examples),
        "loss": Team(objective).mean_loss(examples),
        "auc": auc(chances, right),
        "auc_within_question": over_questions(within_question)._asdict() if within_question else None,
        "calibration_error": calibration_error(chances, right),
        "best_of_n": _best_of_n(questions, scores, same) if sampled else [],
    }


def auc(scores: Any, right: Any) -> float | None:
    """The chance that a right solution outscores a wrong one; None without one of each."""
    right = np.asarray(right, bool)
    positives, negatives = int(right.sum()), int((~right).sum())
    if not positives or not negatives:
        return None
    return float((rankdata(scores)[right].sum() - positives * (positives + 1) / 2) / (positives * negatives))


def calibration_error(chances: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between stated chance and observed rate, over bins of equal width."""
    bins = np.minimum((chances * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, chances - right)).sum() / len(chances))


@torch.no_grad()
def _last_scores(objective: StepObjective, examples: Sequence[Labelled]) -> dict[int, float]:
    objective.network.eval()
    return {
        id(example): logits[-1].sigmoid().item()
        for portion in objective.portions(examples)
        for example, logits in zip(portion, objective.logits(portion), strict=True)
    }


def _best_of_n(questions: Sequence[Sequence[Labelled]], scores: dict[int, float], same: Callable) -> list[dict]:
    def accuracy(question: Sequence[Labelled], n: int, rule: AnswerRule) -> float:
        """The mean over the disjoint sets of n samples."""
        right = {example.solution.answer: example.labels[-1] for example in question}
        scored = [replace(example.solution, score=scores.get(id(example), 0.0)) for example in question]
        winners = [select(scored[start : start + n], rule, same).winner for start in range(0, len(scored) - n + 1, n)]
        return fmean(right[winner.answer] if winner else 0.0 for winner in winners)

    rows, samples = [], min(map(len, questions))
    for n in sorted({*(2**power for power in range(samples.bit_length())), samples}):
        majority, weighted = ([accuracy(q, n, rule) for q in questions] for rule in ("majority", "weighted"))
        columns = {"majority": majority, "weighted": weighted, "gain": np.subtract(weighted, majority)}
        rows.append({"n": n} | {name: over_questions(values)._asdict() for name, values in columns.items()})
    return rows
