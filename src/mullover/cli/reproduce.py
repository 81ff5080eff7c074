from dataclasses import asdict, replace
from typing import Annotated, Any

from typer import Option

from mullover.cli import options
from mullover.cli.options import ClusterOptions, FileOptions, ModelOptions, TuningOptions, with_option_groups
from mullover.cli.terminal import as_text, progress, say
from mullover.cli.tune import REVISER
from mullover.core.errors import InputError
from mullover.storage.folder import SAMPLES


def _size(text: str) -> Any:
    return Option(help=text, rich_help_panel="Sizes, by default the paper's")


@with_option_groups
def reproduce(
    file: options.File,
    *,
    train: Annotated[str, Option(help="Other questions with gold answers, to train on.")],
    out: options.Out,
    verifier: Annotated[str | None, Option(help="A public or trained PRM, in place of training one.")] = None,
    verifier_url: Annotated[list[str] | None, Option(help="Where that PRM is served, if it is.")] = None,
    larger: Annotated[str | None, Option(help="A larger model, to compare with at equal FLOPs.")] = None,
    larger_url: Annotated[list[str] | None, Option(help="Where that model is served, if it is.")] = None,
    larger_parameters: Annotated[float | None, Option(help="Its size, if its server does not tell.")] = None,
    base: Annotated[str | None, Option(help="The model to fine-tune as PRM and ORM, if not --model.")] = None,
    lora: Annotated[int | None, Option(help="Train adapters of this rank, not all the weights.")] = None,
    budget: Annotated[int, _size("The largest.")] = 256,
    revision_budget: Annotated[int | None, _size("The largest for revisions, if not --budget.")] = None,
    difficulty_samples: Annotated[int, _size("For each test question.")] = 2048,
    samples: Annotated[int, _size("Solutions to label for each training question.")] = 16,
    rollouts: Annotated[int, _size("From each of their steps.")] = 16,
    revision_samples: Annotated[int, _size("To pair up, for each training question.")] = REVISER.samples,
    train_limit: Annotated[int | None, _size("Take only so many training questions.")] = None,
    train_split: Annotated[str | None, Option(help="Its split, where --train is a data set.")] = None,
    store: options.Store = None,
    tuning: TuningOptions,
    reading: FileOptions,
    cluster: ClusterOptions,
    model: ModelOptions,
) -> None:
    """Run the paper's whole protocol on a model, with FILE as the test questions, and write its report."""
    if (larger_url or larger_parameters) and not larger:
        raise InputError("--larger-url and --larger-parameters describe --larger, so name that model too")
    test, training = reading.load(file), replace(reading, limit=train_limit, split=train_split).load(train)
    how: dict[str, Any] = {
        "budget": budget,
        "revision_budget": revision_budget,
        "difficulty_samples": difficulty_samples,
        "verifier": verifier,
        "larger": larger and {"model": larger, "base_url": larger_url, "parameters": larger_parameters},
        "verifier_recipe": asdict(tuning) | {"samples": samples, "rollouts": rollouts, "base": base, "lora": lora},
        "reviser_recipe": asdict(tuning) | {"samples": revision_samples, "lora": lora or 0},
    }
    served = {"verifier": verifier, "verifier_url": verifier_url} if verifier_url else {}
    with model.load(**served, **asdict(cluster), store=store or out / SAMPLES) as solver, progress() as show:
        from mullover.protocol import reproduce as run_protocol

        page = run_protocol(solver, training, test, out, on_progress=show, **how)
    say(as_text(str(page)))
