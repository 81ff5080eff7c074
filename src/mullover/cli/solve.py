import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from mullover.cli import options
from mullover.cli.options import EquipmentOptions, ModelOptions, with_option_groups
from mullover.cli.terminal import as_text, describe_cost, say, working
from mullover.core.question import check_question
from mullover.settings import DEFAULT_BUDGET, check_budget
from mullover.strategies import with_stops

if TYPE_CHECKING:
    from mullover.result import Result

VOTES_SHOWN = 6


@with_option_groups
def solve(
    question: Annotated[str, Argument(help="The question, in quotes.")],
    *,
    budget: options.Budget = DEFAULT_BUDGET,
    strategy: options.Strategy = "auto",
    confidence: options.Confidence = None,
    max_seconds: options.MaxSeconds = None,
    as_json: options.Json = False,
    equipment: EquipmentOptions,
    model: ModelOptions,
) -> None:
    """Answer one question, and show its solution, the vote and the cost."""
    check_question(question)
    check_budget(budget)
    equipment.check_used_by(chosen := with_stops(strategy, confidence, max_seconds))
    with model.load(**asdict(equipment)) as solver, working("Thinking"):
        result = solver.solve(question, budget=budget, strategy=chosen)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        _show(result)


def _show(result: "Result") -> None:
    if result.solution is not None:
        say(as_text(result.solution.strip()), end="\n\n")
    say(f"Answer      {'none' if result.answer is None else as_text(result.answer)}", style="bold")
    if result.votes:
        say(f"Confidence  {result.confidence:.0%}")
    say(f"Vote        {_describe_votes(result)}")
    say(f"Cost        {describe_cost(result.cost)}")
    say(f"Strategy    {': '.join(filter(None, [result.strategy, result.note]))}")


def _describe_votes(result: "Result") -> str:
    parts = []
    for vote in result.votes[:VOTES_SHOWN]:
        weight = "" if vote.solutions[0].score is None else f" (weight {vote.weight:.2f})"
        parts.append(f"{len(vote.solutions)} for {as_text(vote.answer or '')}{weight}")
    if others := sum(len(vote.solutions) for vote in result.votes[VOTES_SHOWN:]):
        parts.append(f"{others} for others")
    endings = [candidate.ending for candidate in result.candidates if candidate.answer is None]
    if silent := endings.count("finished"):
        parts.append(f"{silent} with no answer")
    if cut_off := endings.count("cut off"):
        parts.append(f"{cut_off} cut off (see --max-tokens)")
    return "; ".join(parts)
