import json
from dataclasses import asdict

from mullover.cli import options
from mullover.cli.options import FileOptions, ModelOptions, strategy_with_stops, with_option_groups
from mullover.cli.tables import show_revisions
from mullover.cli.terminal import as_text, describe_cost, progress, stdout
from mullover.settings import DEFAULT_BUDGET
from mullover.solver import check_budget
from mullover.study import run as runs
from mullover.study.folder import SAMPLES, default_folder


@with_option_groups
def run(
    file: options.File,
    *,
    out: options.OptionalOut = None,
    budget: options.Budget = DEFAULT_BUDGET,
    strategy: options.Strategy = "auto",
    verifier: options.Verifier = None,
    reviser: options.Reviser = None,
    policy: options.Policy = None,
    confidence: options.Confidence = None,
    store: options.Store = None,
    as_json: options.Json = False,
    reading: FileOptions,
    model: ModelOptions,
) -> None:
    """Answer a file of questions, and grade those that have gold answers."""
    check_budget(budget)
    chosen, questions = strategy_with_stops(strategy, confidence), reading.load(file)
    out = out or default_folder(
        file, str(chosen), budget, verifier, str(policy), str(reviser), asdict(model), asdict(reading) | {"limit": None}
    )
    with (
        model.load(verifier=verifier, reviser=reviser, policy=policy, store=store or out / SAMPLES) as solver,
        progress() as show,
    ):

        def on_progress(tally: runs.Tally) -> None:
            note = "" if tally.accuracy is None else f"{tally.accuracy:.1%} right"
            show("Answering", tally.questions, len(questions), note)

        tally = runs.run(solver, questions, out, budget=budget, strategy=chosen, on_progress=on_progress)
    if as_json:
        found = {"cost": asdict(tally.cost), "accuracy": tally.accuracy, "revisions": tally.revisions.summary()}
        print(json.dumps({**vars(tally), **found, "answers": str(out / runs.ANSWERS)}))
        return
    stdout.print(f"Questions  {tally.questions:,}" + f" ({tally.unanswered:,} unanswered)" * bool(tally.unanswered))
    if tally.accuracy is not None:
        stdout.print(f"Accuracy   {tally.accuracy:.1%} ({tally.correct:,} of {tally.graded:,})", style="bold")
    if revisions := tally.revisions.summary():
        show_revisions(revisions)
    stdout.print(f"Cost       {describe_cost(tally.cost)}")
    stdout.print(f"Answers    {as_text(str(out / runs.ANSWERS))}")
