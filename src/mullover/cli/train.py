import json
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

from typer import Option

from mullover.cli import options
from mullover.cli.options import ClusterOptions, FileOptions, ModelOptions, TuningOptions, with_option_groups
from mullover.cli.tables import GAIN
from mullover.cli.terminal import as_text, new_table, progress, say
from mullover.storage.folder import SAMPLES
from mullover.training.recipe import Recipe

DEFAULTS = Recipe.model_construct()


@dataclass(frozen=True)
class RecipeOptions(TuningOptions):
    kind: Annotated[str, Option(help="head (on hidden states), prm or orm (a separate model).")] = DEFAULTS.kind
    samples: Annotated[int, Option(help="Solutions to label for each question.")] = DEFAULTS.samples
    rollouts: Annotated[int, Option(help="More rollouts from every step. The paper uses 16.")] = DEFAULTS.rollouts
    held_out_samples: Annotated[int, Option(help="The report's largest best-of-N.")] = DEFAULTS.held_out_samples
    base: Annotated[str | None, Option(help="The model to fine-tune, or for a head to read, if not --model.")] = None
    lora: Annotated[int | None, Option(help="Train adapters of this rank, not all the weights.")] = None


@with_option_groups
def verifier(
    file: options.File,
    *,
    out: options.Out,
    recipe: RecipeOptions,
    held_out: options.HeldOut = None,
    store: options.Store = None,
    as_json: options.Json = False,
    reading: FileOptions,
    cluster: ClusterOptions,
    model: ModelOptions,
) -> None:
    """Train a verifier from questions with gold answers, or from ready step labels."""
    values = Recipe.of(asdict(recipe)).model_dump()
    source = _load(file, reading)
    reserved = _load(held_out, replace(reading, limit=None)) if held_out else None
    with model.load(**asdict(cluster), store=store or out / SAMPLES) as solver, progress() as show:
        from mullover.training.verifier import train_verifier

        card = train_verifier(solver, source, out, held_out=reserved, on_progress=show, **values)
    if as_json:
        print(json.dumps(card.report))
    else:
        _show(card.report)
        say(f"Use it with --verifier {as_text(str(out))}")


def _load(file: str, reading: FileOptions) -> list[Any]:
    from mullover.files.step_labels import load_step_labels

    return load_step_labels(file, split=reading.split, limit=reading.limit) or reading.load(file)


def _show(report: dict[str, Any]) -> None:
    say(f"Held out           {report['questions']:,} questions, {report['solutions']:,} solutions")
    say(f"Loss               {report['loss']:.3f}")
    if report["auc"] is not None:
        say(f"AUC                {report['auc']:.3f}")
    if within := report["auc_within_question"]:
        say("  in a question    {mean:.3f} ({low:.3f} to {high:.3f})".format(**within))
    say(f"Calibration error  {report['calibration_error']:.3f}")
    if (correlation := report.get("ease_correlation")) is not None:
        say(f"Prompt estimate    correlates {correlation:.2f} with pass@1")
    if report["best_of_n"]:
        table = new_table("N", "Majority", "Weighted", "Gain (95% interval)")
        for row in report["best_of_n"]:
            gain = GAIN.format(**row["gain"])
            table.add_row(str(row["n"]), f"{row['majority']['mean']:.1%}", f"{row['weighted']['mean']:.1%}", gain)
        say(table)
