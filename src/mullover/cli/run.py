import json
from dataclasses import asdict, replace

from mullover.cli import options
from mullover.cli.options import ClusterOptions, EquipmentOptions, FileOptions, ModelOptions, with_option_groups
from mullover.cli.tables import show_revisions
from mullover.cli.terminal import as_text, describe_cost, progress, say
from mullover.settings import DEFAULT_BUDGET, check_budget
from mullover.storage.folder import SAMPLES, default_folder
from mullover.strategies import with_stops


@with_option_groups
def run(
    file: options.File,
    *,
    out: options.OptionalOut = None,
    budget: options.Budget = DEFAULT_BUDGET,
    strategy: options.Strategy = "auto",
    confidence: options.Confidence = None,
    store: options.Store = None,
    as_json: options.Json = False,
    reading: FileOptions,
    equipment: EquipmentOptions,
    cluster: ClusterOptions,
    model: ModelOptions,
) -> None:
    """Answer a file of questions, and grade those that have gold answers."""
    from mullover.study import run as runs

    check_budget(budget)
    equipment.check_used_by(chosen := with_stops(strategy, confidence))
    questions, deciding = reading.load(file), replace(model, concurrency=None, timeout=0)
    out = out or default_folder(file, budget, *map(str, (chosen, equipment, deciding, replace(reading, limit=None))))
    with (
        model.load(**asdict(equipment), **asdict(cluster), store=store or out / SAMPLES) as solver,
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
    say(f"Questions  {tally.questions:,}" + f" ({tally.unanswered:,} unanswered)" * bool(tally.unanswered))
    if tally.accuracy is not None:
        say(f"Accuracy   {tally.accuracy:.1%} ({tally.correct:,} of {tally.graded:,})", style="bold")
    if revisions := tally.revisions.summary():
        show_revisions(revisions)
    say(f"Cost       {describe_cost(tally.cost)}")
    say(f"Answers    {as_text(str(out / runs.ANSWERS))}")
