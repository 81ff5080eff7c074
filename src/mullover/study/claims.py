"""The paper's claims, each put to a sweep as one number with a bar to clear."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from mullover.stats.curves import Curve, saving
from mullover.stats.intervals import Estimate, lead_over_questions, over_questions
from mullover.study.cells import Cell
from mullover.study.findings import Findings, curves
from mullover.study.matching import AS_THE_PAPER, RATIOS, Match

ByBudget = Mapping[int, np.ndarray]  # one value for each question
BEAM, LOOKAHEAD = "beam:width=4", "lookahead:k=3,width=4"
SEQUENTIAL, MIXED, PARALLEL = "revise:chains=1", "revise:chains=sqrt", "revise:chains=all"
SMALL_BUDGET, RATIO_BUDGET = 16, 128


class Claim(NamedTuple):
    text: str
    measure: str
    estimate: Estimate | None  # None where the sweep cannot tell
    bar: float = 0
    above: bool = True  # the side of the bar that the claim is on
    unit: Literal["points", "times"] = "points"
    cut_short: bool = False  # more budget than was measured could change the verdict

    @property
    def verdict(self) -> str:
        if self.estimate is None:
            return "not measured"
        side = 1 if self.above else -1
        least, most = sorted(side * (end - self.bar) for end in self.estimate[1:])
        verdict = "holds" if least > 0 else "does not hold" if most <= 0 else "too noisy to say"
        return verdict + ", as far as measured" * self.cut_short

    @property
    def test(self) -> str:
        bar = f"{self.bar:g}x" if self.unit == "times" else f"{100 * self.bar:g}"
        return f"{self.measure} is {'above' if self.above else 'below'} {bar}"

    @property
    def figure(self) -> str:
        if self.estimate is None:
            return ""
        if self.unit == "times":
            return "{:.1f}x ({:.1f} to {:.1f})".format(*self.estimate)
        return "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * value for value in self.estimate))


def claims(found: Findings, matches: Sequence[Match]) -> list[Claim]:
    """Always the same ones, in the same order."""
    return [*_verifiers(found), *_search(found), *_optimal(found), *_revisions(found), *_matched(matches)]


def _verifiers(found: Findings) -> Iterator[Claim]:
    weighted = found.right("best-of-n")
    yield Claim(
        "A verifier beats a vote",
        "weighted best-of-N less majority, at the largest budget,",
        _mean(_largest(_lead(weighted, found.right("majority")))),
    )
    for rule, name in {"min": "minimum", "product": "product"}.items():
        yield Claim(
            f"The last step's score beats the {name}",
            "its lead, over all budgets,",
            _mean(_lead(weighted, found.right(f"best-of-n:steps={rule}"))),
        )
    has_prm = found.verifier not in ("value head", "ORM")
    orm = next((other for other in found.others if has_prm and other.verifier == "ORM"), None)
    yield Claim(
        "A PRM beats an ORM",
        "its lead in best-of-N, at the largest budget,",
        _mean(_largest(_lead(weighted, orm.right("best-of-n") if orm else {}))),
    )


def _search(found: Findings) -> Iterator[Claim]:
    beam = {budget: right for budget, right in found.right(BEAM).items() if budget >= 4}
    lead = _lead(beam, found.right("best-of-n"))
    yield Claim(
        "Beam search beats best-of-N at small budgets",
        f"its lead, from budget 4 to {SMALL_BUDGET},",
        _mean({budget: gain for budget, gain in lead.items() if budget <= SMALL_BUDGET}),
    )
    yield Claim("Its lead shrinks as the budget grows", "its change from budget 4", _mean(_rise(lead)), above=False)
    yield Claim(
        "Lookahead does worse than beam search",
        "k = 3 less beam, over all budgets,",
        _mean(_lead(found.right(LOOKAHEAD), beam)),
        above=False,
    )
    yield Claim(
        "On easy questions, beam search gets worse with budget",
        "its change from budget 4",
        _mean(_rise(beam), _band(found, "easy")),
        above=False,
    )
    yield Claim(
        "On medium questions, it beats best-of-N", "its lead, over all budgets,", _mean(lead, _band(found, "medium"))
    )


def _optimal(found: Findings) -> Iterator[Claim]:
    cells = found.searches
    oracle, predicted = found.optimal(cells, "oracle"), found.optimal(cells, "predicted")
    yield Claim(
        "The hardest questions barely improve",
        "compute-optimal search's gain on them, from the smallest budget to the largest,",
        _mean(_rise(_columns(oracle)), _band(found, "hard")),
        bar=0.1,
        above=False,
    )
    yield _saves("search", "best-of-N", found, cells, "best-of-n")
    yield Claim(
        "Predicted bins do about as well as oracle bins",
        "predicted less oracle, over all budgets,",
        _mean(_lead(_columns(predicted), _columns(oracle))),
        bar=-0.02,
    )


def _revisions(found: Findings) -> Iterator[Claim]:
    longest = [cell for cell in found.cells if cell.strategy == SEQUENTIAL and cell.budget > 1][-1:]
    chains = [np.array(own[0], float) for cell in longest for own in cell.chains]
    yield Claim(
        "Pass@1 rises along a chain of revisions",
        "later attempts less the first",
        _estimate([chain[1:].mean() - chain[0] for chain in chains]),
    )
    revised = [chain[1:][chain[:-1] > 0] for chain in chains if chain[:-1].any()]  # what follows a right attempt
    yield Claim(
        "A revision often spoils a right answer (38%)",
        "that share of right answers",
        over_questions([1 - own.mean() for own in revised], list(map(len, revised))) if revised else None,
        bar=0.2,
    )
    sequential, mixed, parallel = map(found.right, (SEQUENTIAL, MIXED, PARALLEL))
    for rule, name in {"": "a verifier", ",select=majority": "a vote"}.items():
        lead = _lead(found.right(SEQUENTIAL + rule), found.right(PARALLEL + rule))
        yield Claim(f"Sequential beats parallel, under {name}", "its lead, over all budgets,", _mean(lead))
    at = f"at budget {RATIO_BUDGET} or the largest,"
    yield Claim(
        "Easy questions do best with one chain",
        f"its lead on a square mix, {at}",
        _mean(_largest(_lead(sequential, mixed), RATIO_BUDGET), _band(found, "easy")),
    )
    for name, end in {"one chain": sequential, "parallel attempts": parallel}.items():
        yield Claim(
            f"Harder ones do better with a mix than with {name}",
            f"the square mix's lead on medium and hard ones, {at}",
            _mean(_largest(_lead(mixed, end), RATIO_BUDGET), _band(found, "medium") | _band(found, "hard")),
        )
    yield _saves("revision", "parallel attempts", found, found.ratios, PARALLEL)
    yield Claim(
        "Revisions need a verifier of their own",
        "its lead on the base model's, over all budgets,",
        _mean(_lead(sequential, found.right(f"{SEQUENTIAL},judge=base"))),
    )


def _matched(matches: Sequence[Match]) -> Iterator[Claim]:
    low, _, high = RATIOS
    named = {(match.questions, match.ratio): match for match in matches if match.accounting == AS_THE_PAPER}
    for band, ratio, thinking in [
        ("easy", low, True),
        ("medium", low, True),
        ("medium", high, False),
        ("hard", high, False),
    ]:
        match = named.get((band, ratio))
        yield Claim(
            f"{'Thinking' if thinking else 'The larger model'} wins on {band} questions at R = {ratio:g}",
            "the small model's lead at equal FLOPs",
            match.gain if match else None,
            above=thinking,
            cut_short=bool(match and match.verdict == "not measured"),
        )


def _saves(family: str, against: str, found: Findings, cells: list[Cell], baseline: str) -> Claim:
    theirs, ours = curves(cells).get(baseline), found.optimal(cells, "predicted")
    has_choice = len({cell.strategy for cell in cells}) > 1
    return Claim(
        f"Compute-optimal {family} needs 2 to 4 times less compute than {against}",
        "its saving in generations, with predicted bins free,",
        saving(theirs.in_generations, ours.in_generations) if theirs and ours and has_choice else None,
        bar=2,
        unit="times",
    )


def _lead(ours: ByBudget, theirs: ByBudget) -> ByBudget:
    """At the budgets that both have, but for the first, where there is nothing to choose between."""
    return {budget: ours[budget] - theirs[budget] for budget in ours if budget in theirs and budget > 1}


def _largest(values: ByBudget, most: float = np.inf) -> ByBudget:
    return {budget: values[budget] for budget in sorted(budget for budget in values if budget <= most)[-1:]}


def _rise(values: ByBudget) -> ByBudget:
    return {max(values): values[max(values)] - values[min(values)]} if len(values) > 1 else {}


def _columns(curve: Curve | None) -> ByBudget:
    return dict(enumerate(curve.right.T, 1)) if curve else {}


def _band(found: Findings, name: str) -> np.ndarray:
    return found.bands.get(name, np.zeros(len(found.fingerprints), bool))


def _mean(values: ByBudget, members: np.ndarray | slice = slice(None)) -> Estimate | None:
    """Over budgets, and then over these questions."""
    return _estimate(np.mean(list(values.values()), 0)[members] if values else [])


def _estimate(each: Sequence[float] | np.ndarray) -> Estimate | None:
    return lead_over_questions(each) if len(each) else None
