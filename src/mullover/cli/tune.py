"""`train reviser` and `train distill`."""

import json
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Option

from mullover.cli import options
from mullover.cli.options import EquipmentOptions, FileOptions, ModelOptions, TuningOptions, with_option_groups
from mullover.cli.tables import GAIN, show_cells, show_revisions
from mullover.cli.terminal import as_text, progress, say
from mullover.core.cost import describe_flops
from mullover.storage.folder import SAMPLES
from mullover.strategies import parse_strategy
from mullover.training.recipe import DistillRecipe, ReviserRecipe

REVISER, DISTILL = ReviserRecipe.model_construct(), DistillRecipe.model_construct()

Lora = Annotated[int, Option(help="The rank of the adapters; 0 trains all the weights.")]
Keep = Option(help="The most solutions of one question to train on.")


@dataclass(frozen=True)
class ReviserOptions(TuningOptions):
    samples: Annotated[int, Option(help="For each question, to pair up.")] = REVISER.samples
    data_temperature: Annotated[float, Option(help="Of those samples.")] = REVISER.data_temperature
    keep: Annotated[int | None, Keep] = None
    confirm: Annotated[float, Option(help="The share also taught after a right attempt. The paper has none.")] = 0
    lora: Lora = REVISER.lora
    kind: Annotated[str, Option(help="Its verifier: head (on its hidden states) or orm (a separate model).")] = "head"
    chain: Annotated[int, Option(help="Attempts a question, to train that verifier and for the report.")] = (
        REVISER.chain
    )


@dataclass(frozen=True)
class DistillOptions(TuningOptions):
    budget: options.Budget = DISTILL.budget
    rounds: Annotated[int, Option(help="Each searches with the model of the one before.")] = DISTILL.rounds
    keep: Annotated[int, Keep] = DISTILL.keep
    confidence: Annotated[float, Option(help="What an answer needs, where there is no gold.")] = DISTILL.confidence
    missed_only: Annotated[bool, Option("--missed-only", help="Skip questions that greedy gets right already.")] = False
    lora: Lora = DISTILL.lora


@with_option_groups
def reviser(
    file: options.File,
    *,
    out: options.Out,
    recipe: ReviserOptions,
    held_out: options.HeldOut = None,
    verifier: options.Verifier = None,
    store: options.Store = None,
    as_json: options.Json = False,
    reading: FileOptions,
    model: ModelOptions,
) -> None:
    """Train a reviser, and a verifier for its attempts, from questions with gold answers."""
    values = ReviserRecipe.of(asdict(recipe)).model_dump()
    questions, reserved = reading.load(file), reading.load_held_out(held_out)
    with model.load(verifier=verifier, store=store or out / SAMPLES) as solver, progress() as show:
        from mullover.training.reviser import train_reviser

        report = train_reviser(solver, questions, out, held_out=reserved, on_progress=show, **values).report
    if as_json:
        print(json.dumps(report))
        return
    say(f"On {report['questions']:,} held-out questions:")
    show_cells(report["cells"])
    show_revisions(report["cells"][0]["revisions"])
    say("Revisions against the first attempt:", GAIN.format(**report["later_over_first"]))
    say("Its own attempts in context against another question's:", GAIN.format(**report["own_over_others"]))
    say(f"Use it with --reviser {as_text(str(out))}")


@with_option_groups
def distill(
    file: options.File,
    *,
    out: options.Out,
    strategy: options.Strategy = "auto",
    recipe: DistillOptions,
    held_out: options.HeldOut = None,
    store: options.Store = None,
    as_json: options.Json = False,
    reading: FileOptions,
    equipment: EquipmentOptions,
    model: ModelOptions,
) -> None:
    """Fine-tune the model on the solutions that a strategy finds, with or without gold answers."""
    how = DistillRecipe.of(asdict(recipe)).model_dump() | {"strategy": parse_strategy(strategy)}
    questions, reserved = reading.load(file), reading.load_held_out(held_out)
    with model.load(**asdict(equipment), store=store or out / SAMPLES) as solver, progress() as show:
        from mullover.training.distill import distill as run_distill

        report = run_distill(solver, questions, out, held_out=reserved, on_progress=show, **how).report
    if as_json:
        print(json.dumps(report))
    else:
        _show_distilled(report)
        say(f"Use it with --model {as_text(str(out))}")


def _show_distilled(report: dict[str, Any]) -> None:
    say("Spent", " and ".join(f"{describe_flops(flops)} on {job}" for job, flops in report["flops"].items()))
    if not report["questions"]:
        say("No held-out question has a gold answer, so accuracy is not measured; see --held-out.")
        return
    say(f"On {report['questions']:,} held-out questions:")
    after = [row | {"strategy": f"greedy, after round {number}"} for number, row in enumerate(report["after"], 1)]
    show_cells([report["before"] | {"strategy": "greedy, before"}, report["teacher"][-1], *after])
    say("Gain in greedy accuracy:", GAIN.format(**report["gain"]))
    queries = report["queries_to_pay"]
    say(f"It pays for itself after {queries:,.0f} queries." if queries else "It is not shown to pay.")
